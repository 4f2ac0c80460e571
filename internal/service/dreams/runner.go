package dreams

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/wakeful/wakeful/internal/service/repeat"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

const (
	// timeLimit is how long a dream may take, from its creation.
	timeLimit = 6 * time.Hour

	// maxSteps is how many of one tenant's dreams a node advances at once.
	maxSteps = 4

	// A step gets so many tries, outages aside, before a failure of the server's own ends its dream.
	maxTries = 3
)

// The types of a dream's error.
const (
	timedOut          = "timeout"
	overBudget        = "budget_reached"
	internalError     = "internal_error"
	noRoomForStore    = "memory_store_org_limit_exceeded"
	noRoom            = "storage_quota_exceeded"
	storeTooLarge     = "input_memory_store_too_large"
	inputStoreGone    = "input_memory_store_unavailable"
	outputStoreGone   = "output_memory_store_unavailable"
	inputSessionsGone = "input_session_unavailable"
)

// failure returns an error that ends its dream as failed.
func failure(errorType, format string, args ...any) error {
	return &wire.DreamError{Type: errorType, Message: fmt.Sprintf(format, args...)}
}

// errLater means that a dream has no step to take now, or that another node has taken it.
var errLater = errors.New("the dream is left for the next sweep")

// A Runner takes dreams from their creation to their end.
type Runner struct {
	Store  *store.Store
	Dreams *Service
	Log    *slog.Logger
}

// Run works until ctx ends. Any number of nodes may call it.
func (r *Runner) Run(ctx context.Context) {
	sooner := make(chan struct{}, 1)
	r.Store.Listen(func(n store.Notice) {
		if n.Dream {
			repeat.Signal(sooner)
		}
	})
	tasks := repeat.Tasks{PerTenant: maxSteps}
	defer tasks.Wait()
	repeat.Run(ctx, r.Log, "looking for dreams to run", repeat.Sweep, sooner, func(ctx context.Context) error {
		due, err := r.Store.DueDreams(ctx)
		for _, ref := range due {
			tasks.Start(ref.Tenant, ref.ID, func() { r.advance(ctx, ref) })
		}
		return err
	})
}

// advance takes a dream's steps until it has to wait.
func (r *Runner) advance(ctx context.Context, ref store.DreamRef) {
	w := &work{Service: r.Dreams, ctx: ctx, db: r.Store, DreamRef: ref}
	for failures := 0; ctx.Err() == nil; {
		err := w.step()
		if cause, ok := errors.AsType[*wire.DreamError](err); ok {
			err = w.fail(cause)
		}
		if err == nil {
			continue
		}
		_, diskFull := errors.AsType[*store.NoRoomError](err)
		if errors.Is(err, errLater) || diskFull || !repeat.Newsworthy(ctx, err) {
			return
		}
		r.Log.Error("a step of a dream failed", "dream", ref.ID, "error", err)
		failures++
		if failures == maxTries {
			_ = w.fail(&wire.DreamError{Type: internalError, Message: "the server failed; its log has the cause under this dream's id"}) // or the next sweep tries again
			return
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

// work is one node's attempt to advance one dream.
type work struct {
	*Service
	store.DreamRef
	ctx context.Context
	db  *store.Store

	seen *store.DreamJob // as the present step found it, or left it
}

func (w *work) view() store.View { return w.db.View(w.ctx, w.Tenant) }

// step takes the dream's next step. It fails with [errLater] if there is none.
func (w *work) step() error {
	job, err := w.view().DreamJob(w.ID)
	if err != nil {
		return err
	}
	w.seen = job
	if job.Ended() {
		return w.cleanUp()
	}
	if err := checkSources(w.view(), job); err != nil {
		return err
	}
	if job.SessionID != nil {
		return w.awaitSession()
	}
	if err := checkTime(job); err != nil {
		return err
	}
	switch {
	case job.Status == wire.DreamPending:
		return w.begin()
	case job.Progress.Copied < job.Progress.Revision:
		return w.copyMemories()
	case job.Progress.Transcripts < len(job.InputSessionIDs()):
		return w.storeTranscript()
	}
	return w.commit(w.startSession)
}

// commit stores what change makes of the dream, unless someone else has moved it on since it was seen.
func (w *work) commit(change func(*store.Tx, *store.DreamJob) error) error {
	var job *store.DreamJob
	err := w.db.Write(w.ctx, w.Tenant, func(tx *store.Tx) (err error) {
		job, err = lock(tx, w.ID)
		if err != nil {
			return err
		}
		if w.seen == nil || !sameStep(job, w.seen) {
			return errLater
		}
		if err := change(tx, job); err != nil {
			return err
		}
		return tx.PutDream(job)
	})
	if err == nil {
		w.seen = job
	}
	return err
}

func sameStep(a, b *store.DreamJob) bool {
	return a.Status == b.Status && a.Active == b.Active && a.Progress == b.Progress && (a.SessionID == nil) == (b.SessionID == nil)
}

func checkTime(job *store.DreamJob) error {
	if job.Age > timeLimit {
		return failure(timedOut, "the dream did not finish within %.0f hours; give it fewer sessions or a smaller store", timeLimit.Hours())
	}
	return nil
}

// checkSources fails a dream that has lost one of its inputs, or its output.
func checkSources(v store.View, job *store.DreamJob) error {
	if job.DeletedInput != "" {
		return inputDeleted(job.DeletedInput)
	}
	if err := checkStore(v, job.InputStoreID(), inputStoreGone); err != nil || len(job.Outputs) == 0 {
		return err
	}
	return checkStore(v, job.Outputs[0].StoreID, outputStoreGone)
}

func inputDeleted(sessionID string) error {
	return failure(inputSessionsGone, "the input session %s was deleted; create a dream without it", sessionID)
}

func checkStore(v store.View, id, errorType string) error {
	s, err := store.MemoryStores.Get(v, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && s.ArchivedAt != nil {
		return failure(errorType, "the memory store %s was archived or deleted before the dream had finished", id)
	}
	return err
}

// overQuota turns a refusal by the tenant's quota into a failure, and returns any other error unchanged.
func overQuota(err error, errorType string) error {
	if refused, ok := errors.AsType[*store.NoRoomError](err); ok && refused.OverQuota {
		return failure(errorType, "%s", refused)
	}
	return err
}
