package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/server/api"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
)

// serveKeys serves the key routes to this process from the database alone, so
// it needs no sandbox and no vault key, and leaves every session as it is.
func serveKeys(ctx context.Context, s *settings.Settings, stderr io.Writer) (*client.Connection, error) {
	log := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	db, err := store.Config{Dir: s.DataDir, Database: s.Database, Log: log, Quota: int64(s.StorageQuota.ByteSize)}.Open(ctx)
	if err != nil {
		return nil, err
	}
	datadir.ClearAddress(s.DataDir)
	key, err := actingKey(ctx, s, db)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	fmt.Fprintf(stderr, "No server is running on %s, so this works on its database.\n", terminal.Cell(s.DataDir))

	server := &http.Server{Handler: api.Keys(db, log), ReadHeaderTimeout: keysTimeout}
	go func() { _ = server.Serve(listener) }() // a failure shows as that of the request
	c := client.Dial("http://"+listener.Addr().String(), key)
	c.Close = func() error { return errors.Join(server.Close(), db.Close()) }
	return c, nil
}

// actingKey returns WAKEFUL_API_KEY if the database knows it. Otherwise it loads or creates
// the operator's key, as a server does when it starts.
func actingKey(ctx context.Context, s *settings.Settings, db *store.Store) (string, error) {
	if _, err := db.KeyOf(ctx, s.APIKey); !errors.Is(err, store.ErrNotFound) {
		return s.APIKey, err
	}
	key, err := datadir.FirstKey(s.DataDir, s.APIKey)
	if err != nil {
		return "", err
	}
	return key, db.SetFirstKey(ctx, key)
}
