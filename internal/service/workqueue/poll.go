package workqueue

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
)

// A Poll is a worker's request for work.
type Poll struct {
	Tenant, EnvironmentID string
	KeyID                 string // the key that the item's token will act for
	Worker                Poller

	Wait         time.Duration // how long to wait if there is no work
	ReclaimAfter time.Duration // how long an offer to another worker may go unacknowledged
}

// Poll offers the worker an item with a new token. It returns nil if there is no work in time.
func (q *Queue) Poll(ctx context.Context, p Poll) (*wire.Work, error) {
	p.Worker.Resident = q.pollers.record(p.EnvironmentID, p.Worker.ID, false)
	settled, err := NotePoll(ctx, q.Store, p.Tenant, p.EnvironmentID, p.Worker)
	if err != nil {
		return nil, err
	}
	queued, unsubscribe := q.Store.Subscribe(p.EnvironmentID, false)
	defer unsubscribe()
	waiting, cancel := context.WithTimeout(ctx, p.Wait)
	defer cancel()
	for {
		work, err := q.offer(ctx, p, settled)
		if err != nil || work != nil {
			return work, err
		}
		select {
		case <-queued.Ready:
		case <-waiting.Done():
			q.pollers.record(p.EnvironmentID, p.Worker.ID, true)
			return nil, nil
		}
	}
}

var errOfferedElsewhere = errors.New("another poll has the item")

// offer returns the next item that is free for the worker, or nil.
func (q *Queue) offer(ctx context.Context, p Poll, settled bool) (*wire.Work, error) {
	cutoff := time.Now().Add(-p.ReclaimAfter)
	token := TokenPrefix + strings.TrimPrefix(datadir.NewKey(), datadir.KeyPrefix)
	for {
		next, err := Next(q.Store.View(ctx, p.Tenant), p.EnvironmentID, cutoff, p.Worker, settled)
		if errors.Is(err, store.ErrNotFound) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		err = q.Store.Write(ctx, p.Tenant, func(tx *store.Tx) error {
			_, err := Change(tx, p.EnvironmentID, next.ID, func(w *store.Work) error {
				if w.State != wire.WorkQueued || !w.OfferedAt.Before(cutoff) {
					return errOfferedElsewhere
				}
				w.Offer(p.KeyID, p.Worker.ID, token)
				return nil
			})
			return err
		})
		if errors.Is(err, errOfferedElsewhere) || errors.Is(err, store.ErrNotFound) {
			continue
		}
		next.Secret = new(base64.RawURLEncoding.EncodeToString(wire.JSON(wire.WorkSecret{Token: token})))
		return &next.Work, err
	}
}

// forgetPollerAfter is how long a worker counts as polling after its last poll.
const forgetPollerAfter = 30 * time.Second

// pollers remembers which workers have polled each environment recently.
type pollers struct {
	mu   sync.Mutex
	seen map[string]map[string]lastPoll // by environment, then by worker
}

type lastPoll struct {
	at    time.Time
	empty bool // it found no work
}

// record remembers a worker's poll, and reports whether its previous poll found no work.
func (p *pollers) record(environmentID, workerID string, empty bool) (wasEmpty bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seen == nil {
		p.seen = map[string]map[string]lastPoll{}
	}
	if p.seen[environmentID] == nil {
		p.seen[environmentID] = map[string]lastPoll{}
	}
	workers := p.seen[environmentID]
	last, known := workers[workerID]
	if !known {
		forgetStale(workers)
	}
	if workerID != "" && (known || len(workers) < MaxWorkers) {
		workers[workerID] = lastPoll{time.Now(), empty}
	}
	return last.empty
}

func (p *pollers) count(environmentID string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	forgetStale(p.seen[environmentID])
	return len(p.seen[environmentID])
}

func forgetStale(workers map[string]lastPoll) {
	maps.DeleteFunc(workers, func(_ string, last lastPoll) bool { return time.Since(last.at) > forgetPollerAfter })
}
