package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/bench/internal/turns"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
)

const (
	modelID     = "claude-sonnet-5-6"
	harnessName = "bench"
)

type object = map[string]any

// A rig is a real server with two sessions that differ only in their harnesses.
type rig struct {
	builtIn, remote *turn
	client          turns.Client

	fail context.CancelCauseFunc
	undo []func() error
}

// open returns once both sessions wait for their first reply. The caller must close the rig, even after an error.
func (r *rig) open(ctx context.Context, database string) error {
	dir, err := os.MkdirTemp("", "wakeful-bench-")
	if err != nil {
		return err
	}
	r.undo = append(r.undo, func() error { return os.RemoveAll(dir) })
	r.builtIn = newTurn("built-in/" + modelID)
	r.remote = newTurn("remote/" + modelID)
	server, err := wakeful.Open(ctx, wakeful.Config{
		DataDir:  dir,
		Database: database,
		Models:   map[string]model.Provider{"built-in": r.provider(r.builtIn), "remote": r.provider(r.remote)},
		Logger:   slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),

		Temporary: true, // so that its sandboxes end with it
	})
	if err != nil {
		return err
	}
	r.undo = append(r.undo, server.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- server.Serve(serving, listener) }()
	r.undo = append(r.undo, func() error {
		stop()
		return <-served
	})
	r.client = turns.Dial(listener.Addr(), server.APIKey())

	key, err := r.client.Ask(ctx, "wakeful/v1/keys", object{"harness": harnessName})
	if err != nil {
		return err
	}
	h := &harness{url: "http://" + listener.Addr().String(), key: key.Get("secret").Str}
	go func() { r.fail(h.run(ctx)) }()
	return errors.Join(r.begin(ctx, r.builtIn, object{}), r.begin(ctx, r.remote, object{"wakeful.harness": "remote/" + harnessName}))
}

func (r *rig) provider(t *turn) model.Provider {
	service := httptest.NewServer(t)
	r.undo = append(r.undo, func() error {
		service.Close()
		return nil
	})
	return anthropic.New(anthropic.Config{APIKey: "stand-in", BaseURL: service.URL})
}

func (r *rig) begin(ctx context.Context, t *turn, metadata object) error {
	agent, err := r.client.Ask(ctx, "v1/agents", object{"name": "bench", "model": t.model, "metadata": metadata, "tools": []object{{"type": "agent_toolset_20260401"}}})
	if err != nil {
		return err
	}
	environment, err := r.client.Ask(ctx, "v1/environments", object{"name": "bench"})
	if err != nil {
		return err
	}
	created, err := r.client.Ask(ctx, "v1/sessions", object{
		"agent":          agent.Get("id").Str,
		"environment_id": environment.Get("id").Str,
		"initial_events": []object{{"type": "user.message", "content": []object{{"type": "text", "text": "Keep going."}}}},
	})
	if err != nil {
		return err
	}
	t.session = created.Get("id").Str
	return t.awaitRequest(ctx)
}

// checkResults fails unless the last commands really ran, since a failing one would be quick.
func (r *rig) checkResults(ctx context.Context) error {
	for _, t := range []*turn{r.builtIn, r.remote} {
		var page []byte
		if err := r.client.Get(ctx, "wakeful/v1/sessions/"+t.session+"/events?types=agent.tool_result&last=1", nil, &page); err != nil {
			return err
		}
		if gjson.GetBytes(page, "data.0.content.0.text").Str != output {
			return fmt.Errorf("the last command of %s did not run: %s", t.session, page)
		}
	}
	return nil
}

func (r *rig) close() (err error) {
	for _, fn := range slices.Backward(r.undo) {
		err = errors.Join(err, fn())
	}
	return err
}
