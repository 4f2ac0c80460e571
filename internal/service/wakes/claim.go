package wakes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/session"
)

const (
	// lookEvery is how often a waiting claim looks for what no notice tells of, such as a lease that has run out.
	lookEvery = 500 * time.Millisecond

	// maxWaitingClaims is for one tenant on one node.
	maxWaitingClaims = 1000

	// maxDrops is how many leases in a row may run out with no new effect. A wake that kills
	// each process which claims it would otherwise do so for ever.
	maxDrops = 10
)

// A Claim is a process's request for a wake.
type Claim struct {
	Tenant, Harness string
	KeyID           string
	Wait, Term      time.Duration

	// Stop ends the wait early.
	Stop <-chan struct{}
}

// Claim leases the harness's wake that has waited longest. It returns nil if there is none in time.
func (s *Service) Claim(ctx context.Context, c Claim) (*wire.Wake, error) {
	w, err := s.claimNext(ctx, c)
	if w == nil && err == nil && c.Wait > 0 {
		w, err = s.awaitWake(ctx, c)
	}
	if w == nil || err != nil {
		return nil, err
	}
	described, err := describe(s.Store.View(ctx, c.Tenant), w)
	if err != nil {
		// If this fails too, the lease runs out.
		_ = s.Release(context.WithoutCancel(ctx), Holder{Tenant: c.Tenant, SessionID: w.SessionID, WakeID: w.ID, KeyID: c.KeyID, Lease: leaseOf(w)})
	}
	return described, err
}

func (s *Service) awaitWake(ctx context.Context, c Claim) (*store.Wake, error) {
	topic := store.WakeTopic(c.Tenant, c.Harness)
	front, leave, err := s.waiting.join(c.Tenant, topic)
	if err != nil {
		return nil, err
	}
	defer leave()
	waiting, cancel := context.WithTimeout(ctx, c.Wait)
	defer cancel()
	select {
	case front <- struct{}{}:
		defer func() { <-front }()
	case <-c.Stop:
		return nil, nil
	case <-waiting.Done():
		return nil, ctx.Err()
	}

	offers, unsubscribe := s.Store.Subscribe(topic, false)
	defer unsubscribe()
	for {
		w, err := s.claimNext(ctx, c)
		if w != nil || err != nil {
			return w, err
		}
		select {
		case <-offers.Ready:
			offers.Take()
		case <-time.After(lookEvery):
		case <-c.Stop:
			return nil, nil
		case <-waiting.Done():
			return nil, ctx.Err()
		}
	}
}

// claimNext returns nil if no wake needs a process now.
func (s *Service) claimNext(ctx context.Context, c Claim) (*store.Wake, error) {
	for {
		seen, err := s.Store.View(ctx, c.Tenant).NextWake(c.Harness)
		if errors.Is(err, store.ErrNotFound) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		var w *store.Wake
		err = s.Store.Write(ctx, c.Tenant, func(tx *store.Tx) (err error) {
			w, err = take(tx, seen, c)
			return err
		})
		switch {
		case errors.Is(err, store.ErrNotFound): // another claim was first
		case err != nil:
			return nil, err
		case !w.Ending:
			return w, nil
		}
	}
}

// take leases a wake, or ends it if it has been dropped too often.
func take(tx *store.Tx, seen *store.Wake, c Claim) (*store.Wake, error) {
	head, w, err := lockUnclaimed(tx, seen)
	if err != nil {
		return nil, err
	}
	// The notice of a revocation may not have reached this node.
	if revoked, err := tx.KeyRevoked(c.KeyID); err != nil {
		return nil, err
	} else if revoked {
		return nil, refusal.Forbidden("the API key has been revoked; ask an admin of its workspace for another")
	}

	var entries []session.Entry
	if w.Away {
		w.Away = false
		entries = append(entries, presence(session.HarnessBack, w))
	}
	if w.KeyID != "" {
		w.Drops++
	}
	if w.Drops >= maxDrops {
		w.Ending = true
		entries = append(entries, giveUp(w))
	}
	w.Epoch++
	w.Nonce = rand.Text()
	w.KeyID = c.KeyID
	w.Term = c.Term
	if err := tx.PutWake(w); err != nil || len(entries) == 0 {
		return w, err
	}
	_, err = tx.AppendTask(head, entries...)
	return w, err
}

// giveUp returns the effect that ends a wake which no process gets any further with.
func giveUp(w *store.Wake) session.Entry {
	const key = "\tgive up" // no client's key has a tab
	message := fmt.Sprintf("The harness %s took this turn up %d times in a row, and each time its lease ran out before it did anything new. "+
		"Its processes may be crashing, or sending no heartbeats; see their logs.", w.Harness, maxDrops)
	return outside.Effect{Wake: w.ID, Key: key, End: &outside.End{Error: message}}.Entry()
}

// waitingClaims lines up a node's waiting claims, so that for each harness only the one at the
// front watches the store. Otherwise each offer would set all of them racing for it.
type waitingClaims struct {
	mu       sync.Mutex
	lines    map[string]*line // by topic
	byTenant map[string]int
}

type line struct {
	front  chan struct{} // holds a value while a claim is at the front
	length int
}

func (c *waitingClaims) join(tenant, topic string) (front chan struct{}, leave func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byTenant[tenant] >= maxWaitingClaims {
		return nil, nil, refusal.TooMany("the workspace has reached the limit of %d claims that wait at once; have each process keep one", maxWaitingClaims)
	}
	if c.lines == nil {
		c.lines = map[string]*line{}
		c.byTenant = map[string]int{}
	}
	if c.lines[topic] == nil {
		c.lines[topic] = &line{front: make(chan struct{}, 1)}
	}
	c.lines[topic].length++
	c.byTenant[tenant]++
	return c.lines[topic].front, func() { c.leave(tenant, topic) }, nil
}

func (c *waitingClaims) leave(tenant, topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lines[topic].length--
	if c.lines[topic].length == 0 {
		delete(c.lines, topic)
	}
	c.byTenant[tenant]--
	if c.byTenant[tenant] == 0 {
		delete(c.byTenant, tenant)
	}
}
