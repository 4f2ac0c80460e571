//go:build linux

package main

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

// A load is a number of clients, each of which holds one session after another.
type load struct {
	api         *api
	sandboxes   sandboxes
	ledger      ledger
	agents      map[agentKind]string
	environment string
	hogs        []hog

	clients  sync.WaitGroup
	stopping atomic.Bool

	mu       sync.Mutex
	sessions []*session
	working  map[string]bool // by session id
	moves    map[string]int  // likewise
	err      error
}

type agentKind struct {
	asks    bool // before each command
	program bool // its harness is an agent program
}

func newLoad(ctx context.Context, c *cluster, effects ledger) (*load, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l := &load{api: connect(c), sandboxes: c.sandboxes, ledger: effects, hogs: c.hogs, working: map[string]bool{}, moves: map[string]int{}}
	l.agents = map[agentKind]string{}
	for asks, policy := range map[bool]string{false: "always_allow", true: "always_ask"} {
		for program, metadata := range map[bool]object{false: {}, true: {"wakeful.harness": agentProgram}} {
			id, err := l.api.createAgent(ctx, policy, metadata)
			if err != nil {
				return nil, err
			}
			l.agents[agentKind{asks, program}] = id
		}
	}
	var err error
	l.environment, err = l.api.create(ctx, "v1/environments", object{"name": "kill"})
	return l, err
}

// add starts a client, which finishes at least one turn. Its sessions run on the default
// harness, or else on an agent program.
func (l *load) add(ctx context.Context, r *rand.Rand, program bool) {
	l.clients.Go(func() {
		for first := true; first || !l.stopping.Load(); first = false {
			if err := l.converse(ctx, r, first, program); err != nil {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.err = cmp.Or(l.err, err)
				return
			}
		}
	})
}

// converse runs one session, and records its failures.
func (l *load) converse(ctx context.Context, r *rand.Rand, first, program bool) error {
	s := &session{api: l.api, sandboxes: l.sandboxes, ledger: l.ledger, hogs: l.hogs, first: first, rand: r, unseen: map[string]bool{}, answered: map[string]bool{}}
	s.program = program
	if program {
		s.hogs = nil // the limits may well stop the program instead of its command
	}
	agent := l.agents[agentKind{asks: r.IntN(4) == 0, program: program}]
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	id, err := l.api.create(limited, "v1/sessions", object{"agent": agent, "environment_id": l.environment})
	if err != nil {
		return err
	}
	l.mu.Lock()
	s.id, l.sessions, l.working[id] = id, append(l.sessions, s), true
	l.mu.Unlock()

	for range 1 + r.IntN(6) {
		s.failure = s.turn(ctx)
		if s.failure != nil || l.stopping.Load() {
			break
		}
	}
	l.mu.Lock()
	delete(l.working, id)
	l.mu.Unlock()

	// Some stay to the end, to show that later kills do them no harm and
	// that their checkpoints are whole.
	if s.failure == nil && !l.stopping.Load() && r.IntN(10) > 0 {
		s.failure = s.finish(ctx)
	}
	return nil
}

// stop lets the clients end their turns.
func (l *load) stop() error {
	l.stopping.Store(true)
	l.clients.Wait()
	return l.err
}

// commands returns the marks of the commands that have begun and not ended.
func (l *load) commands() (marks []string) {
	l.mu.Lock()
	ids := slices.Collect(maps.Keys(l.working))
	l.mu.Unlock()
	for _, id := range ids {
		if lines := l.sandboxes.effects(id); len(lines) > 0 && !strings.Contains(lines[len(lines)-1], ended) {
			marks = append(marks, markOf(lines[len(lines)-1]))
		}
	}
	return marks
}

// sessionsOn returns the ids of those that have a sandbox on a node.
func (l *load) sessionsOn(node *server) (ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.working {
		if (sandboxes{node.path("data/sandboxes")}).folders(id) != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// mayHaveMoved notes that one fault may have cost each of these sessions its sandbox.
func (l *load) mayHaveMoved(ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		l.moves[id]++
	}
}

// listed returns the ids of the load's sessions that the server knows of.
func (l *load) listed(ctx context.Context) (ids []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, agent := range l.agents {
		sessions, err := l.api.list(ctx, "v1/sessions", option.WithQuery("agent_id", agent))
		if err != nil {
			return nil, err
		}
		for _, s := range sessions {
			ids = append(ids, idOf(s))
		}
	}
	return ids, nil
}
