package store

import (
	"database/sql"
	"slices"
	"time"

	"github.com/wakeful/wakeful/session"
)

// Entries returns the entries of a session that match a query.
func (v View) Entries(sessionID string, q session.Query) ([]session.Entry, error) {
	if q.Last > 0 {
		// Finding where the last so many begin leaves an ordinary query.
		c := v.matching(sessionID, q)
		query := `SELECT coalesce(min(seq), 1) - 1 FROM (SELECT seq FROM entries` + c.tail("seq", true, q.Last) + `) AS newest`
		var before int64
		if err := v.row(query, c.args...).scan(&before); err != nil {
			return nil, err
		}
		q.After = max(q.After, before)
		if q.Limit <= 0 || q.Limit > q.Last {
			q.Limit = q.Last // more may have been appended since
		}
	}
	return v.entries(v.matching(sessionID, q), q)
}

// Entry returns a session's entry by its id, or [ErrNotFound].
func (v View) Entry(sessionID, id string) (session.Entry, error) {
	c := v.matching(sessionID, session.Query{})
	c.and("id = ?", id)
	found, err := v.entries(c, session.Query{})
	if err != nil {
		return session.Entry{}, err
	}
	if len(found) == 0 {
		return session.Entry{}, ErrNotFound
	}
	return found[0], nil
}

func (v View) matching(sessionID string, q session.Query) *clause {
	var c clause
	c.and("session_id = ? AND workspace_id = ? AND "+notTrashed("?"), sessionID, v.workspace, sessionID)
	c.andIf(q.After > 0, "seq > ?", q.After)
	c.andIf(q.Before > 0, "seq < ?", q.Before)
	c.andIf(!q.Since.IsZero(), "time >= ?", q.Since.UnixMicro())
	c.andIf(!q.Until.IsZero(), "time <= ?", q.Until.UnixMicro())
	c.andIn("type", slices.Compact(slices.Sorted(slices.Values(q.Types))))
	c.andIf(q.Thread != "", "thread = ? AND thread <> ''", q.Thread) // the latter is the index's condition
	if q.Primary {
		c.and("(thread = '' OR surfaced)")
	}
	if q.Public {
		c.and("body IS NOT NULL")
	}
	return &c
}

func (v View) entries(c *clause, q session.Query) ([]session.Entry, error) {
	query := `SELECT seq, id, type, time, body, private, thread, surfaced FROM entries` + c.tail("seq", q.Desc, q.Limit)
	var list []session.Entry
	size := 0
	err := v.each(query, c.args, func(rows *sql.Rows) error {
		var e session.Entry
		var micros int64
		if err := rows.Scan(&e.Seq, &e.ID, &e.Type, &micros, (*[]byte)(&e.Body), (*[]byte)(&e.Private), &e.Thread, &e.Surfaced); err != nil {
			return err
		}
		e.Time = time.UnixMicro(micros).UTC()
		list = append(list, e)
		if size += len(e.Body) + len(e.Private); q.MaxBytes > 0 && size >= q.MaxBytes {
			return errEnough
		}
		return nil
	})
	return list, err
}

// Replay calls fn for each entry after a position, in order, with bounded
// memory and with no query open while fn runs.
func (v View) Replay(sessionID string, after int64, fn func(session.Entry) error) error {
	const pageEntries, pageBytes = 1000, 4 << 20
	for limit := pageEntries; ; {
		page, err := v.Entries(sessionID, session.Query{After: after, Limit: limit, MaxBytes: pageBytes})
		if err != nil {
			return err
		}
		size := 0
		for _, e := range page {
			if err := fn(e); err != nil {
				return err
			}
			after, size = e.Seq, size+len(e.Body)+len(e.Private)
		}
		if len(page) < limit && size < pageBytes {
			return nil
		}
		// PostgreSQL sends all that was asked for, even past the last entry wanted.
		limit = min(2*len(page), pageEntries)
	}
}
