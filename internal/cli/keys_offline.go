package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"

	"github.com/wakeful/wakeful/internal/server/api"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
)

// serveKeys serves the key routes to this process from the database alone, so
// it needs no sandbox and no vault key, and leaves every session as it is.
func serveKeys(ctx context.Context, s *settings, aside io.Writer) (*connection, error) {
	log := slog.New(slog.NewTextHandler(aside, &slog.HandlerOptions{Level: slog.LevelError}))
	db, err := store.Config{Dir: s.data, Database: s.database, Log: log, Quota: int64(s.storageQuota.byteSize)}.Open(ctx)
	if err != nil {
		return nil, err
	}
	datadir.ClearAddress(s.data)
	key, err := actingKey(ctx, s, db)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	fmt.Fprintf(aside, "No server is running on %s, so this works on its database.\n", cell(s.data))

	server := &http.Server{Handler: api.Keys(db, log), ReadHeaderTimeout: keysTimeout}
	go func() { _ = server.Serve(listener) }() // a failure shows as that of the request
	c := dial("http://"+listener.Addr().String(), key)
	c.close = func() error { return errors.Join(server.Close(), db.Close()) }
	return c, nil
}

// actingKey returns WAKEFUL_API_KEY if the database knows it. Otherwise it
// settles the operator's key, as a server does when it starts.
func actingKey(ctx context.Context, s *settings, db *store.Store) (string, error) {
	if _, err := db.KeyOf(ctx, s.apiKey); !errors.Is(err, store.ErrNotFound) {
		return s.apiKey, err
	}
	key, err := datadir.FirstKey(s.data, s.apiKey)
	if err != nil {
		return "", err
	}
	return key, db.SetFirstKey(ctx, key)
}
