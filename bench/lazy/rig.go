package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"slices"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
	adapter "github.com/wakeful/wakeful/model/anthropic"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local"
)

// A rig is a real server with a stand-in for its model, and a client of each.
type rig struct {
	model, server          anthropic.Client
	sandboxes              *sandboxes
	agentID, environmentID string

	undo []func() error
}

// open starts the rig. The caller must close it, even after an error.
func (r *rig) open(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "wakeful-bench-")
	if err != nil {
		return err
	}
	r.onClose(func() error { return os.RemoveAll(dir) })

	const modelKey = "stand-in"
	standIn := httptest.NewServer(standin.New(standin.Config{Key: modelKey, Respond: respond, Forget: true}))
	r.onClose(func() error { standIn.Close(); return nil })
	r.model = newClient(standIn.URL, modelKey)

	server, err := wakeful.Open(ctx, wakeful.Config{
		DataDir: dir,
		Logger:  slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Models:  map[string]model.Provider{"": adapter.New(adapter.Config{APIKey: modelKey, BaseURL: standIn.URL})},
		Sandbox: func(ctx context.Context, sandboxDir string) (sandbox.Provider, error) {
			provider, err := local.New(ctx, local.Config{Dir: sandboxDir, Hide: []string{dir}})
			if err != nil {
				return nil, err
			}
			r.sandboxes = &sandboxes{Provider: provider, live: map[string]chan struct{}{}}
			r.onClose(r.sandboxes.destroyAll)
			return r.sandboxes, nil
		},
	})
	if err != nil {
		return err
	}
	r.onClose(server.Close)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- server.Serve(serving, listener) }()
	r.onClose(func() error { stop(); return <-served })
	r.server = newClient("http://"+listener.Addr().String(), server.APIKey())

	return r.createAgent(ctx)
}

func (r *rig) createAgent(ctx context.Context) error {
	agent, err := r.server.Beta.Agents.New(ctx, anthropic.BetaAgentNewParams{
		Name:  "bench",
		Model: anthropic.BetaManagedAgentsModelConfigParams{ID: modelID},
		Tools: []anthropic.BetaAgentNewParamsToolUnion{{OfAgentToolset20260401: &anthropic.BetaManagedAgentsAgentToolset20260401Params{}}},
	})
	if err != nil {
		return err
	}
	environment, err := r.server.Beta.Environments.New(ctx, anthropic.BetaEnvironmentNewParams{Name: "bench"})
	if err != nil {
		return err
	}
	r.agentID = agent.ID
	r.environmentID = environment.ID
	return nil
}

func (r *rig) onClose(fn func() error) { r.undo = append(r.undo, fn) }

func (r *rig) close() (err error) {
	for _, fn := range slices.Backward(r.undo) {
		err = errors.Join(err, fn())
	}
	return err
}

// newClient returns a client that does not retry, which would pass a failure
// off as a slow sample.
func newClient(url, key string) anthropic.Client {
	return anthropic.NewClient(option.WithoutEnvironmentDefaults(),
		option.WithBaseURL(url), option.WithAPIKey(key), option.WithMaxRetries(0))
}
