package shell

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/wakeful/wakeful/internal/guest/proc"
	"github.com/wakeful/wakeful/internal/guest/stdio"
)

// pipedScript waits for an empty line, which comes once its job is marked. The command runs
// in a subshell even if it uses exec, so the sandbox's limits treat it as a job and not as a shell.
const pipedScript = `\builtin read -r;(%s\builtin eval -- %s);\builtin exit`

// StartPiped starts a command apart from every shell, with the folder, the variables and the
// profile of a new shell. Its caller closes the pipes.
func (p *Pool) StartPiped(command string) (stdio.Process, error) {
	return p.startPiped(command, p.env, "", func(*proc.Process) {})
}

// noProxyScript adds a host to the list in a variable, unless the list covers the host already.
const noProxyScript = `case ,${%[1]s-}, in ,\*,|*,%[2]s,*) ;; *) \builtin export %[1]s="${%[1]s:+$%[1]s,}"%[2]s;; esac;`

// StartProgram is [Pool.StartPiped] for an agent program, which is no background job (see
// [proc.Process.MarkResident]). Its variables win over the pool's and the profile's, and it
// reaches directHost without the proxy.
func (p *Pool) StartProgram(script string, variables map[string]string, directHost string) (stdio.Process, error) {
	// The values travel under other names, since any user of the machine can read a command line.
	env := slices.Clone(p.env)
	var prelude strings.Builder
	for i, name := range slices.Sorted(maps.Keys(variables)) {
		if !isVariableName(name) || strings.ContainsRune(variables[name], 0) {
			return stdio.Process{}, fmt.Errorf("the variable %.80q needs a name of letters, digits and underscores, and a value without NUL bytes", name)
		}
		carrier := fmt.Sprint("WAKEFUL_CARRIED_", i)
		env = append(env, carrier+"="+variables[name])
		fmt.Fprintf(&prelude, `\builtin export %s="$%s";\builtin unset -v %s;`, name, carrier, carrier)
	}
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		fmt.Fprintf(&prelude, noProxyScript, name, Quote(directHost))
	}
	return p.startPiped(script, env, prelude.String(), (*proc.Process).MarkResident)
}

func isVariableName(name string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return name != "" && strings.ContainsAny(name[:1], letters) && strings.Trim(name, letters+"0123456789") == ""
}

// startPiped runs prelude between the profile and the command. It calls started before any of them runs.
func (p *Pool) startPiped(command string, env []string, prelude string, started func(*proc.Process)) (_ stdio.Process, err error) {
	path, err := findBash(p.env)
	if err != nil {
		return stdio.Process{}, err
	}
	if err := ensureUsable(p.workdir); err != nil {
		return stdio.Process{}, err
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
		return stdio.Process{}, err
	}
	var profiles strings.Builder
	for _, file := range p.profiles() { // they must neither read the command's input nor add to its output
		profiles.WriteString(`\builtin source -- ` + Quote(file) + ` </dev/null >&2;\builtin set +eu;\builtin cd -- ` + Quote(p.workdir) + ";")
	}
	script := p.variableUpdates(&bash{}) + fmt.Sprintf(pipedScript, profiles.String()+prelude, Quote(command))
	process, err := p.tree.Start(path, []string{"bash", "--noprofile", "--norc", "-c", script}, p.workdir, env, stdin, stdout, stderr)
	if err != nil {
		return stdio.Process{}, fmt.Errorf("start %s in %s: %w", path, p.workdir, err)
	}
	killJob := process.Mark()
	kill := func() {
		process.Signal(syscall.SIGKILL)
		killJob()
	}
	started(process)
	_, _ = toStdin.WriteString("\n") // if bash has died, Wait says so
	return stdio.Process{Stdin: toStdin, Stdout: fromStdout, Stderr: fromStderr, Wait: process.Status, Kill: kill}, nil
}

func closeFiles(files ...*os.File) {
	for _, f := range files {
		f.Close() // a nil file only returns an error
	}
}
