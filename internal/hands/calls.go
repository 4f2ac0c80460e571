package hands

import (
	"context"
	"errors"
	"strconv"

	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// ErrInterrupted means that the caller gave up while it waited for a sandbox. No call was
// sent.
var ErrInterrupted = errors.New("the user interrupted while it was awaited")

// An Instance is one run of a sandbox.
type Instance struct {
	ID string

	// Files stays the same from one instance to the next, unless the workdir had to be
	// rebuilt from a checkpoint. It is empty for a hand that keeps no files.
	Files string
}

// An ExecuteRequest is a call, and where it is to run.
type ExecuteRequest struct {
	Sandbox  string // empty for the session's main sandbox
	Instance string // the only instance to which the call may be sent
	Call     sandbox.Call

	// Inherited says that an earlier brain may have sent the call.
	Inherited bool
	// Setup says that the model does not see the result, so no report on /mnt is added to it.
	Setup bool
	// Reply identifies the model's reply. Calls with the same Reply were written together,
	// without seeing each other's results.
	Reply string

	// Slot, unless it is zero, makes the call come from a caller of its own. A hand drops a
	// caller's last result at its next call, so calls that run together must not share one.
	// The report on /mnt is still the thread's.
	Slot int
	// Turn, unless it is nil, is closed once the results of the calls ahead of this one are in
	// the log. The report on /mnt waits for that, so that it is made as if the calls had run in order.
	Turn <-chan struct{}
}

// Provision starts a sandbox unless it is running, and returns its instance. An empty
// sandboxID means the session's main sandbox.
func (g *SessionSandboxes) Provision(ctx context.Context, sandboxID string) (Instance, error) {
	h := g.use(sandboxID)
	defer h.done()
	hand, err := h.link(ctx)
	if err != nil {
		return Instance{}, err
	}
	return instanceOf(hand), nil
}

// Execute runs a call, provided that the sandbox is the instance wanted. It returns the
// instance that answered. If that is a different instance, the call is not sent and there is
// no result.
//
// An error without an instance means that the sandbox could not be reached. An error with an
// instance means that the instance was lost, and the call may have run.
func (g *SessionSandboxes) Execute(ctx context.Context, want ExecuteRequest) (Instance, *sandbox.Result, error) {
	instance, ended, err := g.run(ctx, want)
	if ended == nil {
		return instance, nil, err
	}
	if want.Turn != nil {
		// The sandbox is not in use meanwhile, since a call ahead may need its capacity for another.
		select {
		case <-want.Turn:
		case <-ctx.Done():
			return instance, nil, ctx.Err()
		}
		h := g.use(want.Sandbox)
		defer h.done()
		ended.reportMounts(ctx)
	}
	return instance, &ended.result, nil
}

// An endedCall is a call that a hand has answered.
type endedCall struct {
	result    sandbox.Result
	hand      sandbox.Hand
	mountSync *mounts.MountSync // nil if there is nothing to sync
}

// reportMounts syncs /mnt after a call that has waited for its turn. If the link has gone
// meanwhile, the next call's link makes the report.
func (c *endedCall) reportMounts(ctx context.Context) {
	if c.mountSync != nil && c.hand.Alive() {
		c.result.Content = append(c.result.Content, c.mountSync.After(ctx)...)
	}
}

// run sends a call and waits for the hand's answer. It syncs /mnt afterwards unless the call has to wait for its turn.
func (g *SessionSandboxes) run(ctx context.Context, want ExecuteRequest) (Instance, *endedCall, error) {
	call := want.Call
	if want.Slot != 0 {
		call.Thread += "#" + strconv.Itoa(want.Slot)
	}
	h := g.use(want.Sandbox)
	defer h.done()
	hand, err := h.linkOrInterrupt(ctx, want.Inherited, call.Interrupt)
	if want.Inherited && isSandboxFault(ctx, err) {
		hand, err = h.link(ctx) // a call that may be running is worth a second try
		err = h.stopIfBroken(ctx, err)
	}
	if err != nil {
		return Instance{}, nil, err
	}
	instance := instanceOf(hand)
	if instance.ID != want.Instance {
		return instance, nil, nil
	}
	if err := h.commitOrigin(ctx, instance.Files); err != nil {
		return Instance{}, nil, h.stopIfBroken(ctx, err)
	}

	if err := h.configureNetwork(ctx, hand); err != nil {
		return Instance{}, nil, h.stopIfBroken(ctx, err)
	}

	mountSync, err := h.beginMountSync(ctx, hand, want)
	if err == nil {
		err = h.pool.Store.Confirm(ctx, h.lease)
	}
	if err != nil {
		return Instance{}, nil, h.stopIfBroken(ctx, err)
	}
	result, err := hand.Execute(ctx, call)
	if isSandboxFault(ctx, err) {
		// Perhaps only the link broke. The same instance can be asked again.
		hand.Close()
		again, failed := h.link(ctx)
		switch {
		case errors.Is(failed, store.ErrFenced):
			err = failed
		case failed != nil:
		case again.Instance() != instance.ID:
			return instance, nil, err
		default:
			if err = h.configureNetwork(ctx, again); err == nil {
				mountSync, err = h.beginMountSync(ctx, again, want)
			}
			if err == nil {
				err = h.pool.Store.Confirm(ctx, h.lease)
			}
			if err == nil {
				hand = again
				result, err = hand.Execute(ctx, call)
			}
		}
	}
	if err != nil {
		return instance, nil, h.stopIfBroken(ctx, err)
	}
	if mountSync != nil && want.Turn == nil {
		result.Content = append(result.Content, mountSync.After(ctx)...)
	}
	return instance, &endedCall{result: result, hand: hand, mountSync: mountSync}, nil
}

// stopIfBroken stops the sandbox if err is the sandbox's fault, and returns err. A call must
// not keep running after the model has been told that it is over.
func (h *handle) stopIfBroken(ctx context.Context, err error) error {
	h.pool.mu.Lock()
	live := h.pool.live[h.slot]
	h.pool.mu.Unlock()
	if !isSandboxFault(ctx, err) || !live {
		return err
	}
	return errors.Join(err, h.slot.locked.with(ctx, func() error { return h.pool.stop(ctx, h.slot) }))
}

// linkOrInterrupt is like link, but returns early at an interrupt, unless the call may
// already be running.
func (h *handle) linkOrInterrupt(ctx context.Context, inherited bool, interrupt <-chan struct{}) (sandbox.Hand, error) {
	h.pool.mu.Lock()
	if inherited && h.pool.live[h.slot] {
		interrupt = nil
	}
	h.pool.mu.Unlock()

	var hand sandbox.Hand
	linked := make(chan error, 1)
	h.use(h.slot.id) // the link may outlast this call
	h.linking.Go(func() {
		defer h.done()
		var err error
		hand, err = h.link(ctx)
		linked <- err
	})
	select {
	case err := <-linked:
		return hand, err
	case <-interrupt:
		return nil, ErrInterrupted
	}
}

// isSandboxFault reports whether an error was caused by the sandbox, and not by its caller.
func isSandboxFault(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, ErrInterrupted) &&
		!errors.Is(err, sandbox.ErrFenced) && !errors.Is(err, store.ErrFenced) && !errors.Is(err, store.ErrDetached)
}

func instanceOf(hand sandbox.Hand) Instance {
	instance := Instance{ID: hand.Instance()}
	if link := guestOf(hand); link != nil {
		instance.Files = link.Origin()
	}
	return instance
}
