//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"
)

// piped runs a command to its end with this standard input, and checks its exit status.
func (r *rig) piped(input string, status int, args ...string) (stdout, stderr string) {
	r.t.Helper()
	p := launch(r.t, binary, r.environ(), args, func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(input) })
	if got := p.wait(); got != status {
		r.t.Fatalf("wakeful %q exited with %d, want %d:\n%s%s", args, got, status, p.stdout.String(), p.stderr.String())
	}
	return p.stdout.String(), p.stderr.String()
}

// cli returns what a command that succeeds prints.
func (r *rig) cli(args ...string) string {
	r.t.Helper()
	stdout, _ := r.piped("", 0, args...)
	return strings.TrimSuffix(stdout, "\n")
}

func (r *rig) cliJSON(args ...string) gjson.Result {
	r.t.Helper()
	text := r.cli(append(args, "--json")...)
	if !gjson.Valid(text) {
		r.t.Fatalf("wakeful %q printed %q, which is not JSON", args, text)
	}
	return gjson.Parse(text)
}

// cliFails returns what a command that fails says.
func (r *rig) cliFails(args ...string) string {
	r.t.Helper()
	_, stderr := r.piped("", 1, args...)
	return stderr
}

// A terminal is a run of the binary on a pseudo-terminal of its own, where Ctrl-C is a real signal.
type terminal struct {
	*process
	keys   io.Writer
	screen output
	read   int // how much of the screen expect has passed
}

const ctrlC, ctrlD = "\x03", "\x04"

// pasted marks text as a terminal marks a paste.
func pasted(text string) string { return "\x1b[200~" + text + "\x1b[201~" }

func (r *rig) atTerminal(args ...string) *terminal {
	r.t.Helper()
	ours, theirs := openTerminal(r.t)
	defer theirs.Close()
	term := &terminal{keys: ours}
	term.process = launch(r.t, binary, append(r.environ(), "TERM=xterm"), args, func(cmd *exec.Cmd) {
		cmd.Stdin = theirs
		cmd.Stdout = theirs
		cmd.Stderr = theirs
		cmd.SysProcAttr.Setsid = true
		cmd.SysProcAttr.Setctty = true
	})
	go func() { _, _ = io.Copy(&term.screen, ours) }() // it ends with an error when the other side closes
	r.t.Cleanup(func() {
		ours.Close()
		if r.t.Failed() || strings.Contains(term.screen.String(), "DATA RACE") {
			r.t.Errorf("the terminal showed:\n%q", term.screen.String())
		}
	})
	return term
}

func openTerminal(t *testing.T) (ours, theirs *os.File) {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	must(t, err)
	must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 40, Col: 200}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(t, err)
	theirs, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	return os.NewFile(uintptr(fd), "terminal"), theirs
}

// expect waits for each text in turn, after the last that was expected.
func (term *terminal) expect(texts ...string) {
	term.t.Helper()
	for _, text := range texts {
		eventually(term.t, "the terminal to show "+text, func() bool {
			i := strings.Index(term.screen.String()[term.read:], text)
			if i >= 0 {
				term.read += i + len(text)
			}
			return i >= 0
		})
	}
}

func (term *terminal) press(keys string) {
	term.t.Helper()
	_, err := io.WriteString(term.keys, keys)
	must(term.t, err)
}
