package input

import (
	"context"
	"io"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/service/environments"
	"github.com/wakeful/wakeful/internal/service/files"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/attachment"
	"github.com/wakeful/wakeful/model"
)

// A Download returns at most limit bytes from a URL, under an environment's rules.
type Download func(ctx context.Context, c egress.Caller, n wire.Networking, url string, limit int64) ([]byte, error)

// A Fetcher replaces the files and URLs that events name with their bytes, and checks
// those. The bytes go into the log, so that a prompt never changes with a file or a site.
// Fetching is slow, so it comes before the transaction that logs the events.
type Fetcher struct {
	Store    *store.Store
	Download Download
}

// ForNewSession prepares the initial events of a session in an environment.
func (f *Fetcher) ForNewSession(ctx context.Context, tenant, environmentID string, events []wire.Input) error {
	preparer := attachment.Preparer{Fetch: func(source model.Source, limit int64) ([]byte, error) {
		return f.fetch(ctx, egress.Caller{Tenant: tenant}, environmentID, source, limit)
	}}
	return preparer.PrepareEvents(ctx, "initial_events", events)
}

// ForSession prepares events for a session that exists.
func (f *Fetcher) ForSession(ctx context.Context, tenant, sessionID string, events []wire.Input) error {
	preparer := attachment.Preparer{Fetch: func(source model.Source, limit int64) ([]byte, error) {
		s, err := f.Store.View(ctx, tenant).Session(sessionID)
		if err != nil {
			return nil, refusal.OrMissing(err, "session", sessionID)
		}
		return f.fetch(ctx, egress.Caller{Tenant: tenant, Session: sessionID}, s.EnvironmentID, source, limit)
	}}
	return preparer.PrepareEvents(ctx, "events", events)
}

// FromWorker prepares a worker's events, for which the server fetches nothing.
func FromWorker(ctx context.Context, events []wire.Input) error {
	preparer := attachment.Preparer{Fetch: func(model.Source, int64) ([]byte, error) {
		return nil, refusal.Forbidden("a worker's key may not have the server fetch a file or a URL; send the bytes as base64")
	}}
	return preparer.PrepareEvents(ctx, "events", events)
}

// fetch reads one of the tenant's files, or a URL that the environment allows. It reads
// one byte past the limit, so that the caller can tell that there are too many.
func (f *Fetcher) fetch(ctx context.Context, caller egress.Caller, environmentID string, source model.Source, limit int64) ([]byte, error) {
	view := f.Store.View(ctx, caller.Tenant)
	if source.FileID != "" {
		_, content, err := files.Get(view, source.FileID)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(io.LimitReader(view.Open(content), limit+1))
	}
	env, err := environments.Kind.Get(view, environmentID)
	if err != nil {
		return nil, err
	}
	caller.Purpose = egress.Fetch
	data, err := f.Download(ctx, caller, env.Networking(), source.URL, limit+1)
	if err != nil {
		return nil, wire.Invalid("url", "could not be downloaded: %.500v", err)
	}
	return data, nil
}
