package brain

import (
	"context"
	"errors"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/sandbox"
)

// execute has the pool run the call of an Execute action.
func (d *driver) execute(ctx context.Context, a harness.Action, interrupted <-chan struct{}) harness.Outcome {
	want := a.Execute
	instance, result, err := d.sandboxes.Execute(ctx, hands.ExecuteRequest{
		Sandbox:   want.Sandbox,
		Instance:  want.Instance,
		Inherited: want.Inherited,
		Setup:     want.Chore,
		Reply:     want.Reply,
		Call: sandbox.Call{
			ID: a.ID, Name: want.Name, Input: want.Input,
			Session: d.lease.Session, Thread: a.Thread, Epoch: d.lease.Epoch, Interrupt: interrupted,
		},
	})
	if errors.Is(err, hands.ErrInterrupted) {
		err = harness.ErrInterrupted
	}
	o := harness.Outcome{Instance: harness.Instance(instance), Result: result, Err: err}
	if result != nil && !want.Chore {
		o.Unchanged = d.sandboxes.Unchanged(ctx, want.Sandbox, instance)
	}
	return o
}

// save has the pool take the checkpoint of a Save action.
func (d *driver) save(ctx context.Context, want *harness.Save) harness.Outcome {
	instance, taken, err := d.sandboxes.Save(ctx, hands.SaveRequest{Sandbox: want.Sandbox, Turn: want.Turn, Keep: want.Keep})
	return harness.Outcome{Instance: harness.Instance(instance), Checkpoint: harness.Checkpoint(taken), Err: err}
}

// endTurn tells the pool that a turn has ended, and which sandboxes the actions that follow still need.
func (d *driver) endTurn(next []harness.Action) {
	var toSave, toUse []string
	for _, a := range next {
		switch {
		case a.Save != nil:
			toSave = append(toSave, a.Save.Sandbox)
		case a.Execute != nil:
			toUse = append(toUse, a.Execute.Sandbox)
		}
	}
	d.sandboxes.EndTurn(toSave, toUse)
}
