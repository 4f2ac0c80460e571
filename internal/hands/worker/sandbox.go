package worker

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// A sessionSandbox is one session's sandbox during one work item. It starts with the first
// call.
type sessionSandbox struct {
	*worker
	id     string // the session's
	server remote

	mu           sync.Mutex
	session      *wire.Session
	hand         sandbox.Hand
	syncer       *mounts.Syncer
	lastInstance map[string]string // by thread: the instance of its last result
	proxy        sync.WaitGroup
}

// link returns the hand, which it starts or joins if the last link is down.
func (b *sessionSandbox) link(ctx context.Context) (sandbox.Hand, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hand != nil && b.hand.Alive() {
		return b.hand, nil
	}
	if err := os.WriteFile(filepath.Join(b.Dir, b.id), nil, 0o600); err != nil {
		return nil, err
	}
	s := new(wire.Session)
	if err := b.server.requestWithRetry(ctx, http.MethodGet, "v1/sessions/"+b.id, nil, s); err != nil {
		return nil, err
	}
	spec := sandbox.Spec{ID: b.id}
	for _, f := range b.server.folders(s) {
		spec.Mounts = append(spec.Mounts, f.Mount)
	}
	h, err := b.Provider.Provision(ctx, spec)
	if err != nil {
		return nil, err
	}
	if link, ok := sandbox.As[*guest.Link](h); ok {
		link.SetNetwork(guest.Network{Roots: b.Roots + string(b.authority.Certificate())})
		b.proxy.Go(func() {
			b.Gateway.Serve(link.Outbound(), egress.Client{
				Caller: egress.Caller{Session: b.id, Purpose: egress.Sandbox}, Authority: b.authority,
				Grant: func(context.Context) (*egress.Grant, error) { return &egress.Grant{Policy: b.Policy}, nil },
			})
		})
	}
	b.session = s
	b.hand = h
	b.syncer = mounts.New(h)
	return h, nil
}

// execute runs a call, and syncs the session's /mnt folders before and after it.
func (b *sessionSandbox) execute(ctx context.Context, h sandbox.Hand, c *call) (sandbox.Result, error) {
	b.mu.Lock()
	syncer := b.syncer
	folders := b.server.folders(b.session)
	b.mu.Unlock()
	if syncer == nil {
		return h.Execute(ctx, c.Call)
	}
	mountSync, err := syncer.Before(ctx, folders, c.Call, c.reply)
	if err != nil {
		return sandbox.Result{}, fmt.Errorf("filling /mnt: %w", err)
	}
	result, err := h.Execute(ctx, c.Call)
	if err == nil {
		result.Content = append(result.Content, mountSync.After(ctx)...)
	}
	return result, err
}

// run returns a call's result, or an error result that says what happened to the call. used
// says that the session has run calls before, in which case the model is told if this
// sandbox is a new instance.
func (b *sessionSandbox) run(ctx context.Context, c *call, used bool) sandbox.Result {
	failure := func(text string) sandbox.Result {
		return sandbox.Result{Content: []model.Block{modeltext.Aside(text)}, IsError: true}
	}
	h, err := b.link(ctx)
	if err != nil {
		return failure("this call did not run: the worker's sandbox could not be started: " + err.Error())
	}
	c.Session = b.id
	result, err := b.execute(ctx, h, c)
	if err != nil && ctx.Err() == nil {
		// Perhaps only the link broke. The same instance can be asked again.
		h.Close()
		again, failed := b.link(ctx)
		if failed == nil && again.Instance() == h.Instance() {
			result, err = b.execute(ctx, again, c)
		}
	}
	if err != nil {
		return failure("the worker's sandbox was lost (" + err.Error() + "). " + modeltext.OutcomeUnknown)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lastInstance == nil {
		b.lastInstance = map[string]string{}
	}
	if last, known := b.lastInstance[c.Thread]; last != h.Instance() && (known || used && c.Thread == "") {
		result.Content = append(result.Content, modeltext.Aside("the worker's sandbox was restarted before this call, so the shell's directory and variables "+
			"and all background processes are gone. Its files are kept, unless this is another worker."))
	}
	b.lastInstance[c.Thread] = h.Instance()
	return result
}

// end stops the sandbox, and removes its files if its session has no more use for them.
func (b *sessionSandbox) end(ctx context.Context, destroy bool) error {
	if b.hand != nil {
		b.hand.Close()
	}
	defer b.proxy.Wait()
	if !destroy {
		return b.Provider.Stop(ctx, b.id)
	}
	if err := b.Provider.Destroy(ctx, b.id); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(b.Dir, b.id))
}
