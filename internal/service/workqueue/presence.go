package workqueue

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/wakeful/wakeful/internal/store"
)

const (
	// defaultPatience outlasts the 30 s between the heartbeats of the SDKs' workers.
	defaultPatience = 45 * time.Second

	// longestReservation is for a worker that has not declared its patience. The SDKs'
	// workers serve one session at a time, so a busy one could hold up others for days.
	longestReservation = 5 * time.Minute

	// settlingTime is how long a worker must have been in touch before it takes a session
	// from a worker that is gone. After an outage, both may be on their way back.
	settlingTime = 10 * time.Second

	forgetWorkersAfter = 24 * time.Hour

	// MaxWorkers is how many workers of one environment are told apart.
	MaxWorkers = 10_000
)

// A Poller is the worker behind a poll.
type Poller struct {
	ID string // empty if it gave none

	// Patience is how long the worker has asked its sessions to wait for it, or zero.
	Patience time.Duration

	// Resident says that the worker keeps polling an empty queue. A worker that does not may
	// have been started for one session, so nothing is ever reserved for it.
	Resident bool

	// Full says that the worker wants only the items that are reserved for it.
	Full bool
}

// Next returns the oldest queued item that has not been offered since a time and that
// a worker may have, or [store.ErrNotFound]. [NotePoll] says whether the worker has settled.
func Next(v store.View, environmentID string, since time.Time, poller Poller, settled bool) (*store.Work, error) {
	return v.NextWork(environmentID, store.WorkFilter{
		WorkerID:       poller.ID,
		OfferedBefore:  since,
		OnlyReserved:   poller.Full,
		TakeFromAbsent: settled,
	})
}

// NotePoll notes that a worker is present. It reports whether the worker has
// settled, so that it may take the sessions of workers that are gone.
func NotePoll(ctx context.Context, db *store.Store, tenant, environmentID string, poller Poller) (settled bool, err error) {
	if poller.ID == "" {
		return true, nil
	}
	w, err := db.View(ctx, tenant).Worker(environmentID, poller.ID)
	isNew := errors.Is(err, store.ErrNotFound)
	if err != nil && !isNew {
		return false, err
	}
	if isNew && poller.Patience == 0 && !poller.Resident {
		return true, nil
	}
	now := time.Now()
	w.EnvironmentID = environmentID
	w.ID = poller.ID
	w.Declared = poller.Patience > 0
	w.Patience = cmp.Or(poller.Patience, defaultPatience)
	extended := extendPresence(&w, now)
	settled = now.Sub(w.ArrivedAt) >= min(settlingTime, w.Patience)
	if !extended {
		return settled, nil
	}
	err = db.Write(ctx, tenant, func(tx *store.Tx) error {
		if isNew {
			if err := makeRoomForWorker(tx, environmentID, now); err != nil {
				return err
			}
		}
		return tx.PutWorker(w)
	})
	if errors.Is(err, errTooManyWorkers) {
		return true, nil
	}
	return settled, err
}

// NoteHeartbeat notes that an item's worker is present. A worker with no room for another session does not poll.
func NoteHeartbeat(tx *store.Tx, item *store.Work) error {
	w, err := tx.Worker(item.EnvironmentID, item.WorkerID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || !extendPresence(&w, time.Now()) {
		return err
	}
	return tx.PutWorker(w)
}

// extendPresence notes that a worker is in touch, and reports whether that must be stored.
// It extends the presence a quarter further than needed, so that most polls write nothing.
func extendPresence(w *store.Worker, now time.Time) bool {
	if w.PresentUntil.Sub(now) >= w.Patience {
		return false
	}
	if w.ArrivedAt.IsZero() || isBackFromOutage(w, now) {
		w.ArrivedAt = now
	}
	w.PresentUntil = now.Add(lookAhead(w))
	return true
}

func lookAhead(w *store.Worker) time.Duration { return w.Patience + w.Patience/4 }

// isBackFromOutage reports whether a worker was in touch for a while, and then silent for
// long. The test is whether less than half its patience is left, because an outage that
// makes a similar worker seem gone can leave this worker with a quarter. A worker that
// always polls at such intervals is not back from an outage, and would otherwise never
// settle.
func isBackFromOutage(w *store.Worker, now time.Time) bool {
	stayed := w.PresentUntil.Sub(w.ArrivedAt) > lookAhead(w)
	return stayed && w.PresentUntil.Sub(now) < w.Patience/2
}

var errTooManyWorkers = errors.New("the environment has too many workers")

// makeRoomForWorker forgets the tenant's workers that are long gone, since the SDKs' workers take a new id at each start.
func makeRoomForWorker(tx *store.Tx, environmentID string, now time.Time) error {
	if err := tx.DeleteWorkers(now.Add(-forgetWorkersAfter)); err != nil {
		return err
	}
	count, err := tx.CountWorkers(environmentID)
	if err == nil && count >= MaxWorkers {
		return errTooManyWorkers
	}
	return err
}

// reserveForHome keeps a new item for the worker that has its session's files.
func reserveForHome(tx *store.Tx, item *store.Work) error {
	homeID, err := tx.LastWorker(item.EnvironmentID, item.Data.ID)
	if err != nil || homeID == "" {
		return err
	}
	home, err := tx.Worker(item.EnvironmentID, homeID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	item.ReservedFor = homeID
	item.ReservedUntil = math.MaxInt64
	if !home.Declared {
		item.ReservedUntil = item.CreatedAt.Add(longestReservation).UnixMicro()
	}
	return nil
}
