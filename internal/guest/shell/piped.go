package shell

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/wakeful/wakeful/internal/guest/proc"
)

// A Piped is a command that runs apart from every shell, with a pipe for each of its
// standard files. Its caller closes those.
type Piped struct {
	Stdin, Stdout, Stderr *os.File

	process *proc.Process
	killJob func() bool
}

// pipedScript waits for an empty line, which comes once its job is marked. The command runs
// in a subshell even if it uses exec, so the sandbox's limits treat it as a job and not as a shell.
const pipedScript = `\builtin read -r;(%s\builtin eval -- %s);\builtin exit`

// StartPiped starts a command with the folder, the variables and the profile of a new shell.
func (p *Pool) StartPiped(command string) (_ *Piped, err error) {
	path, err := findBash(p.env)
	if err != nil {
		return nil, err
	}
	if err := ensureUsable(p.workdir); err != nil {
		return nil, err
	}
	stdin, toStdin, inErr := os.Pipe()
	fromStdout, stdout, outErr := os.Pipe()
	fromStderr, stderr, errErr := os.Pipe()
	defer closeFiles(stdin, stdout, stderr)
	defer func() {
		if err != nil {
			closeFiles(toStdin, fromStdout, fromStderr)
		}
	}()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return nil, err
	}
	var profiles strings.Builder
	for _, file := range p.profiles() { // they must neither read the command's input nor add to its output
		profiles.WriteString(`\builtin source -- ` + Quote(file) + ` </dev/null >&2;\builtin set +eu;\builtin cd -- ` + Quote(p.workdir) + ";")
	}
	script := p.variableUpdates(&bash{}) + fmt.Sprintf(pipedScript, profiles.String(), Quote(command))
	process, err := p.tree.Start(path, []string{"bash", "--noprofile", "--norc", "-c", script}, p.workdir, p.env, stdin, stdout, stderr)
	if err != nil {
		return nil, fmt.Errorf("start %s in %s: %w", path, p.workdir, err)
	}
	piped := &Piped{Stdin: toStdin, Stdout: fromStdout, Stderr: fromStderr, process: process, killJob: process.Mark()}
	_, _ = toStdin.WriteString("\n") // if bash has died, Wait says so
	return piped, nil
}

// Wait waits for the command to end, and returns its status.
func (c *Piped) Wait() int { return c.process.Status() }

// Kill ends the command, and every process that it has started.
func (c *Piped) Kill() {
	c.process.Signal(syscall.SIGKILL)
	c.killJob()
}

func closeFiles(files ...*os.File) {
	for _, f := range files {
		f.Close() // a nil file only returns an error
	}
}
