package shell

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// profileTimeout is how long the profile may take to run.
const profileTimeout = 5 * time.Second

// profileCheck shows that a shell can still run a command, print, and find programs. It also
// undoes a cd, since a new shell starts in the workdir.
const profileCheck = `\builtin cd -- %s && \builtin type -P bash >/dev/null && \builtin echo profile-ok`

// UseHome makes each new shell read the profile in a home folder. bins are the folders there
// that begin PATH, which plain shells search last. UseHome must be called before any command runs.
func (p *Pool) UseHome(home string, bins []string) {
	p.profileDir = home
	homePath := strings.Join(bins, ":")
	if systemPath, found := strings.CutPrefix(getenv(p.env, "PATH"), homePath+":"); found && home != "" {
		p.plainEnv = slices.DeleteFunc(slices.Clone(p.env), func(v string) bool { return strings.HasPrefix(v, "PATH=") })
		p.plainEnv = append(p.plainEnv, "PATH="+systemPath+":"+homePath)
	}
}

// profiles returns the files that a login shell would read, and then .bashrc, to which most
// installers add their lines.
func (p *Pool) profiles() (files []string) {
	if p.profileDir == "" {
		return nil
	}
	for _, alternatives := range [][]string{{".bash_profile", ".bash_login", ".profile"}, {".bashrc"}} {
		for _, name := range alternatives {
			file := filepath.Join(p.profileDir, name)
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				files = append(files, file)
				break
			}
		}
	}
	return files
}

// start returns a new shell that has read the profile, unless it is plain. If the profile breaks
// the shell, start returns a shell without it, so that a command can mend the file. problem says
// what went wrong.
func (p *Pool) start(ctx context.Context, plain bool) (b *bash, problem string, err error) {
	if plain {
		b, err = startBash(p.tree, p.workdir, p.plainEnv)
		return b, "", err
	}
	if b, err = startBash(p.tree, p.workdir, p.env); err != nil {
		return nil, "", err
	}
	limited, cancel := context.WithTimeout(ctx, profileTimeout)
	defer cancel()
	for _, file := range p.profiles() {
		complaint, damage := p.source(limited, b, file)
		if complaint != "" {
			problem = fmt.Sprintf("%s failed: %.300q", file, complaint)
		}
		if damage == "" {
			continue
		}
		b.close()
		if ctx.Err() != nil {
			return nil, "", ctx.Err()
		}
		b, err = startBash(p.tree, p.workdir, p.env)
		return b, fmt.Sprintf("%s %s, so this shell has read no profile. Mend the file, and restart the shell.", file, damage), err
	}
	return b, problem, nil
}

// source has a shell read a file. complaint is the output of a file that failed, and damage
// says why the shell is of no more use.
func (p *Pool) source(ctx context.Context, b *bash, file string) (complaint, damage string) {
	run := func(command string) (Outcome, error) {
		out, err := newCapture(output{archive: p.archive, rendered: true}, p.pipes)
		if err != nil {
			return Outcome{}, err
		}
		defer out.close()
		return b.run(ctx, p.variableUpdates(b), command, out), nil
	}
	read, err := run(`\builtin source -- ` + Quote(file))
	switch {
	case err != nil:
		return "", "could not be read (" + err.Error() + ")"
	case read.Stopped:
		return "", fmt.Sprintf("did not finish in %v", profileTimeout)
	case read.Ended:
		return "", "ended the shell"
	}
	check, err := run(fmt.Sprintf(profileCheck, Quote(p.workdir)))
	if err != nil || check.Stopped || check.Ended || !strings.Contains("\n"+check.Output, "\nprofile-ok\n") {
		return "", "left the shell unable to find programs or to print"
	}
	if read.Status != 0 {
		complaint = strings.TrimSpace(read.Output)
	}
	return complaint, ""
}
