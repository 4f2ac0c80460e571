package store

import (
	"database/sql"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/session"
)

// A client's request carries a [fair.Hold], its share of the memory budget, in its context.
// Before the store reads rows that may be large, it queries their lengths, which neither
// engine loads the values for. It then waits for that much budget with no query open, so a
// waiting request takes neither memory nor a connection.

// clientHold returns nil for the server's own work, and in a transaction, which must not wait.
func (v View) clientHold() *fair.Hold {
	if v.writing {
		return nil
	}
	return fair.HoldOf(v.ctx)
}

// reserveMemory waits for enough budget for a page of rows. The query lengths has each row's
// length as its first column, and its other columns are scanned into others. The result
// reports whether maxBytes ended the page. A maxBytes of zero is no limit.
func (v View) reserveMemory(lengths string, args []any, maxBytes int, others ...any) (full bool, err error) {
	hold := v.clientHold()
	if hold == nil {
		return false, nil
	}
	var size, length int
	into := append([]any{&length}, others...)
	err = v.each(lengths, args, func(rows *sql.Rows) error {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		size += length
		full = maxBytes > 0 && size >= maxBytes
		if full {
			return errEnough
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	return full, hold.Grow(v.ctx, size)
}

// reserveForDocuments reserves memory for a query of the column doc, in a table aliased o.
func (v View) reserveForDocuments(query string, args []any) error {
	if v.clientHold() == nil {
		return nil
	}
	_, from, _ := strings.Cut(query, " FROM ")
	_, err := v.reserveMemory(`SELECT octet_length(o.doc) FROM `+from, args, MaxPageBytes)
	return err
}

// reserveForEntries reserves memory for a page of entries. It also narrows the clause to
// that page, because PostgreSQL would otherwise send all the remaining rows.
func (v View) reserveForEntries(c *clause, q session.Query) error {
	if v.clientHold() == nil {
		return nil
	}
	measured := clause{c.conditions, slices.Clone(c.args)}
	lengths := `SELECT coalesce(octet_length(body), 0) + coalesce(octet_length(private), 0), seq FROM entries` + measured.tail("seq", q.Desc, q.Limit)
	var last int64
	full, err := v.reserveMemory(lengths, measured.args, q.MaxBytes, &last)
	c.andIf(full && q.Desc, "seq >= ?", last)
	c.andIf(full && !q.Desc, "seq <= ?", last)
	return err
}
