package shell

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/guest/proc"
)

// Bash reads its script from a socket on its standard input, and writes each
// status back to it. While a command runs, its redirections have put the
// socket on a descriptor that bash guards and closes on exec. The command is a
// quoted word for eval, so nothing in it can leave the script unfinished.
const (
	// On abortSignal inside a command, the trap gives a builtin too many arguments. That is
	// the one error at which bash abandons every running loop, function and eval without
	// exiting. If bash does not abandon them, the trap exits the shell.
	abortSignal = syscall.SIGURG
	armAbort    = `\builtin trap '[[ -S /dev/fd/0 ]] || { \builtin shift 0 0; \builtin exit; }' URG;`

	// Bash saves a redirected descriptor at 10 or above, where commands want to open their
	// own. If the redirection copies from a higher descriptor, bash saves above that instead.
	// So input and output pass through two high descriptors, which the first line of the eval
	// closes, hidden from set -x and a DEBUG trap.
	runLine = armAbort + `\builtin eval -- $'{ \\command exec %[3]d<&- %[4]d>&-; } &>/dev/null\n'%[1]s` +
		` %[3]d</dev/null %[4]d>|%[2]s <&%[3]d >&%[4]d 2>&%[4]d` + "\n"

	// runLine takes the usedFDs descriptors below topFD.
	topFD, usedFDs = 255, 5

	// The report has a line of its own, which an abort does not drop. It prints
	// declare -x TAG="status", and then:
	//   - ends set -e and -u, with which a later, harmless failure would cost the shell;
	//   - resets the parser with a plain syntax error. After an unclosed $(,
	//     bash 5.2 corrupts its heap at the next quote, so the line has none.
	reportLine = `%s=$? \builtin declare -p %[1]s >&0;\builtin set +eu;! \command eval \)` + "\n"

	// Bash announces killed jobs when it next can, which would be in the
	// next command's output. It may not know of them until it has waited for a child.
	flushJobNotices = `(\builtin :);\builtin jobs;`
)

// abortTimeout is how long a shell has to give up a command before it is killed.
const abortTimeout = 2 * time.Second

// A bash is one bash process.
type bash struct {
	process  *proc.Process
	control  *os.File
	tag      string // marks reports, since a builtin can write to any descriptor
	statuses chan int

	variables map[string]string // the pool's variables that this process has been given
	noWrites  bool              // its last command could not write files
}

func startBash(tree *proc.Tree, dir string, env []string) (*bash, error) {
	path, err := findBash(env)
	if err != nil {
		return nil, err
	}
	if err := ensureUsable(dir); err != nil {
		return nil, fmt.Errorf("start a shell: %w", err)
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("start a shell: %w", err)
	}
	defer null.Close()
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, fmt.Errorf("start a shell: %w", err)
	}
	defer theirs.Close()

	process, err := tree.Start(path, []string{"bash", "--noprofile", "--norc"}, dir, env, theirs, null, null)
	if err != nil {
		ours.Close()
		if errors.Is(err, syscall.EAGAIN) {
			return nil, errors.New("cannot start a shell: the sandbox is at its limit of processes; try again when some have ended")
		}
		return nil, fmt.Errorf("start %s in %s: %w", path, dir, err)
	}
	b := &bash{process: process, control: ours, tag: "T" + rand.Text()[:6], statuses: make(chan int)}
	go b.readStatuses()
	return b, nil
}

// findBash searches the commands' PATH, which is not our own. It skips the home folder, where
// a broken bash would outlast every restart and restore.
func findBash(env []string) (string, error) {
	dirs := filepath.SplitList(getenv(env, "PATH"))
	if home := getenv(env, "HOME"); home != "" {
		dirs = slices.DeleteFunc(dirs, func(dir string) bool { return strings.HasPrefix(dir, home+"/") })
	}
	for _, dir := range append(dirs, "/bin", "/usr/bin") {
		if path, err := exec.LookPath(filepath.Join(dir, "bash")); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", errors.New("there is no bash in the sandbox; its operator must install one")
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	_ = syscall.SetNonblock(fds[0], true) // cannot fail on a new socket
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control"), nil
}

func (b *bash) readStatuses() {
	for lines := bufio.NewScanner(b.control); lines.Scan(); {
		_, report, _ := strings.Cut(lines.Text(), b.tag)
		if status, err := strconv.Atoi(strings.Trim(report, `="`)); err == nil {
			select {
			case b.statuses <- status:
			case <-b.process.Done():
			}
		}
	}
}

// send asks bash to run a script and report its status. It does not wait, since bash reads a
// long command slowly. If the write fails, the caller sees the shell die or stay silent.
func (b *bash) send(script string) (written <-chan struct{}) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.WriteString(b.control, script+fmt.Sprintf(reportLine, b.tag))
	}()
	return done
}

func (b *bash) run(ctx context.Context, prelude, command string, out *capture) Outcome {
	kill := b.process.Mark()
	fd := b.process.FileLimit(topFD) - usedFDs // a command may have lowered ulimit -n
	written := b.send(prelude + b.supervise(ctx) + fmt.Sprintf(runLine, Quote(command), Quote(out.path), fd, fd+1))
	select {
	case status := <-b.statuses:
		out.linger()
		return Outcome{Output: out.finish(), Status: status}
	case <-b.process.Done():
		out.linger()
		return Outcome{Output: out.finish(), Status: b.process.Status(), Ended: true}
	case <-ctx.Done():
	}

	// End the output here, before bash prints its notices about killed jobs.
	outcome := Outcome{Output: out.finish(), Stopped: true}
	// A shell that is still waiting for the command ignores an abort. It could then begin
	// just before the kill, and go on to the command's next step.
	select {
	case <-written:
	case <-time.After(abortTimeout):
	}
	if !b.abort(kill) {
		b.close()
		outcome.Ended = true
	}
	outcome.Survivors = !kill()
	if !outcome.Ended {
		b.send(flushJobNotices)
		outcome.Ended = !b.awaitStatus(abortTimeout)
	}
	return outcome
}

// abort makes the shell abandon its command, and reports whether the shell survived. It
// keeps trying because the command may not have begun.
func (b *bash) abort(kill func() bool) bool {
	for deadline := time.Now().Add(abortTimeout); time.Now().Before(deadline) && !b.ended(); {
		// Kill the children only after bash has had a signal while waiting for them. A signal
		// that comes just before the wait goes unnoticed until too late: given rm -r
		// "$(slow)/x", bash would go on to remove /x.
		for range 2 {
			b.process.Signal(abortSignal)
			for limit := time.Now().Add(abortTimeout / 4); b.process.Running() && time.Now().Before(limit); {
				time.Sleep(time.Millisecond)
			}
		}
		kill()
		if b.awaitStatus(20 * time.Millisecond) {
			return true
		}
	}
	return false
}

func (b *bash) awaitStatus(within time.Duration) bool {
	select {
	case <-b.statuses:
		return true
	case <-b.process.Done():
	case <-time.After(within):
	}
	return false
}

func (b *bash) ended() bool {
	select {
	case <-b.process.Done():
		return true
	default:
		return false
	}
}

func (b *bash) close() {
	b.process.Signal(syscall.SIGKILL)
	select {
	case <-b.process.Done():
	case <-time.After(abortTimeout): // stuck in the kernel
	}
	b.control.Close()
}

var escapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`)

// Quote returns s as one word on one line.
func Quote(s string) string { return "$'" + escapes.Replace(s) + "'" }
