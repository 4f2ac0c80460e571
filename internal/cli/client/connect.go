package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/cli/launch"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
)

// A Connection is a client of the public API, and the server behind it if
// this process had to start one.
type Connection struct {
	apiclient.Client
	URL      string
	Embedded *launch.Server
	TakeOver bool // the server is embedded in another command
	Close    func() error
}

// Connect connects to the server that --url names, or else to the one that owns the data
// directory. If there is none, it starts a temporary server that runs until the connection is
// closed.
func Connect(ctx context.Context, s *settings.Settings) (*Connection, error) {
	// A server that is stopping may have a large workdir to save or to remove.
	return connectWithin(s, 2*time.Minute, func() (*Connection, error) {
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
		srv, err := launch.Open(ctx, s, true, log)
		if err != nil {
			return nil, err
		}
		if srv.Held() {
			fmt.Fprintln(os.Stderr, "This database is a copy. Its deployments, webhooks and unfinished turns wait for `wakeful resume`.")
		}
		return Embed(ctx, srv), nil
	})
}

// ConnectOrStart is like [Connect], but calls start to start a server. start must fail with
// [store.ErrLocked] if another server owns the data directory.
func ConnectOrStart(s *settings.Settings, start func() (*Connection, error)) (*Connection, error) {
	return connectWithin(s, 10*time.Second, start)
}

// connectWithin waits up to wait for a server that is starting or stopping in the data directory.
func connectWithin(s *settings.Settings, wait time.Duration, start func() (*Connection, error)) (*Connection, error) {
	if s.URL != "" {
		if s.APIKey == "" {
			return nil, errors.New("set WAKEFUL_API_KEY to the key of the server at " + s.URL)
		}
		return join(s, datadir.Address{URL: s.URL})
	}
	tell := sync.OnceFunc(func() { fmt.Fprintln(os.Stderr, "waiting for another process to finish with the data directory") })
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if c, err := start(); !errors.Is(err, store.ErrLocked) || time.Since(began) > wait {
			return c, err
		}
		if address, err := datadir.ReadAddress(s.DataDir); err == nil {
			return join(s, address)
		}
		if time.Since(began) > 15*time.Second {
			tell()
		}
	}
}

// JoinRunning reaches a server without starting one. It returns nil if none runs.
func JoinRunning(s *settings.Settings) (*Connection, error) {
	if s.URL == "" && !store.Locked(s.DataDir) {
		return nil, nil
	}
	return ConnectOrStart(s, func() (*Connection, error) { return nil, store.ErrLocked })
}

// reconnect replaces a connection whose server has gone away. It takes over
// from another command's embedded server, but never from `wakeful serve`,
// which must find its directory free when it comes back.
func (c *Connection) reconnect(ctx context.Context, s *settings.Settings) (*Connection, error) {
	if c.TakeOver {
		return Connect(ctx, s)
	}
	if address, _ := datadir.ReadAddress(s.DataDir); address.URL != "" && s.URL == "" && c.Embedded == nil {
		return join(s, address)
	}
	return c, nil
}

// Dial returns a connection to a server that is already running.
func Dial(url, key string, opts ...apiclient.Option) *Connection {
	opts = append([]apiclient.Option{apiclient.Header("X-Api-Key", key), apiclient.Header(wire.ClientHeader, ClientID())}, opts...)
	return &Connection{Client: apiclient.New(url, opts...), URL: url, Close: func() error { return nil }}
}

func join(s *settings.Settings, address datadir.Address) (_ *Connection, err error) {
	if s.ServerFlag != "" {
		return nil, fmt.Errorf("--%s would have no effect, because the command goes to the running server at %s; "+
			"give it to that server, or use another --data", s.ServerFlag, address.URL)
	}
	key := s.APIKey
	if key == "" {
		if key, err = datadir.Key(s.DataDir); err != nil {
			return nil, fmt.Errorf("the server at %s has no generated key; set WAKEFUL_API_KEY to its key", address.URL)
		}
	}
	var opts []apiclient.Option
	if address.Pin != nil {
		client, err := launch.PinnedClient(address.Pin)
		if err != nil {
			return nil, err
		}
		opts = append(opts, apiclient.HTTPClient(client))
	}
	c := Dial(address.URL, key, opts...)
	c.TakeOver = address.Embedded
	return c, nil
}

// Embed runs a server in this process until the connection is closed.
func Embed(ctx context.Context, srv *launch.Server) *Connection {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() { done <- srv.Run(ctx) }()

	c := Dial(srv.URL, srv.APIKey())
	c.Embedded = srv
	c.Close = func() error {
		stop()
		return <-done
	}
	return c
}

// StatusOf returns the status of an API error, and 0 for any other.
func StatusOf(err error) int {
	return apiclient.Status(err)
}

// Explain reduces an API error to the server's message.
func Explain(err error) error {
	if refusal, ok := errors.AsType[*apiclient.Error](err); ok && refusal.Message != "" {
		return errors.New(refusal.Message)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return fmt.Errorf("no server answers: %w; check --url or WAKEFUL_URL, or start it with `wakeful serve`", failure)
	}
	return err
}
