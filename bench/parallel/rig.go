package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/bench/internal/turns"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
)

const modelKey = "stand-in"

// A rig is a real server, a stand-in model and a slow site, all on loopback.
type rig struct {
	delay  time.Duration
	site   *httptest.Server
	served atomic.Int64
	client turns.Client
	undo   []func() error
}

// open must be followed by close, even after an error.
func (r *rig) open(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "wakeful-bench-")
	if err != nil {
		return err
	}
	r.undo = append(r.undo, func() error { return os.RemoveAll(dir) })
	r.site = r.start(http.HandlerFunc(r.servePage))
	service := r.start(standin.New(standin.Config{Key: modelKey, Respond: r.respond, Forget: true}))
	server, err := wakeful.Open(ctx, wakeful.Config{
		DataDir:   dir,
		Models:    map[string]model.Provider{"": anthropic.New(anthropic.Config{APIKey: modelKey, BaseURL: service.URL})},
		Network:   wakeful.Network{AllowPrivate: []wakeful.Destination{{Host: r.site.Listener.Addr().String()}}},
		Logger:    slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Temporary: true,

		Aliases: map[string]string{"scripted": "claude-sonnet-5-6"}, // the model of package turns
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
	return nil
}

func (r *rig) start(handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	r.undo = append(r.undo, func() error {
		server.Close()
		return nil
	})
	return server
}

func (r *rig) close() (err error) {
	for _, fn := range slices.Backward(r.undo) {
		err = errors.Join(err, fn())
	}
	return err
}

func (r *rig) servePage(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(r.delay)
	r.served.Add(1)
	fmt.Fprintln(w, "A slow page.")
}

// respond makes the fetches of the shape that the user's message names.
func (r *rig) respond(req *standin.Request) standin.Reply {
	var calls []standin.Block
	for _, s := range shapes {
		isNamed := func(b standin.Block) bool { return b.Text == s.name }
		if slices.ContainsFunc(req.Messages[0].Blocks, isNamed) && req.Step() < s.replies {
			for i := range s.perReply {
				calls = append(calls, standin.Call("web_fetch", fmt.Sprintf(`{"url":"%s/%d/%d"}`, r.site.URL, req.Step(), i)))
			}
		}
	}
	if calls == nil {
		return standin.Answer(standin.Say("Done."))
	}
	return standin.Answer(calls...)
}

// timeTurn returns how long a new session's turn takes. It fails unless every page was
// served, since a refused fetch would be quick.
func (r *rig) timeTurn(ctx context.Context, s shape) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute+fetches*r.delay)
	defer cancel()
	turn, err := r.client.Session(ctx, s.name)
	if err != nil {
		return 0, err
	}
	r.served.Store(0)
	began := time.Now()
	if err := turn(); err != nil {
		return 0, err
	}
	took := time.Since(began)
	if got, want := r.served.Load(), int64(s.replies*s.perReply); got != want {
		return 0, fmt.Errorf("the turn %q fetched %d pages, and not %d", s.name, got, want)
	}
	return took, nil
}
