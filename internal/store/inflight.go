package store

import (
	"database/sql"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/session"
)

// A client's request has a hold in its context. Before rows of any size are read for it, their
// lengths are, which neither engine loads a value for. It then waits for room with no query
// open, so that a request which waits takes neither memory nor a connection.

// clientHold returns nil for the server's own work, and in a transaction, which must not wait.
func (v View) clientHold() *fair.Hold {
	if v.writing {
		return nil
	}
	return fair.HoldOf(v.ctx)
}

// makeRoom waits for room for a page of rows, whose lengths are the first column of a query.
// It scans the others, and reports whether maxBytes has ended the page. Zero is any size.
func (v View) makeRoom(lengths string, args []any, maxBytes int, others ...any) (full bool, err error) {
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

// makeRoomForDocuments takes a query of the column doc, in a table that it calls o.
func (v View) makeRoomForDocuments(query string, args []any) error {
	if v.clientHold() == nil {
		return nil
	}
	_, from, _ := strings.Cut(query, " FROM ")
	_, err := v.makeRoom(`SELECT octet_length(o.doc) FROM `+from, args, MaxPageBytes)
	return err
}

// makeRoomForEntries also narrows the clause to the page, or PostgreSQL would send all the rest.
func (v View) makeRoomForEntries(c *clause, q session.Query) error {
	if v.clientHold() == nil {
		return nil
	}
	measured := clause{c.conditions, slices.Clone(c.args)}
	lengths := `SELECT coalesce(octet_length(body), 0) + coalesce(octet_length(private), 0), seq FROM entries` + measured.tail("seq", q.Desc, q.Limit)
	var last int64
	full, err := v.makeRoom(lengths, measured.args, q.MaxBytes, &last)
	c.andIf(full && q.Desc, "seq >= ?", last)
	c.andIf(full && !q.Desc, "seq <= ?", last)
	return err
}
