//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// A trial holds the settings of one run.
type trial struct {
	kills, clients int
	maxSandboxes   int // zero is the server's default
	seed           uint64
	database       string
	nodes          int    // with more than one, kills counts faults of all kinds
	restartCommand string // for the database
	smallDisk      bool   // the data is on a file system that some commands try to fill
	progress       io.Writer
}

// A kill records what the server was doing at one SIGKILL. In a cluster it records only the kind of fault.
type kill struct {
	kind      string
	starting  bool     // the server was not listening yet
	inRequest bool     // a model's reply was unfinished
	commands  []string // the marks of those that had not ended
}

// run leaves no process or file behind, however it ends.
func (t trial) run(ctx context.Context) (_ *report, err error) {
	dir, err := os.MkdirTemp("", "wakeful-kill-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	data := dir
	if t.smallDisk {
		data = filepath.Join(dir, "disk")
		unmount, mountErr := mountSmallDisk(data)
		if mountErr != nil {
			return nil, mountErr
		}
		defer func() { err = errors.Join(err, unmount()) }()
	}
	m := newModel(t.seed)
	standIn := standin.New(standin.Config{Respond: m.respond, Forget: true})
	service := httptest.NewServer(standIn)
	defer service.Close()
	c, err := t.install(ctx, filepath.Join(dir, "wakeful"), data, service.URL)
	defer func() { err = errors.Join(err, c.close(context.WithoutCancel(ctx))) }()
	if err != nil {
		return nil, err
	}

	r := &report{trial: t, machine: describeMachine()}
	began := time.Now()
	if err := t.runLoad(ctx, c, m, ledger{data, c.sandboxes}, &r.evidence); err != nil {
		return nil, err
	}
	r.took = time.Since(began)
	r.refusals = standIn.Refusals()
	r.loggedProblems = c.loggedProblems()
	m.mu.Lock()
	defer m.mu.Unlock()
	r.repeats, r.faults, r.violations = m.repeats, m.faults, r.check()
	return r, nil
}

func (t trial) runLoad(ctx context.Context, c *cluster, m *model, effects ledger, e *evidence) error {
	began := time.Now()
	if err := c.start(ctx); err != nil {
		return err
	}
	startUp := time.Since(began)
	l, err := newLoad(ctx, c, effects)
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer watching.Wait()
	defer l.clients.Wait()
	defer cancel()
	watching.Go(func() { effects.watch(ctx) })
	for i := range t.clients {
		l.add(ctx, rand.New(rand.NewPCG(t.seed, uint64(2+i))), i%3 == 2)
	}

	s := (faultInjector{t, c, m, l, rand.New(rand.NewPCG(t.seed, 1))})
	if len(c.nodes) > 1 {
		err = s.injectFaults(ctx, e)
	} else {
		err = s.killAlone(ctx, e, startUp)
	}
	if err != nil {
		return err
	}
	if err := l.stop(); err != nil {
		return err
	}
	for _, s := range l.sessions {
		s.moves = l.moves[s.id]
		if !s.deleted && s.failure == nil {
			if err := loseSandbox(ctx, c, m, s); err != nil {
				return err
			}
		}
	}
	return e.gather(ctx, l)
}

// killAlone kills the only node again and again, and starts it at once.
func (s faultInjector) killAlone(ctx context.Context, e *evidence, startUp time.Duration) (err error) {
	srv, began := s.cluster.nodes[0], time.Now()
	for len(e.kills) < s.kills {
		if err := awaitMoment(ctx, srv, s.rand, &startUp); err != nil {
			return err
		}
		k := kill{kind: killed, starting: srv.address.Load() == nil}
		k.inRequest = s.model.across(killed, srv.modelKey(), func() {
			err = srv.kill()
			k.commands = s.load.commands()
		})
		if err != nil {
			return fmt.Errorf("%w\n%s", err, srv.loggedProblems())
		}
		if err := srv.start(); err != nil {
			return err
		}
		e.kills = append(e.kills, k)
		if len(e.kills)%50 == 0 {
			fmt.Fprintf(s.progress, "%d kills after %s\n", len(e.kills), time.Since(began).Round(time.Second))
		}
	}
	return srv.await(ctx)
}

// awaitMoment waits for the time to kill a process that has just been started:
// one in five as it starts, one in five as it recovers, and the rest at work.
func awaitMoment(ctx context.Context, srv *server, r *rand.Rand, startUp *time.Duration) error {
	limit := 500 * time.Millisecond
	switch r.IntN(5) {
	case 0:
		pause(ctx, upTo(r, *startUp))
		return ctx.Err()
	case 1:
		limit = 30 * time.Millisecond
	}
	began := time.Now()
	if err := srv.await(ctx); err != nil {
		return err
	}
	*startUp = time.Since(began)
	pause(ctx, upTo(r, limit))
	return ctx.Err()
}

// gather deletes the remaining sessions, and collects the evidence.
func (e *evidence) gather(ctx context.Context, l *load) (err error) {
	for _, s := range l.sessions {
		if !s.deleted {
			s.failure = cmp.Or(s.failure, s.finish(ctx))
		}
		e.records = append(e.records, &s.record)
	}
	if e.listed, err = l.listed(ctx); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		for _, r := range e.records {
			r.folderLeft, r.processLeft = r.deleted && l.sandboxes.folders(r.id) != nil, r.deleted && r.hand.running()
		}
		if !slices.ContainsFunc(e.records, func(r *record) bool { return r.folderLeft || r.processLeft }) || !pause(ctx, 20*time.Millisecond) {
			return nil
		}
	}
}
