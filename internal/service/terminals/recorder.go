// Package terminals keeps the record of the terminals that people open in sandboxes: who
// opened each, what it showed, and how it ended. The record is private entries of the
// session's log. What was typed is in it only as far as the terminal echoed it.
package terminals

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// The start of a terminal's output is logged as it comes, until it reaches headBytes or
// headEntries. Of the rest, only the last tailBytes are logged, when the terminal closes.
const (
	headBytes   = 1 << 20
	headEntries = 4096
	tailBytes   = 256 << 10

	flushInterval = 2 * time.Second
	// writeLimit is how long the log may be out of reach before a terminal must end.
	writeLimit = 30 * time.Second
)

// A Recorder records one terminal. Its Write may run beside its other methods.
type Recorder struct {
	db                    *store.Store
	tenant, sessionID, id string

	mu      sync.Mutex
	shown   int64
	head    []byte // the part of the start that is not logged yet
	entries int
	tail    []byte
	omitted int64
}

// Open logs that a terminal is about to be opened.
func Open(ctx context.Context, db *store.Store, tenant, sessionID string, opened wire.TerminalOpened) (*Recorder, error) {
	r := &Recorder{db: db, tenant: tenant, sessionID: sessionID}
	err := db.Write(ctx, tenant, func(tx *store.Tx) error {
		if _, err := sessions.ReachableSandbox(tx.View, sessionID, opened.Hand); err != nil {
			return err
		}
		// Like an operator's call, a terminal may be the way to remove a sandbox's files.
		if err := tx.Admit(store.Need{UnderWay: true}); err != nil {
			return err
		}
		head, err := tx.Head(sessionID)
		if err != nil {
			return err
		}
		logged, err := tx.Append(head, session.NewPrivate(session.TerminalOpened, opened))
		if err == nil {
			r.id = logged[0].ID
		}
		return err
	})
	return r, err
}

// ID returns the terminal's id.
func (r *Recorder) ID() string { return r.id }

// Write takes what the terminal shows. It never waits for the log.
func (r *Recorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var room int
	if r.entries < headEntries {
		room = min(len(p), int(max(headBytes-r.shown, 0)))
	}
	r.shown += int64(len(p))
	r.head = append(r.head, p[:room]...)
	r.tail = append(r.tail, p[room:]...)
	if excess := len(r.tail) - tailBytes; excess > 0 {
		r.tail = r.tail[excess:]
		r.omitted += int64(excess)
	}
	return len(p), nil
}

// Run logs the output every few seconds until ctx ends. If it returns an error, the terminal
// is no longer on the record, and must be ended.
func (r *Recorder) Run(ctx context.Context) error {
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := r.append(ctx, r.takeHead()); err != nil {
			return err
		}
	}
}

// takeHead returns the entry for the output that is due, if any is.
func (r *Recorder) takeHead() []session.Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.head) == 0 {
		return nil
	}
	entry := session.NewPrivate(session.TerminalOutput, wire.TerminalOutput{ID: r.id, Data: r.head})
	r.head = nil
	r.entries++
	return []session.Entry{entry}
}

// Close logs the rest of the output and the terminal's end, even if ctx has ended. Run must
// have returned.
func (r *Recorder) Close(ctx context.Context, exitStatus *int, reason string) error {
	entries := r.takeHead()
	r.mu.Lock()
	if len(r.tail) > 0 {
		entries = append(entries, session.NewPrivate(session.TerminalOutput, wire.TerminalOutput{ID: r.id, Omitted: r.omitted, Data: r.tail}))
	}
	end := wire.TerminalEnd{ExitStatus: exitStatus, Reason: reason, ShownBytes: r.shown, OmittedBytes: r.omitted}
	r.mu.Unlock()
	entries = append(entries, session.NewPrivate(session.TerminalClosed, wire.TerminalClosed{ID: r.id, TerminalEnd: end}))
	return r.append(ctx, entries)
}

// append waits out a short outage. It gives the first entry its id beforehand, so that a commit whose
// answer was lost is not repeated.
func (r *Recorder) append(ctx context.Context, entries []session.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	entries[0].ID = ids.New("sevt")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeLimit)
	defer cancel()
	for {
		err := r.db.Write(ctx, r.tenant, func(tx *store.Tx) error {
			head, err := tx.Head(r.sessionID)
			if err != nil {
				return err
			}
			if _, err := tx.Entry(r.sessionID, entries[0].ID); !errors.Is(err, store.ErrNotFound) {
				return err
			}
			_, err = tx.Append(head, entries...)
			return err
		})
		switch {
		case err == nil, errors.Is(err, store.ErrNotFound): // a deleted session keeps no record
			return nil
		case !errors.Is(err, store.ErrUnavailable) || ctx.Err() != nil:
			return fmt.Errorf("record the terminal %s: %w", r.id, err)
		}
		time.Sleep(500 * time.Millisecond)
	}
}
