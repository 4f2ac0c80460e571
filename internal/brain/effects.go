package brain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/model"
)

// perform carries out an action that was decided with the log at position after.
func (d *driver) perform(ctx context.Context, a harness.Action, after int64, interrupted, turn <-chan struct{}) (o harness.Outcome) {
	if a.Save != nil {
		sleep(ctx, time.Until(a.Save.NotBefore))
	}
	o.Err = cmp.Or(d.Store.Confirm(ctx, d.lease), ctx.Err())
	if o.Err != nil {
		return o
	}
	ctx, end := d.Observer.Action(ctx, d.lease.Session, a)
	defer end(&o)
	defer recoverInto(&o.Err)

	switch {
	case a.Generate != nil:
		return d.generate(ctx, a.Generate, a.Thread, after)
	case a.Provision != nil:
		o = d.provision(ctx, a.Provision)
	case a.Execute != nil:
		o = d.execute(ctx, a, interrupted, turn)
	case a.Invoke != nil:
		o.Result, o.Err = d.ExternalTools.Invoke(ctx, d.lease, a.Invoke)
	case a.Discover != nil:
		o = d.ExternalTools.Discover(ctx, d.lease, *a.Discover)
	case a.Save != nil:
		o = d.save(ctx, a.Save)
	case a.Exchange != nil:
		o = d.exchange(ctx, a.Exchange)
	case a.Evaluate != nil:
		o.Progress, o.Err = d.evaluate(ctx, *a.Evaluate)
	case a.Wait != nil:
		sleep(ctx, time.Until(a.Wait.Until))
	}
	o.Err = withoutOutageDetails(o.Err)
	return o
}

// withoutOutageDetails makes an error fit for clients. An outage's details name hosts and paths.
func withoutOutageDetails(err error) error {
	if outage, ok := errors.AsType[*store.Outage](err); ok {
		return errors.New(outage.Cause)
	}
	return err
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// evaluate takes a script's next steps. One that calls tools needs storage quota, since it can
// log thousands of results between two model requests. A workflow's agents each check for themselves.
func (d *driver) evaluate(ctx context.Context, e script.Evaluation) (script.Progress, error) {
	if e.Kind == script.Tools {
		if err := d.Store.View(ctx, d.lease.Tenant).AwaitRoom(); err != nil {
			return script.Progress{}, err
		}
	}
	return d.scripts.Evaluate(ctx, e)
}

func (d *driver) generate(ctx context.Context, g *harness.Generate, thread string, after int64) harness.Outcome {
	// Wait for storage quota, or a turn could grow its log without limit.
	if err := d.Store.View(ctx, d.lease.Tenant).AwaitRoom(); err != nil {
		if ctx.Err() == nil {
			err = &model.Error{Kind: model.Billing, Message: err.Error()}
		}
		return harness.Outcome{Err: err}
	}
	p := previewer{ids: map[int]string{}, blocks: map[int]*textBlock{}, send: func(preview wire.Preview) {
		preview.Thread = thread
		preview.After = after
		d.Store.Preview(d.lease.Session, preview)
	}}
	asked := time.Now()
	reply, err := d.Model.Generate(ctx, g.Request, func(delta model.Delta) {
		if !asked.IsZero() {
			d.Observer.FirstToken(asked)
			asked = time.Time{}
		}
		if delta.Type == model.ToolUse && slices.Contains(g.Warm, delta.Name) {
			d.sandboxes.Warm()
		}
		if !g.Quiet {
			p.add(delta)
		}
	})
	if err == nil && reply == nil {
		err = errors.New("the model provider returned neither a reply nor an error")
	}
	return harness.Outcome{Reply: reply, Previews: p.ids, Err: err}
}
