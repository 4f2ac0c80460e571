package stdiomcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/guest/stdio"
)

// maxServers bounds the processes that sessions leave behind, since a guest never hears
// that an agent has dropped a server.
const maxServers = 32

// Timeouts bound the waits for a server.
type Timeouts struct{ Start, List, Call time.Duration }

// DefaultTimeouts leave a command such as npx the time to download its server.
var DefaultTimeouts = Timeouts{Start: time.Minute, List: 10 * time.Second, Call: 10 * time.Minute}

// Servers are the MCP servers of one sandbox. They are safe for concurrent use.
type Servers struct {
	start    func(command string) (stdio.Process, error)
	timeouts Timeouts

	mu     sync.Mutex
	recent []*slot // the least recently used first
}

// A slot is one session's server, from one process to the next. A session's threads share it.
type slot struct {
	session string
	server  Server
	users   int // guarded by [Servers.mu]

	lock     chan struct{} // guards the rest, and is held while the server starts
	client   *client
	stateful *client // the process whose state the model counts on
}

// New returns servers whose processes come from start.
func New(start func(command string) (stdio.Process, error), timeouts Timeouts) *Servers {
	return &Servers{start: start, timeouts: timeouts}
}

// Run serves a session's call of [Tool], and returns the encoded [Output].
func (s *Servers) Run(ctx context.Context, session string, in Input) []byte {
	if in.Call != nil {
		return encode(Output{Answers: []Answer{s.call(ctx, session, in.Call)}})
	}
	answers := make([]Answer, len(in.List))
	var all sync.WaitGroup
	for i, server := range in.List {
		all.Go(func() { answers[i] = s.list(ctx, session, server, MaxMessage/len(in.List)) })
	}
	all.Wait()
	return encode(Output{Answers: answers})
}

func (s *Servers) list(ctx context.Context, session string, server Server, room int) Answer {
	sl, err := s.acquire(session, server)
	if err != nil {
		return failed(err, false)
	}
	defer s.release(sl)
	cl, _, err := s.connect(ctx, sl, false)
	if err != nil {
		return failed(err, false)
	}
	// A server that is slow to list may be at work on another thread's call, so it is left running.
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeouts.List, fmt.Errorf("the server did not list its tools within %v", s.timeouts.List))
	defer cancel()
	listing, err := cl.list(ctx, room)
	if err != nil {
		return failed(cl.explain(err), false)
	}
	return Answer{Result: encode(listing)}
}

func (s *Servers) call(ctx context.Context, session string, call *Call) Answer {
	sl, err := s.acquire(session, call.Server)
	if err != nil {
		return failed(err, false)
	}
	defer s.release(sl)
	cl, restarted, err := s.connect(ctx, sl, true)
	if err != nil {
		return failed(err, false)
	}
	hung := fmt.Errorf("the server did not answer within %v, and was stopped", s.timeouts.Call)
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeouts.Call, hung)
	defer cancel()
	response, sent, err := cl.ask(ctx, "tools/call", object{"name": call.Tool, "arguments": call.Arguments})
	if errors.Is(err, hung) {
		cl.stop(hung)
	}
	answer := Answer{Result: response.Result}
	if err != nil {
		answer = failed(cl.explain(err), sent)
	} else if response.refused() {
		answer = Answer{Error: response.Error}
	}
	answer.Restarted = restarted
	return answer
}

func failed(err error, sent bool) Answer {
	if errors.Is(err, context.Canceled) {
		return Answer{Failure: "it was interrupted", Sent: sent}
	}
	return Answer{Failure: err.Error(), Sent: sent}
}

// connect returns the slot's client, and starts the server if it is not running. For a
// call, it also reports whether the last call went to another process.
func (s *Servers) connect(ctx context.Context, sl *slot, forCall bool) (_ *client, restarted bool, err error) {
	select {
	case sl.lock <- struct{}{}:
		defer func() { <-sl.lock }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if sl.client != nil && !sl.client.alive() {
		<-sl.client.closed // the next process may need its port or its lock file
		sl.client = nil
	}
	if sl.client == nil {
		sl.client, err = s.launch(ctx, sl.server.Command)
		if err != nil {
			return nil, false, err
		}
	}
	if forCall {
		restarted = sl.stateful != nil && sl.stateful != sl.client
		sl.stateful = sl.client
	}
	return sl.client, restarted, nil
}

func (s *Servers) launch(ctx context.Context, command string) (*client, error) {
	process, err := s.start(command)
	if err != nil {
		return nil, fmt.Errorf("the server could not be started: %w", err)
	}
	cl := &client{conn: newConn(process)}
	silent := fmt.Errorf("the server did not answer within %v of its start, and was stopped; check that the command serves MCP on stdio", s.timeouts.Start)
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeouts.Start, silent)
	defer cancel()
	if err := cl.handshake(ctx); err != nil {
		cl.stop(err)
		return nil, cl.explain(err)
	}
	return cl, nil
}

// acquire returns a server's slot. To make room, it stops the server that has been unused the longest.
func (s *Servers) acquire(session string, server Server) (*slot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl := s.remove(func(sl *slot) bool { return sl.session == session && sl.server == server })
	if sl == nil {
		sl = &slot{session: session, server: server, lock: make(chan struct{}, 1)}
	}
	if len(s.recent) == maxServers {
		unused := s.remove(func(sl *slot) bool { return sl.users == 0 })
		if unused == nil {
			return nil, fmt.Errorf("the sandbox has %d MCP servers at work, which is the limit; try again when one is done", maxServers)
		}
		if unused.client != nil {
			unused.client.end(errors.New("the server was stopped to make room for another"))
		}
	}
	sl.users++
	s.recent = append(s.recent, sl)
	return sl, nil
}

// remove takes out the first slot that matches, or returns nil.
func (s *Servers) remove(match func(*slot) bool) *slot {
	i := slices.IndexFunc(s.recent, match)
	if i < 0 {
		return nil
	}
	sl := s.recent[i]
	s.recent = slices.Delete(s.recent, i, i+1)
	return sl
}

func (s *Servers) release(sl *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl.users--
}
