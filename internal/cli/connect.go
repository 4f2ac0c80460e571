package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
)

// A connection is a client of the public API, and the server behind it if
// this process had to start one.
type connection struct {
	anthropic.Client
	url      string
	embedded *server
	takeOver bool // the server is embedded in another command
	close    func() error
}

// connect reaches the server named, or else the data directory's, or else
// starts one that lasts until close.
func connect(ctx context.Context, s *settings) (*connection, error) {
	// An owner that is stopping may have a large workspace to save or to remove.
	return reachWithin(s, 2*time.Minute, func() (*connection, error) {
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
		srv, err := openServer(ctx, s, true, log)
		if err != nil {
			return nil, err
		}
		if srv.Held() {
			fmt.Fprintln(os.Stderr, "This database is a copy. Its deployments, webhooks and unfinished turns wait for `wakeful resume`.")
		}
		return embed(ctx, srv), nil
	})
}

// reach is [connect] with the caller's way to start a server, which fails with
// [store.ErrLocked] if the data directory has one.
func reach(s *settings, start func() (*connection, error)) (*connection, error) {
	return reachWithin(s, 10*time.Second, start)
}

// reachWithin waits for so long for a data directory's owner that is starting or stopping.
func reachWithin(s *settings, wait time.Duration, start func() (*connection, error)) (*connection, error) {
	if s.url != "" {
		if s.apiKey == "" {
			return nil, errors.New("set WAKEFUL_API_KEY to the key of the server at " + s.url)
		}
		return join(s, datadir.Address{URL: s.url})
	}
	tell := sync.OnceFunc(func() { fmt.Fprintln(os.Stderr, "waiting for another process to finish with the data directory") })
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if c, err := start(); !errors.Is(err, store.ErrLocked) || time.Since(began) > wait {
			return c, err
		}
		if address, err := datadir.ReadAddress(s.data); err == nil {
			return join(s, address)
		}
		if time.Since(began) > 15*time.Second {
			tell()
		}
	}
}

// joinRunning reaches a server without starting one. It returns nil if none runs.
func joinRunning(s *settings) (*connection, error) {
	if s.url == "" && !store.Locked(s.data) {
		return nil, nil
	}
	return reach(s, func() (*connection, error) { return nil, store.ErrLocked })
}

// reconnect replaces a connection whose server has gone away. It takes over
// from another command's embedded server, but never from `wakeful serve`,
// which must find its directory free when it comes back.
func (c *connection) reconnect(ctx context.Context, s *settings) (*connection, error) {
	if c.takeOver {
		return connect(ctx, s)
	}
	if address, _ := datadir.ReadAddress(s.data); address.URL != "" && s.url == "" && c.embedded == nil {
		return join(s, address)
	}
	return c, nil
}

func dial(url, key string, opts ...option.RequestOption) *connection {
	opts = append([]option.RequestOption{option.WithoutEnvironmentDefaults(), option.WithBaseURL(url), option.WithAPIKey(key)}, opts...)
	opts = append(opts, option.WithHeader(wire.ClientHeader, clientID()))
	return &connection{Client: anthropic.NewClient(opts...), url: url, close: func() error { return nil }}
}

func join(s *settings, address datadir.Address) (_ *connection, err error) {
	if s.serverFlag != "" {
		return nil, fmt.Errorf("--%s would have no effect, because the command goes to the running server at %s; "+
			"give it to that server, or use another --data", s.serverFlag, address.URL)
	}
	key := s.apiKey
	if key == "" {
		if key, err = datadir.Key(s.data); err != nil {
			return nil, fmt.Errorf("the server at %s has no generated key; set WAKEFUL_API_KEY to its key", address.URL)
		}
	}
	var opts []option.RequestOption
	if address.Pin != nil {
		client, err := pinnedClient(address.Pin)
		if err != nil {
			return nil, err
		}
		opts = append(opts, option.WithHTTPClient(client))
	}
	c := dial(address.URL, key, opts...)
	c.takeOver = address.Embedded
	return c, nil
}

func embed(ctx context.Context, srv *server) *connection {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() { done <- srv.serve(ctx) }()

	c := dial(srv.url, srv.APIKey())
	c.embedded = srv
	c.close = func() error {
		stop()
		return <-done
	}
	return c
}

// statusOf returns the status of an API error, and 0 for any other.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*anthropic.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// explain reduces an API error to what the server said.
func explain(err error) error {
	if refusal, ok := errors.AsType[*anthropic.Error](err); ok {
		if message := gjson.Get(refusal.RawJSON(), "error.message").Str; message != "" {
			return errors.New(message)
		}
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return fmt.Errorf("no server answers: %w; check --url or WAKEFUL_URL, or start it with `wakeful serve`", failure)
	}
	return err
}
