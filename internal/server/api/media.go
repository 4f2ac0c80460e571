package api

import (
	"context"
	"io"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/attachment"
	"github.com/wakeful/wakeful/model"
)

// A fetcher is a [attachment.Preparer]'s way to files and URLs.
type fetcher = func(source model.Source, limit int64) ([]byte, error)

func (a *api) prepareSession(r *request, in *wire.CreateSession) error {
	return a.prepareInitial(r.Context(), r.workspace, in.EnvironmentID, in.Events())
}

func (a *api) prepareInitial(ctx context.Context, workspace, environmentID string, events []wire.Input) error {
	return prepare(ctx, "initial_events", events, a.fetcher(ctx, workspace, "", func() (string, error) { return environmentID, nil }))
}

func (a *api) prepareEvents(r *request, in *wire.SendEvents) error {
	fetch := a.fetcher(r.Context(), r.workspace, r.id(), func() (string, error) {
		s, err := r.view().Session(r.id())
		if err != nil {
			return "", orMissing(err, "session", r.id())
		}
		return s.EnvironmentID, nil
	})
	if r.caller().Role == wire.Worker {
		fetch = func(model.Source, int64) ([]byte, error) {
			return nil, forbidden("a worker's key may not have the server fetch a file or a URL; send the bytes as base64")
		}
	}
	return prepare(r.Context(), "events", in.Events, fetch)
}

func prepare(ctx context.Context, field string, events []wire.Input, fetch fetcher) error {
	p := attachment.Preparer{Fetch: fetch}
	return p.PrepareEvents(ctx, field, events)
}

// fetcher fetches from the workspace's files, and from where an environment allows.
// What it gets goes into the log, so that a prompt never changes with a file or a site.
func (a *api) fetcher(ctx context.Context, workspace, sessionID string, environmentID func() (string, error)) fetcher {
	view := a.Store.View(ctx, workspace)
	return func(source model.Source, limit int64) ([]byte, error) {
		if source.FileID != "" {
			_, content, err := fileOf(view, source.FileID)
			if err != nil {
				return nil, err
			}
			return io.ReadAll(io.LimitReader(view.Open(content), limit+1))
		}
		id, err := environmentID()
		if err != nil {
			return nil, err
		}
		env, err := get(view, store.Environments, id)
		if err != nil {
			return nil, err
		}
		caller := egress.Caller{Workspace: workspace, Session: sessionID, Purpose: egress.Fetch}
		data, err := a.Download(ctx, caller, env.Networking(), source.URL, limit+1)
		if err != nil {
			return nil, wire.Invalid("url", "could not be downloaded: %.500v", err)
		}
		return data, nil
	}
}
