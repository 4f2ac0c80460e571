package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/bench/internal/turns"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/scripted"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local"
)

// replyTime is how long the model takes over each reply.
const replyTime = 100 * time.Millisecond

// A trial is a server with a crowd of sessions, each of which starts a new turn as soon as its
// last one ends.
type trial struct {
	wakeful.Config
	crowd, turns       int
	workspace, message string
}

// run returns the median time of a turn of one more session, in the default workspace.
func (t trial) run(ctx context.Context) (_ time.Duration, err error) {
	if t.DataDir, err = os.MkdirTemp("", "wakeful-fair-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(t.DataDir)
	standIn, err := scripted.New(scripted.Config{Delay: replyTime})
	if err != nil {
		return 0, err
	}
	t.Models = map[string]model.Provider{"scripted": standIn}
	t.Logger = slog.New(slog.DiscardHandler)
	t.Temporary = true
	t.Sandbox = func(ctx context.Context, dir string) (sandbox.Provider, error) {
		return local.New(ctx, local.Config{Dir: dir, Grace: time.Second}) // those of unfinished turns are left running
	}
	server, err := wakeful.Open(ctx, t.Config)
	if err != nil {
		return 0, err
	}
	defer server.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	ctx, stop := context.WithCancel(ctx)
	all, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		cause := all.Wait()
		if err != nil {
			err = errors.Join(err, cause)
		}
	}()
	all.Go(func() error { return server.Serve(ctx, listener) })

	own := turns.Dial(listener.Addr(), server.APIKey())
	key, err := own.Ask(ctx, "wakeful/v1/keys", map[string]any{"workspace": cmp.Or(t.workspace, "default")})
	if err != nil {
		return 0, err
	}
	others := turns.Dial(listener.Addr(), key.Get("secret").Str)
	begin := make(chan struct{})
	for range t.crowd {
		turn, err := others.Session(ctx, t.message)
		if err != nil {
			return 0, err
		}
		all.Go(func() (err error) {
			select {
			case <-begin:
			case <-ctx.Done():
			}
			for err == nil {
				err = turn()
			}
			return err
		})
	}
	turn, err := own.Session(ctx, t.message)
	close(begin)
	var times []time.Duration
	for err == nil && len(times) <= t.turns {
		began := time.Now()
		err = turn()
		times = append(times, time.Since(began))
	}
	if err != nil {
		return 0, err
	}
	return slices.Sorted(slices.Values(times[1:]))[t.turns/2], nil // the first may be ahead of the crowd
}
