// Package shell owns the persistent bash shells of a guest.
//
// Each command's output is captured separately, in bounded memory. Stopping a command kills
// all of its processes, and spares the jobs of earlier commands. No command can hang a shell
// beyond its own time limit: a shell that is lost is replaced, and the [Outcome] says so.
package shell

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/wakeful/wakeful/internal/guest/proc"
)

// A Pool holds a shell for each caller.
type Pool struct {
	tree    *proc.Tree
	workdir string
	env     []string
	pipes   string // apart from the archive, since a search that reads a pipe hangs
	archive *archive

	profileDir string   // empty if shells read no profile
	plainEnv   []string // for the shells of [Pool.GetPlain]

	mu        sync.Mutex
	shells    map[any]*Shell
	main      group // of primary threads and operators
	children  group // of all other threads
	variables map[string]string
}

// A group is the shells that make room for each other.
type group struct {
	limit  int
	recent []*Shell // the shells that may have a bash process, least recently used first
}

// These bound the processes that callers leave behind, since a guest never hears that a thread
// or a session has ended. A workflow run has 64 threads at work, whose shells must fit beside
// those of the threads that have just ended.
const (
	maxMainShells  = 64
	maxChildShells = 128
)

// NewPool returns a pool whose shells start in workdir with env, and keep their
// pipes and long output in ownDir.
func NewPool(tree *proc.Tree, workdir, ownDir string, env []string) *Pool {
	return &Pool{
		tree: tree, workdir: workdir, env: env, plainEnv: env, shells: map[any]*Shell{},
		main: group{limit: maxMainShells}, children: group{limit: maxChildShells},
		pipes: filepath.Join(ownDir, "pipes"), archive: &archive{dir: filepath.Join(ownDir, "output")},
	}
}

// Home returns the folder that ~ stands for in a new shell.
func (p *Pool) Home() string { return getenv(p.env, "HOME") }

func getenv(env []string, name string) (value string) {
	for _, v := range env {
		if rest, ok := strings.CutPrefix(v, name+"="); ok {
			value = rest
		}
	}
	return value
}

// Get returns the shell of a caller, which is any comparable value.
func (p *Pool) Get(caller any) *Shell { return p.get(caller, &p.main, false) }

// GetChild is Get for a child thread. However many there are, they cost no other caller its shell.
func (p *Pool) GetChild(caller any) *Shell { return p.get(caller, &p.children, false) }

// GetPlain is Get for a caller whose commands must mean the same whatever is in the home folder.
// Its shell reads no profile, and prefers the system's programs to the home folder's.
func (p *Pool) GetPlain(caller any) *Shell { return p.get(caller, &p.main, true) }

func (p *Pool) get(caller any, g *group, plain bool) *Shell {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shells[caller] == nil {
		p.shells[caller] = &Shell{pool: p, group: g, plain: plain, busy: make(chan struct{}, 1)}
	}
	return p.shells[caller]
}

// touch marks a shell as used, and ends the least recently used shells of its group if there
// are too many.
func (p *Pool) touch(s *Shell) {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := s.group
	g.recent = append(slices.DeleteFunc(g.recent, func(other *Shell) bool { return other == s }), s)
	for i := 0; i < len(g.recent) && len(g.recent) > g.limit; i++ {
		old := g.recent[i]
		select {
		case old.busy <- struct{}{}:
			old.evicted = old.bash != nil
			g.recent = slices.Delete(g.recent, i, i+1)
			old.discard()
			old.release()
		default:
		}
	}
}

// A Shell runs commands one at a time, in a bash that it starts when needed.
type Shell struct {
	pool  *Pool
	group *group
	plain bool
	busy  chan struct{}

	// Guarded by busy.
	bash    *bash
	evicted bool
}

// An Outcome is the result of a command.
type Outcome struct {
	Output string // valid UTF-8; of a long output, the two ends and a note between
	Status int    // unless Stopped

	Stopped   bool // the context ended first
	Survivors bool // some of a stopped command's processes would not die
	Replaced  bool // the shell had died since the last command; this one ran in a new shell
	Ended     bool // the shell ended with this command

	Profile string // what went wrong with the profile, if this command started a shell
}

// Run runs a command until it finishes or ctx ends. An error means that the
// command did not begin.
func (s *Shell) Run(ctx context.Context, command string) (Outcome, error) {
	return s.run(ctx, command, false)
}

// RunRendered is Run for a reader that is not a program. The output is what a
// terminal would show of it in the end: without colours, and with only the last
// frame of a progress bar.
func (s *Shell) RunRendered(ctx context.Context, command string) (Outcome, error) {
	return s.run(ctx, command, true)
}

func (s *Shell) run(ctx context.Context, command string, rendered bool) (Outcome, error) {
	if strings.ContainsRune(command, 0) {
		return Outcome{}, errors.New(`bash cannot run a command that holds a NUL byte; write it as an escape, as in printf '\0'`)
	}
	if err := s.acquire(ctx); err != nil {
		return Outcome{}, err
	}
	defer s.release()

	out, err := newCapture(output{archive: s.pool.archive, rendered: rendered, live: liveOf(ctx)}, s.pool.pipes)
	if err != nil {
		return Outcome{}, fmt.Errorf("make a pipe for the command's output: %w", err)
	}
	defer out.close()

	s.pool.touch(s)
	replaced := s.evicted || s.bash != nil && s.bash.ended()
	var profile string
	if s.bash == nil || replaced {
		var fresh *bash
		if fresh, profile, err = s.pool.start(ctx, s.plain); err != nil {
			return Outcome{}, err
		}
		s.discard()
		s.bash = fresh
		s.evicted = false
	}
	outcome := s.bash.run(ctx, s.pool.variableUpdates(s.bash), command, out)
	outcome.Replaced = replaced
	outcome.Profile = profile
	if outcome.Ended {
		s.discard()
	}
	return outcome, nil
}

// Restart drops the shell's state. Its background jobs carry on.
func (s *Shell) Restart(ctx context.Context) error {
	if err := s.acquire(ctx); err != nil {
		return err
	}
	defer s.release()
	s.discard()
	return nil
}

func (s *Shell) acquire(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s.busy <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Shell) release() { <-s.busy }

func (s *Shell) discard() {
	if s.bash != nil {
		s.bash.close()
		s.bash = nil
	}
}
