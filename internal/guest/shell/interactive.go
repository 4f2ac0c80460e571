package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/format/tty"
	"github.com/wakeful/wakeful/internal/guest/proc"
)

// hangUpGrace is how long a terminal's shell has to end after a hang-up, as an editor
// may need to save.
const hangUpGrace = time.Second

// awaitGate keeps the shell from starting anything until it has been marked, or a child could
// outlive the terminal.
const awaitGate = `\builtin read -u 3; exec 3<&-` + "\n"

// A Terminal is a bash on a pseudo-terminal, for a person.
type Terminal struct {
	*os.File // reads what the terminal shows, and writes what is typed
	Shell    *proc.Process

	killJob func() bool
}

// OpenTerminal starts a shell with the same environment and profile as the pool's other shells,
// apart from TERM. It runs command, or is interactive if that is empty. All that it starts is
// one job, of which ctx's [Supervisor] is told.
func (p *Pool) OpenTerminal(ctx context.Context, term string, size tty.Size, command string) (*Terminal, error) {
	path, err := findBash(p.env)
	if err != nil {
		return nil, err
	}
	if err := ensureUsable(p.workdir); err != nil {
		return nil, fmt.Errorf("start a shell: %w", err)
	}
	ours, theirs, err := openPTY()
	if err != nil {
		return nil, fmt.Errorf("open a pseudo-terminal: %w", err)
	}
	defer theirs.Close()
	t := &Terminal{File: ours}
	t.Resize(size)

	gate, openGate, err := os.Pipe()
	if err != nil {
		ours.Close()
		return nil, fmt.Errorf("start a shell: %w", err)
	}
	defer gate.Close()
	defer openGate.Close()

	supervisor, supervised := ctx.Value(supervisorKey{}).(Supervisor)
	argv := []string{"bash", "-c", p.terminalScript(path, command, supervisor.NoWrites)}
	t.Shell, err = p.tree.StartOnTerminal(path, argv, p.workdir, p.terminalEnv(term), theirs, gate)
	if err != nil {
		ours.Close()
		if errors.Is(err, syscall.EAGAIN) {
			return nil, errors.New("cannot start a shell: the sandbox is at its limit of processes; try again when some have ended")
		}
		return nil, fmt.Errorf("start %s in %s: %w", path, p.workdir, err)
	}
	t.killJob = t.Shell.Mark()
	if supervised {
		supervisor.Began(t.Shell.Job())
	}
	return t, nil
}

// terminalScript returns what a terminal's first bash runs. That bash is never interactive, so
// that it reads BASH_ENV, by which a provider may set limits.
func (p *Pool) terminalScript(bash, command string, noWrites bool) string {
	script := awaitGate
	if noWrites {
		script += forbidWrites
	}
	interactive := command == ""
	rcFile := os.DevNull // unlike --norc, this leaves the system's own bashrc
	var profiles []string
	for _, file := range p.profiles() {
		if interactive && filepath.Base(file) == ".bashrc" {
			// Its aliases and prompt would not survive the exec.
			rcFile = file
			continue
		}
		profiles = append(profiles, `\builtin source -- `+Quote(file)+`;\builtin set +eu;\builtin cd -- `+Quote(p.workdir)+"\n")
	}
	script += strings.Join(profiles, "")
	if interactive {
		return script + `\builtin exec -a bash ` + Quote(bash) + " --rcfile " + Quote(rcFile) + " -i"
	}
	return script + `\builtin eval -- ` + Quote(command)
}

// openPTY makes our side non-blocking, so that it has deadlines and holds none of the guest's
// few threads.
func openPTY() (ours, theirs *os.File, err error) {
	blocking, theirs, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	_ = syscall.SetNonblock(fd, true) // cannot fail on a new descriptor
	return os.NewFile(uintptr(fd), "terminal"), theirs, nil
}

func (p *Pool) terminalEnv(term string) []string {
	// The agent shares the home folder, so what a person types is not saved there.
	added := map[string]string{"TERM": term, "HISTFILE": ""}
	p.mu.Lock()
	maps.Copy(added, p.variables)
	p.mu.Unlock()
	env := slices.DeleteFunc(slices.Clone(p.env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, replaced := added[name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(added)) {
		env = append(env, name+"="+added[name])
	}
	return env
}

// Resize sets the terminal's size, and so signals the program in its foreground.
func (t *Terminal) Resize(size tty.Size) {
	raw, err := t.SyscallConn()
	if err != nil {
		return
	}
	// This fails only once the terminal is closed.
	_ = raw.Control(func(fd uintptr) {
		_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

// HangUp closes the terminal, and then kills whatever does not end by itself.
func (t *Terminal) HangUp() {
	t.Close()
	select {
	case <-t.Shell.Done():
	case <-time.After(hangUpGrace):
	}
	t.Kill()
}

// Kill kills the shell and all that it has started.
func (t *Terminal) Kill() {
	t.Shell.Signal(syscall.SIGSTOP) // so that it starts nothing more
	t.killJob()
	t.Shell.Signal(syscall.SIGKILL)
}

// Render writes what a terminal and its scrollback would show of some output in the end.
func Render(w io.Writer, output io.Reader) { render(w, output) }
