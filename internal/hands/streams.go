package hands

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
)

// People enter a sandbox through streams to its guest's services: terminals, copies,
// previews and forwarded ports. A stream needs no brain. The node starts the sandbox in its
// own custody, and saves what a stream changes as it saves what background jobs change.

// Limits on the streams that are open on one node.
const (
	maxStreamsPerSandbox = 256
	maxStreamsPerTenant  = 1024
	maxStreams           = 4096
)

const (
	capacityWait = 30 * time.Second // for a place among the live sandboxes
	answerWait   = 30 * time.Second // for a guest to accept a stream

	// maxStreamSaveInterval bounds how long a change through an open stream stays unsaved.
	maxStreamSaveInterval = time.Minute
)

var errPoolClosed = refusal.TooMany("the server is shutting down; try again")

// OpenStream connects to a service of a sandbox's guest. It starts the sandbox if it is
// stopped, and keeps it running until the stream is closed. The context limits only the
// opening. The error is [store.ErrOnOtherNode] if another node has the sandbox, and a
// [guest.StreamRefusal] if the guest refuses.
func (p *Pool) OpenStream(ctx context.Context, box store.Sandbox, service string, params any) (*Stream, error) {
	if _, err := p.provider(&box); err != nil {
		return nil, refusal.Invalid("%v", err)
	}
	stream, err := p.reserveStream(box)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(stream.ctx, cancel)
	defer stopWatching()

	h := &handle{SessionSandboxes: &SessionSandboxes{pool: p}, lease: store.CustodyLease(box), slot: stream.slot}
	var conn net.Conn
	link, err := h.prepareForStream(ctx)
	if err == nil {
		conn, err = openService(ctx, link, service, params)
	}
	if err != nil {
		closing := stream.ctx.Err() != nil
		stream.release()
		if closing {
			return nil, errPoolClosed
		}
		return nil, explainOpening(ctx, err)
	}
	stream.begin(link, conn)
	return stream, nil
}

func openService(ctx context.Context, link *guest.Link, service string, params any) (net.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	if err := link.SendNetwork(limited); err != nil {
		return nil, err
	}
	return link.OpenStream(limited, service, params)
}

// prepareForStream makes a sandbox as ready as it is for a call.
func (h *handle) prepareForStream(ctx context.Context) (*guest.Link, error) {
	limited, cancel := context.WithTimeout(ctx, capacityWait)
	defer cancel()
	if err := h.pool.admit(limited, h.slot, h.yield); err != nil {
		return nil, refusal.TooMany("the server is at its limit of running sandboxes, and none is idle; try again")
	}
	hand, err := h.link(ctx)
	if err != nil {
		return nil, err
	}
	link := guestOf(hand)
	if link == nil {
		return nil, refusal.Invalid("this hand's provider only runs tool calls, so it has no terminals, files or ports to connect to")
	}
	if err := h.commitOrigin(ctx, link.Origin()); err != nil {
		return nil, err
	}
	if err := h.configureNetwork(ctx, hand); err != nil {
		return nil, err
	}
	folders, err := h.folders(ctx)
	if err != nil {
		return nil, err
	}
	if syncer := h.slot.syncer.Load(); syncer != nil {
		if err := syncer.Refresh(ctx, folders); err != nil {
			return nil, fmt.Errorf("filling /mnt: %w", err)
		}
	}
	return link, nil
}

// explainOpening turns a sandbox's failure into an error that a client may read.
func explainOpening(ctx context.Context, err error) error {
	_, refused := errors.AsType[*refusal.Error](err)
	_, refusedByGuest := errors.AsType[*guest.StreamRefusal](err)
	_, outage := errors.AsType[*store.Outage](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case refused, refusedByGuest, outage, errors.Is(err, store.ErrOnOtherNode):
		return err
	case errors.Is(err, store.ErrDetached), errors.Is(err, store.ErrFenced):
		return refusal.Conflict("the sandbox has just been stopped for good, detached or moved")
	}
	return refusal.Conflict("the sandbox could not be reached: %v", err)
}

// reserveStream counts a stream against the limits, and makes it a user of its sandbox's slot.
func (p *Pool) reserveStream(box store.Sandbox) (*Stream, error) {
	s := p.enter(box.ID)
	s.record.CompareAndSwap(nil, &box)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.streams.checkRoom(s, box.Tenant); err != nil {
		p.dropUser(s)
		return nil, err
	}
	s.streams++
	if s.streamSaveAt.IsZero() {
		s.streamSaveAt = time.Now().Add(p.streamSaveInterval())
	}
	p.streams.total++
	p.streams.byTenant[box.Tenant]++
	p.streams.open.Add(1)
	stream := &Stream{pool: p, slot: s}
	stream.ctx, stream.cancel = context.WithCancel(p.streams.ctx)
	return stream, nil
}

func (p *Pool) streamSaveInterval() time.Duration {
	return min(max(p.IdleAfter/2, minCheckInterval), maxStreamSaveInterval)
}

// saveStreamed begins the save of a sandbox that streams keep from its idle checks, if one
// is due. It needs p.mu held.
func (p *Pool) saveStreamed(s *slot, now time.Time) {
	if s.streamSaveAt.IsZero() || now.Before(s.streamSaveAt) || s.savingStreamed {
		return
	}
	s.savingStreamed = true
	s.users++
	p.inBackground(func(ctx context.Context) error {
		_, _, err := p.saveNow(ctx, s)
		p.mu.Lock()
		defer p.mu.Unlock()
		s.savingStreamed = false
		s.streamSaveAt = time.Time{}
		if s.streams > 0 {
			s.streamSaveAt = time.Now().Add(p.streamSaveInterval())
		}
		p.dropUser(s)
		return err
	})
}
