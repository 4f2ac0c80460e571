package program

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/wakeful/wakeful/internal/guest/stdio"
)

// maxPrograms bounds the processes that sessions leave behind, since a guest never hears that
// a session has ended.
const maxPrograms = 16

// A Launcher is what [Programs] need of their sandbox.
type Launcher struct {
	Workdir string

	// GatewayHost returns the loopback address on which a new gateway is to listen.
	GatewayHost func() string

	// Start runs a script with env added to its variables, and set to reach gatewayHost without a proxy.
	Start func(script string, env map[string]string, gatewayHost string) (stdio.Process, error)
}

// Programs are the agent programs of one sandbox, one for each session that uses it. They are
// safe for concurrent use.
type Programs struct {
	launcher Launcher
	timeouts timeouts
	starting sync.Mutex // held while a process is replaced

	mu     sync.Mutex
	recent []*slot // the least recently used first
}

// A slot holds a session's process.
type slot struct {
	session string
	process *process
	users   int // exchanges under way; guarded by [Programs.mu]
}

// New returns programs of which none has started.
func New(launcher Launcher) *Programs {
	return &Programs{launcher: launcher, timeouts: defaultTimeouts}
}

// Run serves a session's call of [Tool]. With no script, it returns the running process, if there is one.
func (ps *Programs) Run(session string, in Input) (Output, error) {
	ps.starting.Lock()
	defer ps.starting.Unlock()
	old := ps.acquire(session)
	if old != nil {
		defer ps.release(old)
	}
	running := old != nil && old.process.isRunning()
	switch {
	case running && (in.Script == "" || in.Keep == old.process.output.Process):
		return old.process.output, nil
	case in.Script == "":
		return Output{Workdir: ps.launcher.Workdir}, nil
	}

	if old == nil {
		var err error
		if old, err = ps.findRoom(); err != nil {
			return Output{}, err
		}
	}
	if old != nil {
		ps.remove(old)
		old.process.end(errKilled)
		<-old.process.closed // the next process may need its lock files
	}
	p, err := ps.start(in)
	if err != nil {
		return Output{}, fmt.Errorf("the agent program could not be started: %w", err)
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.recent = append(ps.recent, &slot{session: session, process: p})
	return p.output, nil
}

func (ps *Programs) start(in Input) (*process, error) {
	host := ps.launcher.GatewayHost()
	g, err := openGateway(host, ps.timeouts)
	if err != nil {
		return nil, fmt.Errorf("listen for its gateway: %w", err)
	}
	output := Output{Process: rand.Text(), Workdir: ps.launcher.Workdir, Gateway: g.url(), Key: g.key}
	env := map[string]string{}
	maps.Copy(env, in.Env)
	maps.Copy(env, map[string]string{
		"WAKEFUL_GATEWAY": output.Gateway, "WAKEFUL_GATEWAY_KEY": output.Key,
		"ANTHROPIC_BASE_URL": output.Gateway, "ANTHROPIC_API_KEY": output.Key,
		"OPENAI_BASE_URL": output.Gateway + "/v1", "OPENAI_API_KEY": output.Key,
	})
	command, err := ps.launcher.Start(in.Script, env, host)
	if err != nil {
		g.close()
		return nil, err
	}
	return newProcess(output, command, g), nil
}

// findRoom returns the slot that must make way for another session's, or nil if there is room.
func (ps *Programs) findRoom() (*slot, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if len(ps.recent) < maxPrograms {
		return nil, nil
	}
	i := slices.IndexFunc(ps.recent, func(s *slot) bool { return s.users == 0 && !s.process.isRunning() })
	if i < 0 {
		i = slices.IndexFunc(ps.recent, func(s *slot) bool { return s.users == 0 })
	}
	if i < 0 {
		return nil, fmt.Errorf("the sandbox has %d agent programs at work, which is the limit; try again when one is done", maxPrograms)
	}
	return ps.recent[i], nil
}

// Exchange waits for a batch until ctx ends. Several exchanges may overlap.
func (ps *Programs) Exchange(ctx context.Context, e Exchange) (Batch, error) {
	s := ps.acquire(e.Session)
	if s == nil {
		return Batch{Gone: true}, nil
	}
	defer ps.release(s)
	p := s.process
	if p.output.Process != e.Process {
		return Batch{Gone: true}, nil
	}
	if e.After < 0 {
		return Batch{}, errors.New("the exchange acknowledges a negative number")
	}
	if err := p.journal.acknowledge(e.After); err != nil {
		return Batch{}, err
	}
	p.deliver(e.Sends)
	items, err := p.journal.next(ctx, e.After)
	if err != nil {
		return Batch{}, err
	}
	return Batch{Items: items, Delivered: p.lastDelivered(), Gone: len(items) == 0}, nil
}

// acquire returns a session's slot, or nil, and marks it as in use.
func (ps *Programs) acquire(session string) *slot {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	i := slices.IndexFunc(ps.recent, func(s *slot) bool { return s.session == session })
	if i < 0 {
		return nil
	}
	s := ps.recent[i]
	s.users++
	ps.recent = append(slices.Delete(ps.recent, i, i+1), s)
	return s
}

func (ps *Programs) release(s *slot) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	s.users--
}

func (ps *Programs) remove(s *slot) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.recent = slices.DeleteFunc(ps.recent, func(other *slot) bool { return other == s })
}
