// Package dreams holds the rules for dreams, and runs them.
//
// A dream improves a memory store with what past sessions teach. Its work is done by an
// ordinary session, which has the output store mounted for writing and a transcript of each
// input session mounted for reading. That session's agent, environment and transcripts are not
// objects of the tenant's, so they show in no list.
//
// A [Runner] takes a dream through these steps, each of them one short transaction:
//
//  1. Begin: choose the output store, and fix the revision of the input store (prepare.go).
//  2. Copy some memories, until the copy is whole.
//  3. Store one transcript, until all are there (transcript.go).
//  4. Start the session (session.go).
//  5. End: once the session has stopped, archive it, and drop its sandbox and the transcripts (end.go).
//
// A step commits together with the dream's progress, and only if that progress is still what
// the runner had read. So any node may take any step, and a crash repeats or loses none.
package dreams

import (
	"errors"
	"slices"

	"github.com/wakeful/wakeful/internal/service/memory"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// maxActive is how many of one tenant's dreams may be pending, running or stopping.
const maxActive = 100

// A Service creates and cancels dreams.
type Service struct {
	Sessions *sessions.Service
}

// Create stores a pending dream.
func (sv *Service) Create(tx *store.Tx, in *wire.CreateDream) (*wire.Dream, error) {
	at := resource.Now()
	d, err := in.Dream(ids.At("drm", at.Time), at)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(sv.Sessions.Agents.Tools, "bash") {
		return nil, refusal.Invalid("a dream needs bash, which this server's default sandbox provider lacks; ask the operator for another")
	}
	if err := lockInputs(tx, d); err != nil {
		return nil, err
	}
	active, holder, err := tx.ActiveDreams(d.InputStoreID())
	if err != nil {
		return nil, err
	}
	if d.InPlace() && holder != "" {
		held := refusal.Conflict("dream %s is still writing to memory store %s; wait for it to stop, or cancel it", holder, d.InputStoreID())
		return nil, errors.Join(held, refusal.Fields{"type": "conflict_error"})
	}
	if active >= maxActive {
		return nil, refusal.TooMany("the workspace is at its limit of %d unfinished dreams; wait for one to end, or cancel one", maxActive)
	}
	return d, tx.AddDream(d)
}

// lockInputs checks a new dream's inputs. Their locks make a deletion come either
// before the dream, which refuses it, or after, which the dream then hears of.
func lockInputs(tx *store.Tx, d *wire.Dream) error {
	if _, err := memory.Stores.Active(tx.View, d.InputStoreID()); err != nil {
		return err
	}
	for _, id := range d.InputSessionIDs() {
		if _, err := sessions.Head(tx.View, id); err != nil {
			return err
		}
	}
	return nil
}

// Get returns a dream, archived or not.
func Get(v store.View, id string) (*wire.Dream, error) {
	d, err := resource.Get(v, store.Dreams, id)
	if err != nil {
		return nil, err
	}
	return d, refreshUsage(v, d)
}

// List returns the dreams in a range that have one of the statuses, and whether there are more.
func List(v store.View, r store.Range, statuses []string) ([]*wire.Dream, bool, error) {
	found, more, err := v.FindDreams(r, statuses)
	for _, d := range found {
		if err == nil {
			err = refreshUsage(v, d)
		}
	}
	return found, more, err
}

// refreshUsage takes a dream's usage from its session. The API promises that it stands still
// once a dream has completed or failed.
func refreshUsage(v store.View, d *wire.Dream) error {
	if d.Status == wire.DreamCompleted || d.Status == wire.DreamFailed {
		return nil
	}
	head, err := headOf(v, d)
	if head != nil {
		d.Usage = head.State.Tokens
	}
	return err
}

// headOf returns the head of a dream's session, or nil if that has not started or has been deleted.
func headOf(v store.View, d *wire.Dream) (*store.Head, error) {
	if d.SessionID == nil {
		return nil, nil
	}
	head, err := v.Head(*d.SessionID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return head, err
}

// lock returns a dream that is about to be changed.
func lock(tx *store.Tx, id string) (*store.DreamJob, error) {
	if err := tx.Lock(id); err != nil {
		return nil, err
	}
	job, err := tx.DreamJob(id)
	return job, refusal.OrMissing(err, "dream", id)
}

// Cancel ends a pending or running dream, and interrupts its session. A repeat changes nothing.
func (sv *Service) Cancel(tx *store.Tx, id string) (*wire.Dream, error) {
	job, err := lock(tx, id)
	switch {
	case err != nil:
		return nil, err
	case job.Status == wire.DreamCanceled:
		return job.Dream, refreshUsage(tx.View, job.Dream)
	case job.Ended():
		return nil, refusal.Invalid("dream %s has already %s, so it cannot be canceled", id, job.Status)
	}
	if err := sv.end(tx, job, wire.DreamCanceled, nil); err != nil {
		return nil, err
	}
	tx.NotifyDreams()
	return job.Dream, tx.PutDream(job)
}

// Archive hides a dream that has ended from the usual list. A repeat changes nothing.
func Archive(tx *store.Tx, id string) (*wire.Dream, error) {
	job, err := lock(tx, id)
	if err != nil {
		return nil, err
	}
	if !job.Ended() {
		return nil, refusal.Invalid("dream %s is %s; cancel it or wait for its end, and then archive it", id, job.Status)
	}
	if job.ArchivedAt == nil {
		job.ArchivedAt = new(resource.Now())
	}
	if err := refreshUsage(tx.View, job.Dream); err != nil {
		return nil, err
	}
	return job.Dream, tx.PutDream(job)
}
