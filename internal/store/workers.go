package store

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A session's files are on its home: the last worker that ran a call for it. Its
// next work item is reserved for that worker, as long as the worker is present.

const (
	// defaultPatience outlasts the 30 s between the heartbeats of the SDKs' workers.
	defaultPatience = 45 * time.Second

	// longestReservation is for a worker that has not declared itself. The SDKs'
	// serve one session at a time, so a busy one could hold up others for days.
	longestReservation = 5 * time.Minute

	// settlingTime is how long a worker must have been in touch before it takes a
	// session from one that is gone. After an outage, both may be on their way back.
	settlingTime = 10 * time.Second

	forgetWorkersAfter = 24 * time.Hour

	// MaxWorkers is how many workers of one environment are told apart.
	MaxWorkers = 10_000
)

// A Poller is the worker behind a poll.
type Poller struct {
	ID string // empty if it gave none

	// Patience is how long it has asked its sessions to wait for it, or zero.
	Patience time.Duration

	// Resident says that it goes on polling an empty queue. One that does not may
	// have been started for one session, so nothing is ever reserved for it.
	Resident bool

	// Full says that it wants only the items that are reserved for it.
	Full bool
}

// A presence is a row of the table workers.
type presence struct {
	declared     bool
	patience     time.Duration
	since, until time.Time
}

func (v View) presence(environmentID, workerID string) (presence, error) {
	var p presence
	var patience, since, until int64
	err := v.row(`SELECT declared, patience, arrived_at, present_until FROM workers WHERE environment_id = $1 AND id = $2`,
		environmentID, workerID).scan(&p.declared, &patience, &since, &until)
	if err != nil {
		return presence{}, err
	}
	p.patience = time.Duration(patience) * time.Microsecond
	p.since = time.UnixMicro(since)
	p.until = time.UnixMicro(until)
	return p, nil
}

// extend notes that the worker is in touch. It looks a quarter further ahead than
// it must, so that most polls write nothing, and reports whether this one has to.
func (p *presence) extend(now time.Time) bool {
	if p.until.Sub(now) >= p.patience {
		return false
	}
	if p.since.IsZero() || p.isBackFromOutage(now) {
		p.since = now
	}
	p.until = now.Add(p.lookAhead())
	return true
}

func (p *presence) lookAhead() time.Duration { return p.patience + p.patience/4 }

// isBackFromOutage reports whether the worker was in touch for a while, and then
// silent for long. Half its patience is long: an outage that makes a like worker
// seem gone can leave this one a quarter. A worker that only ever polls at such
// intervals is not back from anything, and would otherwise never settle.
func (p *presence) isBackFromOutage(now time.Time) bool {
	stayed := p.until.Sub(p.since) > p.lookAhead()
	return stayed && p.until.Sub(now) < p.patience/2
}

func (tx *Tx) putPresence(environmentID, workerID string, p presence) error {
	return tx.exec(`
		INSERT INTO workers (workspace_id, environment_id, id, declared, patience, arrived_at, present_until) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (environment_id, id) DO UPDATE SET declared = $4, patience = $5, arrived_at = $6, present_until = $7`,
		tx.workspace, environmentID, workerID, p.declared, p.patience.Microseconds(), p.since.UnixMicro(), p.until.UnixMicro())
}

// NotePoll notes that a worker is present. It reports whether the worker has
// settled, so that it may take the sessions of workers that are gone.
func (s *Store) NotePoll(ctx context.Context, workspace, environmentID string, poller Poller) (settled bool, err error) {
	if poller.ID == "" {
		return true, nil
	}
	p, err := s.View(ctx, workspace).presence(environmentID, poller.ID)
	isNew := errors.Is(err, ErrNotFound)
	if err != nil && !isNew {
		return false, err
	}
	if isNew && poller.Patience == 0 && !poller.Resident {
		return true, nil
	}
	now := time.Now()
	p.declared = poller.Patience > 0
	p.patience = cmp.Or(poller.Patience, defaultPatience)
	extended := p.extend(now)
	settled = now.Sub(p.since) >= min(settlingTime, p.patience)
	if !extended {
		return settled, nil
	}
	err = s.Write(ctx, workspace, func(tx *Tx) error {
		if isNew {
			if err := tx.makeRoomForWorker(environmentID, now); err != nil {
				return err
			}
		}
		return tx.putPresence(environmentID, poller.ID, p)
	})
	if errors.Is(err, errTooManyWorkers) {
		return true, nil
	}
	return settled, err
}

var errTooManyWorkers = errors.New("the environment has too many workers")

// makeRoomForWorker forgets the tenant's workers that are long gone, since the SDKs' take a new id at each start.
func (tx *Tx) makeRoomForWorker(environmentID string, now time.Time) error {
	err := tx.exec(`DELETE FROM workers WHERE present_until < $1 AND workspace_id = $2`, now.Add(-forgetWorkersAfter).UnixMicro(), tx.workspace)
	if err != nil {
		return err
	}
	var count int
	if err := tx.row(`SELECT count(*) FROM workers WHERE environment_id = $1`, environmentID).scan(&count); err != nil {
		return err
	}
	if count >= MaxWorkers {
		return errTooManyWorkers
	}
	return nil
}

// NoteHeartbeat notes that an item's worker is present. One with no room for another session does not poll.
func (tx *Tx) NoteHeartbeat(w *Work) error {
	p, err := tx.presence(w.EnvironmentID, w.workerID)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil || !p.extend(time.Now()) {
		return err
	}
	return tx.putPresence(w.EnvironmentID, w.workerID, p)
}

// home returns the worker that has a session's files, or nothing if none is known.
func (tx *Tx) home(w *Work) (string, error) {
	found, err := tx.column(`SELECT worker_id FROM work WHERE session_id = $1 AND environment_id = $2 AND ran_calls ORDER BY id DESC LIMIT 1`,
		w.Data.ID, w.EnvironmentID)
	if len(found) == 0 {
		return "", err
	}
	return found[0], err
}

// reserve keeps a new item for its session's home.
func (tx *Tx) reserve(w *Work) error {
	home, err := tx.home(w)
	if err != nil || home == "" {
		return err
	}
	p, err := tx.presence(w.EnvironmentID, home)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	w.reservedFor = home
	w.reservedUntil = math.MaxInt64
	if !p.declared {
		w.reservedUntil = w.CreatedAt.Add(longestReservation).UnixMicro()
	}
	return err
}

// noteResult returns the entries to log for an input, which differ from it only for a worker's result.
func (tx *Tx) noteResult(h *Head, input []session.Entry) ([]session.Entry, error) {
	if len(input) == 0 || input[0].Type != session.UserToolResult {
		return input, nil
	}
	w, err := tx.openWork(h)
	switch {
	case errors.Is(err, ErrNotFound):
		return input, nil
	case err != nil || !w.Taken():
		return input, err
	}
	return tx.ranCalls(w, slices.Clone(input))
}

// ranCalls makes an item's worker the session's home, and returns the entries to log
// for its results. If the home was another, those tell the model and the client.
func (tx *Tx) ranCalls(w *Work, results []session.Entry) ([]session.Entry, error) {
	if w.ranCalls {
		return results, nil
	}
	home, err := tx.home(w)
	if err != nil {
		return nil, err
	}
	w.ranCalls = true
	if home != "" && home != w.workerID {
		const moved = "moved to another worker, because the one that ran its earlier calls is gone or stayed busy. " +
			"The files of those calls are not on this one, unless the two share storage."
		// It goes with a result, since a note could land in the middle of a model's request.
		first := wire.As[wire.ToolResult](results[0].Body)
		first.Content = append(first.Content, prompt.Aside("before this call, the session "+moved))
		results[0].Body = wire.JSON(first)
		results = append(results, wire.Warning(wire.ErrorDetail{Type: "unknown_error", Message: "The session has " + moved}))
	}
	return results, tx.putWork(w)
}
