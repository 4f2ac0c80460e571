package hands

import (
	"cmp"
	"context"
	"errors"

	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/sandbox"
)

var errNoPrograms = errors.New("this hand's provider only runs tool calls, so it cannot run an agent program")

// Exchange delivers sends to the session's agent program in the main sandbox, and waits for
// the program's next items. The batch has Gone set if the sandbox is no longer that instance.
//
// The end of ctx abandons the exchange, and leaves the program as it is. Any other error means
// that the sandbox is lost, or that the session has passed to another brain.
func (g *SessionSandboxes) Exchange(ctx context.Context, instance string, e program.Exchange) (program.Batch, error) {
	e.Session = g.lease.Session
	h := g.use("")
	defer h.done()
	batch, hand, err := h.exchange(ctx, instance, e)
	if errors.Is(err, errNoPrograms) {
		return program.Batch{}, err
	}
	if isSandboxFault(ctx, err) {
		// Perhaps only the link broke. The same instance can be asked again.
		if hand != nil {
			hand.Close()
		}
		batch, _, err = h.exchange(ctx, instance, e)
	}
	if ended := cmp.Or(ctx.Err(), g.ctx.Err()); err != nil && ended != nil {
		return program.Batch{}, ended
	}
	return batch, h.stopIfBroken(ctx, err)
}

// exchange makes one attempt. It also returns the hand that it used, if it got one.
func (h *handle) exchange(ctx context.Context, instance string, e program.Exchange) (program.Batch, sandbox.Hand, error) {
	// Exchanges are abandoned often, which must not cut a sandbox's start or restore short.
	hand, err := h.linkOrInterrupt(h.ctx, false, ctx.Done())
	if err != nil {
		return program.Batch{}, nil, err
	}
	if hand.Instance() != instance {
		return program.Batch{Gone: true}, hand, nil
	}
	link := guestOf(hand)
	if link == nil {
		return program.Batch{}, hand, errNoPrograms
	}
	if err := h.pool.Store.Confirm(ctx, h.lease); err != nil {
		return program.Batch{}, nil, err
	}
	batch, err := link.Exchange(ctx, e)
	return batch, hand, err
}
