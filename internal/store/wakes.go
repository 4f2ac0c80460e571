package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
)

// This file has the rows of remote harnesses' wakes. Package wakes has their rules.

// A Wake is a session's open wake. A transaction that also needs the session's head locks that first.
type Wake struct {
	Tenant, SessionID string
	Harness           string // its name, without [outside.RemotePrefix]
	ID                string
	Seq               int64 // of the entry that began it
	Away              bool  // the log says that the harness is away

	Epoch int64         // how often it has been claimed
	KeyID string        // of the key that holds the lease, or empty if there is no lease
	Term  time.Duration // of that lease

	// FreeFor is how long the wake had been without a live lease when it was read, by the
	// database's clock. It is negative while a lease lasts.
	FreeFor time.Duration

	WakeProgress
}

// WakeProgress is the part of a wake that no query looks at. It is stored as JSON.
type WakeProgress struct {
	Paused bool `json:"paused,omitempty"`
	Ending bool `json:"ending,omitempty"` // its end has been asked for

	// Nonce tells leases apart whose epochs are equal, as they can be after a backup is restored.
	Nonce string `json:"nonce,omitempty"`
	// Drops counts the leases that have run out since the last new effect.
	Drops int `json:"drops,omitempty"`

	// Of the effects that were asked for, Answered had an answer up to the position CountedTo.
	Asked     int   `json:"asked,omitempty"`
	Answered  int   `json:"answered,omitempty"`
	CountedTo int64 `json:"counted_to,omitempty"`

	// Large holds the sizes of the large effects that may have no answer yet, by their ids.
	Large map[string]int `json:"large,omitempty"`

	LastModel *ModelCallMark `json:"last_model,omitempty"` // nil until this wake has called the model
}

// A ModelCallMark is what a model call needs to know of the one before it.
type ModelCallMark struct {
	ID     string         `json:"id"`
	Seq    int64          `json:"seq"`
	Hashes outside.Hashes `json:"hashes"`
}

// Wanted reports whether the wake needs a process.
func (w *Wake) Wanted() bool { return !w.Paused && !w.Ending }

// wakes takes the query from WHERE on.
func (v View) wakes(tail string, args ...any) (list []*Wake, err error) {
	query := `SELECT workspace_id, session_id, harness, id, seq, away, epoch, key_id, term, {now} - free_at, doc FROM wakes ` + tail
	steady := v.store.health.steadyFor()
	err = v.each(query, args, func(rows *sql.Rows) error {
		w := new(Wake)
		var term, freeFor int64
		var doc []byte
		if err := rows.Scan(&w.Tenant, &w.SessionID, &w.Harness, &w.ID, &w.Seq, &w.Away, &w.Epoch, &w.KeyID, &term, &freeFor, &doc); err != nil {
			return err
		}
		w.Term = time.Duration(term) * time.Microsecond
		// A holder could not renew its lease while this node was away, so it gets a whole term to come back.
		w.FreeFor = min(time.Duration(freeFor)*time.Microsecond, steady-w.Term)
		list = append(list, w)
		return json.Unmarshal(doc, &w.WakeProgress)
	})
	return list, err
}

func firstWake(found []*Wake, err error) (*Wake, error) {
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, ErrNotFound
	}
	return found[0], nil
}

// Wake returns a session's open wake, or [ErrNotFound].
func (v View) Wake(sessionID string) (*Wake, error) {
	tail := `WHERE session_id = $1 AND workspace_id = $2`
	if v.writing {
		tail += ` {for update}`
	}
	return firstWake(v.wakes(tail, sessionID, v.tenant))
}

// needsProcess is the condition on a wake that has had no live lease for $1 microseconds.
// $2 is how long this node has been steady.
const needsProcess = `wanted AND free_at <= {now} - $1 AND term <= $2 AND session_id NOT IN ` + onHold

// NextWake returns the wake of a harness that has waited longest for a process, or [ErrNotFound].
func (v View) NextWake(harness string) (*Wake, error) {
	return firstWake(v.wakes(`WHERE `+needsProcess+` AND workspace_id = $3 AND harness = $4 ORDER BY free_at LIMIT 1`,
		0, v.store.health.steadyFor().Microseconds(), v.tenant, harness))
}

// UnclaimedWakes returns some wakes, of any tenant, that have waited for a process for at least
// so long, and whose logs do not yet say so.
func (s *Store) UnclaimedWakes(ctx context.Context, waited time.Duration) ([]*Wake, error) {
	// Processes need a moment to find a server that has just come back.
	const settlingTime = time.Second
	return s.View(ctx, "").wakes(`WHERE `+needsProcess+` AND NOT away ORDER BY free_at LIMIT $3`,
		waited.Microseconds(), (s.health.steadyFor() - settlingTime).Microseconds(), rowsPerWrite)
}

// PutWake stores a wake, in place of the session's last. Its term begins now: if it has no lease, it is offered.
func (tx *Tx) PutWake(w *Wake) error {
	if w.KeyID == "" && w.Wanted() {
		tx.announceWake(w.Harness)
	}
	return tx.exec(`
		INSERT INTO wakes (session_id, workspace_id, harness, id, seq, wanted, away, epoch, key_id, term, free_at, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, {now} + $10, $11)
		ON CONFLICT (session_id) DO UPDATE SET id = $4, seq = $5, wanted = $6, away = $7, epoch = $8, key_id = $9, term = $10, free_at = excluded.free_at, doc = $11`,
		w.SessionID, tx.tenant, w.Harness, w.ID, w.Seq, w.Wanted(), w.Away, w.Epoch, w.KeyID, w.Term.Microseconds(), string(wire.JSON(w.WakeProgress)))
}

// MarkWakeAway sets [Wake.Away], and keeps the wake's place in the queue.
func (tx *Tx) MarkWakeAway(sessionID string) error {
	return tx.exec(`UPDATE wakes SET away = TRUE WHERE session_id = $1`, sessionID)
}

// DeleteWake removes a session's wake, if it has one.
func (tx *Tx) DeleteWake(sessionID string) error {
	return tx.exec(`DELETE FROM wakes WHERE session_id = $1`, sessionID)
}

// endWakeLeases ends the leases of the wakes that meet a condition. Waiting claims find them when they next look.
func (tx *Tx) endWakeLeases(condition string, args ...any) error {
	return tx.exec(`UPDATE wakes SET key_id = '', term = 0, free_at = {now} WHERE `+condition, args...)
}

// WakeTopic is what to subscribe to, to hear that a harness has a wake on offer.
func WakeTopic(tenant, harness string) string { return "wakes/" + tenant + "/" + harness }

func (tx *Tx) announceWake(harness string) {
	topic := WakeTopic(tx.tenant, harness)
	tx.onCommit = append(tx.onCommit, func() { tx.feed.publish(topic, Update{}) })
}
