// Package worker serves a self-hosted environment from inside another network. It
// only dials out, by the same protocol as the SDKs' workers, and gives each session
// an isolated sandbox.
//
// A call runs at most once: a worker stops its sandbox before its lease can have
// run out, and the server closes a lost worker's calls before another gets the session.
package worker

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// Config holds a worker's parts and limits.
type Config struct {
	Client        apiclient.Client // with no credential
	EnvironmentID string
	Key           string // the environment's
	ID            string // by which the server sends sessions back to their files

	// Provider's sandboxes must end by themselves within half a Lease of losing their link.
	Provider sandbox.Provider
	Dir      string // lists the sessions that have files here

	Gateway *egress.Gateway
	Policy  egress.Policy
	Roots   string // PEM, for sandboxes to trust beside the system's

	MaxSessions int           // at once
	Lease       time.Duration // how long the server waits for a heartbeat, and a session for this worker
	Idle        time.Duration // how long a session is kept after its turn
	Log         *slog.Logger
}

type worker struct {
	Config
	authority *egress.Authority

	places chan struct{} // holds a value for each item that is being served
	evict  chan struct{} // makes one idle session give its place up

	mu      sync.Mutex
	serving map[string]chan struct{} // by session; closed once its sandbox has stopped
}

// sweepEvery is how often the files of sessions that have ended are looked for.
const sweepEvery = time.Hour

// Run serves sessions until ctx ends or the server refuses the key.
func Run(ctx context.Context, cfg Config) (err error) {
	w := &worker{Config: cfg, serving: map[string]chan struct{}{}, places: make(chan struct{}, cfg.MaxSessions), evict: make(chan struct{})}
	if err := os.MkdirAll(w.Dir, 0o700); err != nil {
		return err
	}
	text, err := egress.NewAuthority() // no sandbox outlives the worker that it trusts
	if err == nil {
		w.authority, err = egress.ParseAuthority(text)
	}
	if err != nil {
		return err
	}
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for swept := (time.Time{}); ctx.Err() == nil; {
		work, err := w.claim(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		}
		if err == nil && time.Since(swept) > sweepEvery {
			swept = time.Now()
			sessions.Go(func() { w.sweep(ctx) })
		}
		if work != nil {
			sessions.Go(func() {
				w.handle(ctx, work)
				<-w.places
			})
		}
	}
	return nil
}

// claim waits a moment for an item. It takes a place for that, and acknowledges it.
func (w *worker) claim(ctx context.Context) (work *wire.Work, err error) {
	queue := w.as(w.Key)
	full := len(w.places) == cap(w.places) // only this goroutine takes places
	if full {
		queue.options = append(queue.options, apiclient.Header(wire.FullHeader, "true"))
	}
	if err := queue.insist(ctx, http.MethodGet, w.workPath("poll?block_ms=999"), nil, &work); err != nil || work == nil {
		return nil, err
	}
	if !w.takePlace() {
		return nil, nil // it is offered again in a while
	}
	err = queue.insist(ctx, http.MethodPost, w.workPath(url.PathEscape(work.ID)+"/ack"), nil, nil)
	if err == nil {
		return work, nil
	}
	<-w.places
	if status(err) == http.StatusNotFound {
		return nil, nil // its session has been deleted
	}
	return nil, err
}

// takePlace takes a free place or else an idle session's, and reports whether there was either.
func (w *worker) takePlace() bool {
	if len(w.places) == cap(w.places) {
		select {
		case w.evict <- struct{}{}:
		default:
			return false
		}
	}
	w.places <- struct{}{}
	return true
}

func (w *worker) workPath(rest string) string {
	return "v1/environments/" + url.PathEscape(w.EnvironmentID) + "/work/" + rest
}

// handle serves an item for as long as its lease lasts and its session has a use for it.
func (w *worker) handle(ctx context.Context, work *wire.Work) {
	secret, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(*cmp.Or(work.Secret, new("")), "="))
	server, log := w.as(cmp.Or(wire.As[wire.WorkSecret](secret).Token, w.Key)), w.Log.With("session", work.Data.ID, "work", work.ID)
	l := &lease{server: server, path: w.workPath(url.PathEscape(work.ID)), term: w.Lease}
	log.Info("took up a session")
	err := l.during(ctx, func(ctx context.Context) error {
		return w.withSandbox(ctx, work.Data.ID, func(b *box) error {
			b.server = server
			err := w.serve(ctx, server, b)
			// A token goes with its session, which a heartbeat may be the first to find.
			limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), w.Lease/8)
			defer cancel()
			if status(err) == http.StatusUnauthorized && w.ended(limited, b.id) {
				return errEnded
			}
			return err
		})
	})
	log.Info("left a session", "why", err)
}

// withSandbox has a session's sandbox to itself while fn runs, and then stops it.
func (w *worker) withSandbox(ctx context.Context, sessionID string, fn func(*box) error) error {
	if err := guest.CheckID(sessionID); err != nil {
		return err
	}
	done := make(chan struct{})
	defer close(done)
	w.mu.Lock()
	earlier := w.serving[sessionID]
	w.serving[sessionID] = done
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.serving[sessionID] == done {
			delete(w.serving, sessionID)
		}
	}()
	if earlier != nil {
		<-earlier // its lease has gone, or the server would not have offered another
	}
	b := &box{worker: w, id: sessionID}
	// What a worker that was killed here has left running, the server has given up.
	if err := w.Provider.Stop(ctx, sessionID); err != nil {
		return err
	}
	err := fn(b)
	if failure := b.end(context.WithoutCancel(ctx), errors.Is(err, errEnded)); failure != nil {
		w.Log.Error("a sandbox could not be ended", "session", sessionID, "error", failure)
	}
	return err
}

// sweep removes the files of the sessions that ended while no worker here had them.
func (w *worker) sweep(ctx context.Context) {
	known, _ := os.ReadDir(w.Dir)
	for _, entry := range known {
		if w.ended(ctx, entry.Name()) {
			_ = w.withSandbox(ctx, entry.Name(), func(*box) error { return errEnded })
		}
	}
}

func (w *worker) ended(ctx context.Context, sessionID string) bool {
	var s wire.Session
	err := w.as(w.Key).insist(ctx, http.MethodGet, "v1/sessions/"+url.PathEscape(sessionID), nil, &s)
	return gone(err) || s.Status == session.Terminated
}
