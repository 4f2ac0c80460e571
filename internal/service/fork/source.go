// Package fork makes a new session from another session's history. The cut is the last entry
// that is copied. A [Source] is the history up to a cut, and a [Copy] is the session that it
// becomes, on this server or, by way of an archive, on another. Neither calls a harness or a
// model, and neither holds more than a page of a log in memory.
package fork

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// How long, and how often, Open looks for a checkpoint that is due.
const (
	Patience = 2 * time.Minute
	poll     = 50 * time.Millisecond
)

var (
	// ErrNoEvent means that the log has no entry with the id.
	ErrNoEvent = errors.New("no such event")
	// ErrDue means that a checkpoint was still being taken after [Patience].
	ErrDue = errors.New("the checkpoint is still being taken")
	// ErrChanged means that the session was deleted, or replaced a checkpoint,
	// while it was being read.
	ErrChanged = errors.New("the session changed meanwhile")
)

// An Origin says where a history comes from.
type Origin struct {
	SessionID string `json:"session_id" is:"required,min=1,max=128"`
	EventID   string `json:"event_id" is:"required,min=1,max=128"` // of the last entry before the cut

	// Behind says that the last checkpoint may lack changes from before the cut, and
	// Ahead that it may have changes from after it.
	Behind bool `json:"workspace_behind"`
	Ahead  bool `json:"workspace_ahead,omitempty"`

	// OutputsLost says that outputs of the cut may have been replaced or removed with no version kept.
	OutputsLost bool `json:"outputs_lost,omitempty"`
}

// Caveat says how a copy's files differ from those of its cut. It is empty if they do not.
func (o Origin) Caveat() string {
	var parts []string
	switch {
	case o.Behind:
		parts = append(parts, "workspace is from an earlier checkpoint, or empty if there was none, so it may lack the changes of the last calls and of background jobs.")
	case o.Ahead:
		parts = append(parts, "workspace is from a later checkpoint, since there is none of this very point, so it may have the changes of calls that are not in its history.")
	}
	if o.OutputsLost {
		parts = append(parts, "outputs may lack files that were replaced or removed later, since no earlier version of those was kept.")
	}
	return strings.Join(parts, " Its ")
}

// A Source is a session's log up to a cut, with its checkpoints.
type Source struct {
	Origin
	Roots []blob.Root // the oldest first

	Outputs []wire.File // at the cut, once ListOutputs has been called

	view store.View
	cut  int64
	late []session.Entry // the entries of the last checkpoints, if those came after the cut

	outputsBefore time.Time
}

// Open cuts a log after an event, and waits for the checkpoint of that moment if one is due.
// If no event is named, it saves the sandboxes and cuts at the end.
func Open(ctx context.Context, db *store.Store, tenant, sessionID, eventID string) (*Source, error) {
	saved := true
	if eventID == "" {
		limited, cancel := context.WithTimeoutCause(ctx, Patience, ErrDue)
		defer cancel()
		// If the disk is full or the sandbox's node is away, what is stored is still worth having.
		saved = db.SaveSandboxes(limited, tenant, sessionID, "") == nil
		if limited.Err() != nil {
			return nil, context.Cause(limited)
		}
	}
	v := db.View(ctx, tenant)
	head, err := v.Head(sessionID)
	if err != nil {
		return nil, err
	}
	s := &Source{Origin: Origin{SessionID: sessionID}, view: v, cut: head.Seq}
	if eventID != "" {
		event, err := v.Entry(sessionID, eventID)
		if errors.Is(err, store.ErrNotFound) {
			err = ErrNoEvent
		}
		if err != nil {
			return nil, err
		}
		s.cut = event.Seq
	}
	asked := s.cut
	if err := s.leaveSpan(); err != nil {
		return nil, err
	}
	if err := s.keepSummary(); err != nil {
		return nil, err
	}
	last, err := v.Entries(sessionID, session.Query{After: s.cut - 1, Limit: 1})
	if len(last) == 0 {
		return nil, cmp.Or(err, store.ErrNotFound)
	}
	// A request that is left out changes no file, but checkpoints may have ended during it.
	finder := &checkpointFinder{cut: max(s.cut, asked), byTurn: head.State.Harness != ""}
	if err := s.await(ctx, finder); err != nil {
		return nil, err
	}
	s.Roots, err = v.Checkpoints(head, finder.number())
	if err != nil {
		return nil, err
	}
	s.EventID = last[0].ID
	if finder.late != nil {
		s.late = append(s.late, *finder.late)
	}
	s.Behind = finder.behind() || !saved
	s.Ahead = finder.ahead || s.replaced(finder.chosen)
	s.outputsBefore = last[0].Time
	if eventID == "" {
		s.outputsBefore = head.State.Updated.Add(time.Microsecond) // with those that jobs wrote after the last entry
	}
	s.OutputsLost, err = s.removalsUnrecorded()
	if err != nil {
		return nil, err
	}
	_, err = v.Head(sessionID) // a deletion meanwhile may have removed what was read
	return s, err
}

// replaced reports whether a later checkpoint of the same turn has taken the place of one in the log.
func (s *Source) replaced(logged *wire.CheckpointEntry) bool {
	if logged == nil || logged.Root == "" || len(s.Roots) == 0 {
		return false
	}
	stored := s.Roots[len(s.Roots)-1]
	return stored.Turn == logged.Number && stored.Hash.String() != logged.Root
}

// leaveSpan moves a cut that falls inside a model request of the cut's thread. If part of
// the reply is before the cut, the whole reply is kept. Otherwise the request is left out,
// unless other threads have gone on meanwhile.
func (s *Source) leaveSpan() error {
	at, err := s.view.Entries(s.SessionID, session.Query{After: s.cut - 1, Limit: 1})
	if err != nil || len(at) == 0 {
		return err
	}
	from := wire.Viewpoint(at[0].Thread)
	edges := []string{session.RequestStart, session.RequestEnd, session.StatusIdle, session.Forked}
	before, err := s.view.Entries(s.SessionID, from.Narrow(session.Query{Before: s.cut + 1, Types: edges, Desc: true, Limit: 1}))
	if err != nil || len(before) == 0 || before[0].Type != session.RequestStart {
		return err
	}
	after, err := s.view.Entries(s.SessionID, from.Narrow(session.Query{After: s.cut, Types: edges, Limit: 1}))
	start := before[0].Seq
	if err == nil && s.cut > start && len(after) > 0 && after[0].Type != session.RequestStart {
		s.cut = after[0].Seq
		return nil
	}
	since, failed := s.view.Entries(s.SessionID, session.Query{After: start, Before: s.cut + 1, MaxBytes: 1 << 20})
	whole := int64(len(since)) == s.cut-start
	since = slices.DeleteFunc(since, func(e session.Entry) bool { return e.Type == session.Queued })
	noCheckpoint := func(e session.Entry) bool {
		return e.Type != session.CheckpointSaved && e.Type != session.CheckpointFailed
	}
	if whole && !slices.ContainsFunc(since, noCheckpoint) {
		s.cut = start - 1
		s.late = since
	}
	return cmp.Or(err, failed)
}

// keepSummary moves a cut past a reply that is a compaction summary. A summary is logged
// after the end of its request, with at most a warning between them.
func (s *Source) keepSummary() error {
	next, err := s.view.Entries(s.SessionID, session.Query{After: s.cut, Limit: 2})
	for _, e := range next {
		if e.Type == session.AgentCompacted && wire.As[prompt.Compaction](e.Private).Summary != "" {
			s.cut = e.Seq
		}
		if e.Type != session.Error {
			break
		}
	}
	return err
}

// await follows the log until the cut has no checkpoint to come. It polls, since a
// brain can settle without appending anything.
func (s *Source) await(ctx context.Context, finder *checkpointFinder) error {
	var deadline <-chan time.Time
	for {
		head, err := s.view.Head(s.SessionID) // first, so that the entries are no older
		if err != nil {
			return err
		}
		if err := s.view.Replay(s.SessionID, finder.seq, finder.apply); errors.Is(err, errStopReplay) {
			return nil
		} else if err != nil {
			return err
		}
		// A brain that keeps working on an idle session is saving, whatever its harness.
		if saving := finder.due || !finder.later && !head.Busy(); head.Settled() || !saving {
			return nil
		}
		if deadline == nil {
			deadline = time.After(Patience)
		}
		select {
		case <-time.After(poll):
		case <-deadline:
			return ErrDue
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Replay calls fn for each entry, in order.
func (s *Source) Replay(fn func(session.Entry) error) error {
	err := s.view.Replay(s.SessionID, 0, func(e session.Entry) error {
		if err := fn(e); err != nil || e.Seq < s.cut {
			return err
		}
		return errStopReplay
	})
	switch {
	case err == nil:
		return ErrChanged
	case !errors.Is(err, errStopReplay):
		return err
	}
	for _, e := range s.late {
		if err := fn(e); err != nil {
			return err
		}
	}
	return nil
}

// Blob returns one of the checkpoints' blobs.
func (s *Source) Blob(h blob.Hash) (blob.Blob, error) { return s.view.Blob(h) }
