package hands

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// A slot is the place of one sandbox.
type slot struct {
	id  string
	box atomic.Pointer[store.Sandbox] // known before it first counts as live

	// Guarded by Pool.mu. A slot with no users is never locked.
	users     int
	idleSince time.Time
	seating   *seating // while it waits for a place
	watch     watch
	ticket    int64 // of the last save that was asked for and begun

	// stopLogged is set from the decision to stop the sandbox until the log tells of that. It is then closed.
	stopLogged chan struct{}

	locked latch // only its holder may change the sandbox
	hand   sandbox.Hand
	ready  bool   // the hand's workdir is known to be the stored one
	origin string // of the files that the store has as that workdir

	mirror atomic.Pointer[mounts.Mirror] // of the last hand
	saving latch                         // a hand lets a later save end an earlier one

	saveFailed atomic.Bool // the last save did, and the log says so

	// lossesSeen is the count of the tenant's lost objects as of the last save. Its guard is saving.
	lossesSeen int
}

func (p *Pool) enter(id string) *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.slots[id]
	if s == nil {
		s = &slot{id: id, locked: make(latch, 1), saving: make(latch, 1)}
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

// release is leave for the pool's own use of a slot, which does not end its idleness.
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
	p.seatWaiting()
}

// A latch is a lock that is held by putting a token in it.
type latch chan struct{}

func (l latch) with(ctx context.Context, fn func() error) error {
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
