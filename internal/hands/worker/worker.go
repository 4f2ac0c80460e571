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
	ID            string // lets the server route a session back to the worker that has its files

	// Provider's sandboxes must exit by themselves within half a Lease of losing their link.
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

	slots chan struct{} // a semaphore, with a value for each item that is being served
	evict chan struct{} // makes one idle session give up its slot

	mu      sync.Mutex
	serving map[string]chan struct{} // by session; closed once its sandbox has stopped
}

// sweepEvery is how often the files of sessions that have ended are looked for.
const sweepEvery = time.Hour

// Run serves sessions until ctx ends or the server refuses the key.
func Run(ctx context.Context, cfg Config) (err error) {
	w := &worker{Config: cfg, serving: map[string]chan struct{}{}, slots: make(chan struct{}, cfg.MaxSessions), evict: make(chan struct{})}
	if err := os.MkdirAll(w.Dir, 0o700); err != nil {
		return err
	}
	text, err := egress.NewAuthority() // a new one for each run, since no sandbox outlives its worker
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
				<-w.slots
			})
		}
	}
	return nil
}

// claim polls briefly for a work item. If it gets one, it takes a slot and acknowledges the
// item.
func (w *worker) claim(ctx context.Context) (work *wire.Work, err error) {
	queue := w.as(w.Key)
	full := len(w.slots) == cap(w.slots) // only this goroutine takes slots
	if full {
		queue.options = append(queue.options, apiclient.Header(wire.FullHeader, "true"))
	}
	if err := queue.requestWithRetry(ctx, http.MethodGet, w.workPath("poll?block_ms=999"), nil, &work); err != nil || work == nil {
		return nil, err
	}
	if !w.takeSlot() {
		return nil, nil // it is offered again in a while
	}
	err = queue.requestWithRetry(ctx, http.MethodPost, w.workPath(url.PathEscape(work.ID)+"/ack"), nil, nil)
	if err == nil {
		return work, nil
	}
	<-w.slots
	if status(err) == http.StatusNotFound {
		return nil, nil // its session has been deleted
	}
	return nil, err
}

// takeSlot takes a free slot, or else evicts an idle session for one. It reports whether it
// got a slot.
func (w *worker) takeSlot() bool {
	if len(w.slots) == cap(w.slots) {
		select {
		case w.evict <- struct{}{}:
		default:
			return false
		}
	}
	w.slots <- struct{}{}
	return true
}

func (w *worker) workPath(rest string) string {
	return "v1/environments/" + url.PathEscape(w.EnvironmentID) + "/work/" + rest
}

// handle serves a work item for as long as its lease lasts and its session needs a worker.
func (w *worker) handle(ctx context.Context, work *wire.Work) {
	secret, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(*cmp.Or(work.Secret, new("")), "="))
	server := w.as(cmp.Or(wire.As[wire.WorkSecret](secret).Token, w.Key))
	log := w.Log.With("session", work.Data.ID, "work", work.ID)
	l := &lease{server: server, path: w.workPath(url.PathEscape(work.ID)), ttl: w.Lease}
	log.Info("took up a session")
	err := l.during(ctx, func(ctx context.Context) error {
		return w.withSandbox(ctx, work.Data.ID, func(b *sessionSandbox) error {
			b.server = server
			err := w.serve(ctx, server, b)
			// A token stops working when its session ends, so a heartbeat's 401 may be the first
			// sign of the end.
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

// withSandbox gives fn exclusive use of a session's sandbox, and then stops the sandbox.
func (w *worker) withSandbox(ctx context.Context, sessionID string, fn func(*sessionSandbox) error) error {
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
		<-earlier // the earlier item's lease is over, or the server would not have offered another
	}
	b := &sessionSandbox{worker: w, id: sessionID}
	// Stop anything that a killed worker left running here: the server has given up on those
	// calls.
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
			_ = w.withSandbox(ctx, entry.Name(), func(*sessionSandbox) error { return errEnded })
		}
	}
}

func (w *worker) ended(ctx context.Context, sessionID string) bool {
	var s wire.Session
	err := w.as(w.Key).requestWithRetry(ctx, http.MethodGet, "v1/sessions/"+url.PathEscape(sessionID), nil, &s)
	return isNotFound(err) || s.Status == session.Terminated
}
