package brain

import (
	"context"
	"errors"
	"slices"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/sandbox"
)

// provision has the pool start the sandbox of a Provision action.
func (d *driver) provision(ctx context.Context, want *harness.Provision) harness.Outcome {
	instance, err := d.sandboxes.Provision(ctx, want.Sandbox)
	return harness.Outcome{Instance: harness.Instance(instance), Err: err}
}

// execute has the pool run the call of an Execute action.
func (d *driver) execute(ctx context.Context, a harness.Action, interrupted, turn <-chan struct{}) harness.Outcome {
	want := a.Execute
	request := hands.ExecuteRequest{
		Sandbox:   want.Sandbox,
		Instance:  want.Instance,
		Inherited: want.Inherited,
		Setup:     want.Setup,
		Reply:     want.Reply,
		Slot:      want.Slot,
		Call: sandbox.Call{
			ID: a.ID, Name: want.Name, Input: want.Input,
			Session: d.lease.Session, Thread: a.Thread, Epoch: d.lease.Epoch, Interrupt: interrupted,
			Output: d.outputPreviewer(a),
		},
	}
	if a.Early {
		request.Turn = turn
	}
	if usesStdio(want) {
		request.Call = stdioCall(request.Call, want)
	}
	instance, result, err := d.sandboxes.Execute(ctx, request)
	if errors.Is(err, hands.ErrInterrupted) {
		err = harness.ErrInterrupted
	}
	o := harness.Outcome{Instance: harness.Instance(instance), Result: result, Err: err}
	if result != nil && usesStdio(want) {
		d.readStdio(ctx, want, &o)
	}
	if result != nil && !want.Setup && len(want.List) == 0 {
		o.Unchanged = d.sandboxes.Unchanged(ctx, want.Sandbox, instance)
	}
	return o
}

// save has the pool take the checkpoint of a Save action.
func (d *driver) save(ctx context.Context, want *harness.Save) harness.Outcome {
	instance, taken, err := d.sandboxes.Save(ctx, hands.SaveRequest{Sandbox: want.Sandbox, Turn: want.Turn, Keep: want.Keep})
	return harness.Outcome{Instance: harness.Instance(instance), Checkpoint: harness.Checkpoint(taken), Err: err}
}

// exchange talks to the session's agent program.
func (d *driver) exchange(ctx context.Context, want *harness.Exchange) (o harness.Outcome) {
	// Wait for storage quota, or a program could grow its log without limit. A kill does not
	// wait, since an interrupt must work on a full disk.
	if !slices.ContainsFunc(want.Sends, func(s program.Send) bool { return s.Kill }) {
		o.Err = d.Store.View(ctx, d.lease.Tenant).AwaitRoom()
	}
	if o.Err == nil {
		o.Batch, o.Err = d.sandboxes.Exchange(ctx, want.Instance, want.Exchange)
	}
	return o
}

// endTurn tells the pool that a turn has ended, and which sandboxes the actions that follow still need.
func (d *driver) endTurn(next []harness.Action) {
	var toSave, toUse []string
	for _, a := range next {
		if a.Save != nil {
			toSave = append(toSave, a.Save.Sandbox)
		}
		if id, ok := sandboxForCall(a); ok {
			toUse = append(toUse, id)
		}
	}
	d.sandboxes.EndTurn(toSave, toUse)
}

// sandboxForCall returns the sandbox that an action starts or runs a call on.
func sandboxForCall(a harness.Action) (id string, ok bool) {
	switch {
	case a.Provision != nil:
		return a.Provision.Sandbox, true
	case a.Execute != nil:
		return a.Execute.Sandbox, true
	}
	return "", false
}
