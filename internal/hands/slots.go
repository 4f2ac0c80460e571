package hands

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// A slot is the pool's state for one sandbox.
type slot struct {
	id     string
	record atomic.Pointer[store.Sandbox] // set before the slot first counts as live

	// Guarded by Pool.mu. A slot with no users is never locked.
	users     int
	idleSince time.Time
	admission *admission // set while the slot waits for capacity
	watch     idleWatch
	ticket    int64 // identifies the last requested save that was started

	streams        int       // how many of the users are streams
	streamSaveAt   time.Time // when their changes are next saved; zero if there are none
	savingStreamed bool

	// stopLogged is set when the pool decides to stop the sandbox, and is closed once the stop
	// is in the log.
	stopLogged chan struct{}

	locked chanLock // only its holder may change the sandbox
	hand   sandbox.Hand
	ready  bool   // the hand's workdir is known to be the stored one
	origin string // the origin that the store has on record for the workdir

	syncer atomic.Pointer[mounts.Syncer] // for the most recent hand
	saving chanLock                      // serializes saves, because the guest cancels a save when another starts

	saveFailed atomic.Bool // the last save failed, and the log says so

	// lossesSeen is the count of the tenant's lost objects as of the last save. It is guarded
	// by saving.
	lossesSeen int
}

func (p *Pool) enter(id string) *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.slots[id]
	if s == nil {
		s = &slot{id: id, locked: make(chanLock, 1), saving: make(chanLock, 1)}
		p.slots[id] = s
	}
	s.users++
	return s
}

func (p *Pool) leave(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.idleSince = time.Now()
	p.dropUser(s)
}

// release is like leave, for the pool's own use of a slot: it does not reset the idle time.
func (p *Pool) release(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropUser(s)
}

// dropUser needs p.mu held.
func (p *Pool) dropUser(s *slot) {
	s.users--
	if s.users > 0 {
		return
	}
	if !p.live[s] {
		delete(p.slots, s.id)
	}
	p.admitWaiting()
}

// A chanLock is a mutex whose wait can be cancelled. Sending to the channel locks it.
type chanLock chan struct{}

func (l chanLock) with(ctx context.Context, fn func() error) error {
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return fn()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *slot) unlink() {
	if s.hand != nil {
		s.hand.Close()
	}
	s.hand = nil
	s.ready = false
}
