package store

import (
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/session"
)

// Entries returns the entries of a session that match a query.
func (v View) Entries(sessionID string, q session.Query) ([]session.Entry, error) {
	if q.Last > 0 {
		// Find where the last q.Last entries begin. The rest is an ordinary query.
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

// EntryType returns the type of a session's entry, or [ErrNotFound]. It reads none of the entry's data.
func (v View) EntryType(sessionID, id string) (entryType string, err error) {
	err = v.row(`SELECT type FROM entries WHERE id = $1 AND session_id = $2 AND workspace_id = $3`, id, sessionID, v.tenant).scan(&entryType)
	return entryType, err
}

// CountEntries returns how many of a session's entries match a query's filters.
func (v View) CountEntries(sessionID string, q session.Query) (count int, err error) {
	c := v.matching(sessionID, q)
	err = v.row(`SELECT count(*) FROM entries WHERE `+strings.Join(c.conditions, " AND "), c.args...).scan(&count)
	return count, err
}

func (v View) matching(sessionID string, q session.Query) *clause {
	var c clause
	c.and("session_id = ? AND workspace_id = ? AND "+notTrashed("?"), sessionID, v.tenant, sessionID)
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
	if err := v.reserveForEntries(c, q); err != nil {
		return nil, err
	}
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
		size += len(e.Body) + len(e.Private)
		if q.MaxBytes > 0 && size >= q.MaxBytes {
			return errEnough
		}
		return nil
	})
	return list, err
}

// The size of a replay's pages. A client sets its own pace, and may stall on any page.
const (
	replayEntries     = 1000
	replayBytes       = 4 << 20
	clientReplayBytes = 48 << 10
)

// Replay calls fn for each entry after a position, in order, with bounded
// memory and with no query open while fn runs. If it finds that the session
// has been deleted meanwhile, it returns [ErrNotFound].
func (v View) Replay(sessionID string, after int64, fn func(session.Entry) error) error {
	q := session.Query{After: after, Limit: replayEntries, MaxBytes: replayBytes}
	if v.clientHold() != nil {
		q.MaxBytes = clientReplayBytes
	}
	for {
		count, more, err := v.replayPage(sessionID, q, func(e session.Entry) error {
			// A log has gaps only while it is being removed.
			if e.Seq != after+1 {
				if err := v.row(`SELECT 1 FROM sessions WHERE id = $1`, sessionID).scan(new(int)); err != nil {
					return err
				}
			}
			after = e.Seq
			return fn(e)
		})
		if err != nil || !more {
			return err
		}
		q.After = after
		// PostgreSQL sends all that was asked for, even past the last entry wanted.
		q.Limit = min(2*count, replayEntries)
	}
}

// replayPage returns how many entries the page had, and whether more may follow.
func (v View) replayPage(sessionID string, q session.Query, fn func(session.Entry) error) (count int, more bool, err error) {
	if hold := v.clientHold(); hold != nil {
		defer hold.Shrink(hold.Amount())
	}
	page, err := v.Entries(sessionID, q)
	if err != nil {
		return 0, false, err
	}
	size := 0
	for _, e := range page {
		if err := fn(e); err != nil {
			return 0, false, err
		}
		size += len(e.Body) + len(e.Private)
	}
	return len(page), len(page) == q.Limit || size >= q.MaxBytes, nil
}
