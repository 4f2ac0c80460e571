package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// ErrBadEntry means that an entry can never be appended.
var ErrBadEntry = errors.New("the entry is not valid")

// Triggers make the changes that must commit together with a log's entries. The store runs
// them in order, in the transaction of every append. An error from one fails the append.
type Triggers struct {
	BeforeInput []InputTrigger
	AfterAppend []AppendTrigger
}

// An InputTrigger returns the entries to append in place of those given to [Tx.AppendInput].
type InputTrigger func(tx *Tx, h *Head, input []session.Entry) ([]session.Entry, error)

// An AppendTrigger gets the entries of one append, and the head after them. When a draft is
// published, it gets no entries.
type AppendTrigger func(tx *Tx, h *Head, entries []session.Entry) error

var errNoTriggers = errors.New("the store was opened without Config.Triggers, so it cannot append to a log")

// A Head is the end of a session's log, with the state folded from all its entries.
type Head struct {
	ID    string
	Seq   int64
	State projection.State

	unread     bool // the log has input that no brain has decided on
	needsBrain bool // from the arrival of input until a brain has nothing left to do
	sandboxID  string
	epoch      int64
	held       bool // a brain holds the session's lease
	batched    bool // its row is written when [Tx.Batch] ends
}

// Status counts a session as running from the moment that it has input, so
// that a client which sends and then polls does not take it for finished.
func (h *Head) Status() session.Status {
	if h.unread && h.State.Status == session.Idle {
		return session.Running
	}
	return h.State.Status
}

// Busy reports whether the session is running or waiting to retry.
func (h *Head) Busy() bool {
	return h.Status() == session.Running || h.Status() == session.Rescheduling
}

// Asks returns the calls that can still be answered.
func (h *Head) Asks() []projection.Ask {
	if h.State.Status == session.Terminated {
		return nil
	}
	return h.State.Asks
}

// Operating reports whether an operator's call is under way. It is false once the session
// has settled, because a harness may never answer such a call.
func (h *Head) Operating() bool { return h.State.Operations > 0 && !h.Settled() }

// Settled reports whether a brain has nothing left to do, not even a checkpoint.
func (h *Head) Settled() bool { return !h.needsBrain }

// Head returns the head of a session's log, or [ErrNotFound].
func (v View) Head(sessionID string) (*Head, error) {
	h := &Head{ID: sessionID}
	var state []byte
	query := `SELECT seq, state, unread, needs_brain, sandbox_id, lease_epoch, lease_holder <> '' FROM sessions WHERE id = $1 AND workspace_id = $2`
	if v.writing {
		query += ` {for update}`
	}
	err := v.row(query, sessionID, v.tenant).scan(&h.Seq, &state, &h.unread, &h.needsBrain, &h.sandboxID, &h.epoch, &h.held)
	if err != nil {
		return nil, err
	}
	return h, json.Unmarshal(state, &h.State)
}

// Stamp gives an entry the position and time that follow afterSeq and afterTime. Times
// within a log always rise, even if the clock is set back.
func Stamp(e session.Entry, afterSeq int64, afterTime time.Time) session.Entry {
	e.Seq = afterSeq + 1
	e.Time = ids.Now()
	if !e.Time.After(afterTime) {
		e.Time = afterTime.Add(time.Microsecond)
	}
	if e.ID == "" {
		e.ID = ids.At("sevt", e.Time)
	}
	return e
}

// Append adds entries at a head that this transaction has read, moves the
// head, and returns them stamped.
func (tx *Tx) Append(h *Head, entries ...session.Entry) ([]session.Entry, error) {
	if h.needsBrain {
		// Notify the brain at once, so that it reads these entries before its next append
		// conflicts with them.
		tx.onCommit = append(tx.onCommit, func() { tx.feed.broadcast(Notice{Wake: h.ID}) })
	}
	stamped := make([]session.Entry, len(entries))
	seq, at := h.Seq, h.State.Updated
	for i, e := range entries {
		stamped[i] = Stamp(e, seq, at)
		seq = stamped[i].Seq
		at = stamped[i].Time
	}
	return stamped, tx.append(h, stamped)
}

// AppendInput is [Tx.Append] for entries that a brain must look at.
func (tx *Tx) AppendInput(h *Head, entries ...session.Entry) ([]session.Entry, error) {
	if tx.store.triggers == nil {
		return nil, errNoTriggers
	}
	for _, trigger := range tx.store.triggers.BeforeInput {
		var err error
		entries, err = trigger(tx, h, entries)
		if err != nil {
			return nil, err
		}
	}
	h.unread = true
	h.needsBrain = true
	return tx.Append(h, entries...)
}

// AppendTask is [Tx.AppendInput] for work that is no part of a turn, and so leaves
// the session's status alone.
func (tx *Tx) AppendTask(h *Head, entries ...session.Entry) ([]session.Entry, error) {
	h.needsBrain = true
	return tx.Append(h, entries...)
}

// Batch writes the session's folded state once for all of fn's appends, because that state
// grows with the queue. While fn runs only h is up to date: a session that fn reads from the
// store is stale.
func (tx *Tx) Batch(h *Head, fn func() error) error {
	from := h.Seq
	h.batched = true
	err := fn()
	h.batched = false
	if h.Seq == from {
		return err
	}
	return cmp.Or(err, tx.putHead(h))
}

func (tx *Tx) append(h *Head, entries []session.Entry) error {
	if tx.store.triggers == nil {
		return errNoTriggers
	}
	for _, e := range entries {
		if err := checkEntry(e); err != nil {
			return fmt.Errorf("%w: %w", ErrBadEntry, err)
		}
		if err := tx.insert(h.ID, e); err != nil {
			return err
		}
		h.Seq = e.Seq
		h.State.Apply(e)
	}
	for _, trigger := range tx.store.triggers.AfterAppend {
		if err := trigger(tx, h, entries); err != nil {
			return err
		}
	}
	tx.onCommit = append(tx.onCommit, func() { tx.feed.publish(h.ID, Update{Entries: entries}) })
	if h.batched {
		return nil
	}
	return tx.putHead(h)
}

func (tx *Tx) putHead(h *Head) error {
	return tx.exec(`UPDATE sessions SET seq = $2, state = $3, status = $4, unread = $5, needs_brain = $6, waiting = $7 WHERE id = $1`,
		h.ID, h.Seq, string(wire.JSON(h.State)), string(h.Status()), h.unread, h.needsBrain,
		slices.ContainsFunc(h.Asks(), func(ask projection.Ask) bool { return ask.Confirmation }))
}

func (tx *Tx) insert(sessionID string, e session.Entry) error {
	added, err := tx.changes(`
		INSERT INTO entries (workspace_id, session_id, seq, id, type, time, body, private, thread, surfaced)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING`,
		tx.tenant, sessionID, e.Seq, e.ID, e.Type, e.Time.UnixMicro(), nullableText(e.Body), nullableText(e.Private), e.Thread, e.Surfaced)
	if err == nil && added == 0 {
		return fmt.Errorf("%w: the log has the id %s already", ErrBadEntry, e.ID)
	}
	return err
}

func nullableText(data json.RawMessage) any {
	if data == nil {
		return nil
	}
	return string(data)
}

var namePattern = regexp.MustCompile(`^[\w.-]{1,128}$`)

// checkEntry rejects an entry that would break listing or streaming for as long as the
// session exists.
func checkEntry(e session.Entry) error {
	if !namePattern.MatchString(e.Type) || !namePattern.MatchString(e.ID) {
		return fmt.Errorf("an entry's type and id must be letters, digits, dots, hyphens and underscores, unlike %.140q and %.140q", e.Type, e.ID)
	}
	if e.Thread != "" && !namePattern.MatchString(e.Thread) {
		return fmt.Errorf("%.140q is not the id of a thread", e.Thread)
	}
	if e.Public() && (!validJSON(e.Body) || !compactObject(e.Body)) {
		return fmt.Errorf("the body of a %s entry must be a compact JSON object in valid UTF-8", e.Type)
	}
	if e.Private != nil && !validJSON(e.Private) {
		return fmt.Errorf("the private data of a %s entry must be JSON in valid UTF-8", e.Type)
	}
	return nil
}

func validJSON(data []byte) bool { return utf8.Valid(data) && json.Valid(data) }

// compactObject checks as much as a stream needs: one line, and no space in
// an empty object.
func compactObject(data []byte) bool {
	return data[0] == '{' && (data[1] == '"' || len(data) == 2) && !bytes.ContainsAny(data, "\r\n")
}
