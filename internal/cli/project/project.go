// Package project copies a folder into a sandbox, with its git history, and brings
// its changes back as a patch. Git decides what is ignored, and applies the patch.
//
// A [Project] is the folder as it goes in, and a [Package] its archive. A [Copy] is
// what the sandbox has, and a [Folder] any place on a host that takes its changes.
package project

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A Project is a folder, and the files in it that git does not ignore.
type Project struct {
	Dir   string
	Files []string
	Size  int64
	// Outside lists the links that are left out, because they lead out of the folder.
	Outside []string

	folders []string // those that may have a history: the project's own, submodules and repositories within
}

// maxFiles is the most files that fit in a checkpoint, together with their copies in git.
const maxFiles = 400_000

// Open lists a folder's files. It need not be a repository.
func Open(ctx context.Context, folder *Folder) (*Project, error) {
	p := &Project{Dir: folder.Dir}
	return p, p.add(ctx, ".")
}

func (p *Project) add(ctx context.Context, folder string) error {
	p.folders = append(p.folders, folder)
	names, err := listFiles(ctx, filepath.Join(p.Dir, folder))
	for _, name := range names {
		name = path.Join(folder, name)
		switch info, absent := os.Lstat(filepath.Join(p.Dir, name)); {
		case err != nil || absent != nil: // git lists what has been deleted too
		case len(p.Files) == maxFiles:
			return fmt.Errorf("it has more than %d files that git does not ignore", maxFiles)
		case info.IsDir() && name != folder: // a repository of its own
			err = p.add(ctx, name)
		case info.Mode().IsRegular():
			p.Files, p.Size = append(p.Files, name), p.Size+info.Size()
		case info.Mode()&fs.ModeSymlink != 0:
			if target, _ := os.Readlink(filepath.Join(p.Dir, name)); staysInside(name, target) {
				p.Files = append(p.Files, name)
			} else {
				p.Outside = append(p.Outside, name)
			}
		}
	}
	return err
}

// staysInside allows ".." only at a target's start, since what precedes it could be a link.
func staysInside(name, target string) bool {
	clean := path.Clean(target)
	return !path.IsAbs(target) && strings.Count(clean, "..") == strings.Count(target, "..") && filepath.IsLocal(path.Join(path.Dir(name), clean))
}

func listFiles(ctx context.Context, dir string) ([]string, error) {
	list := []string{"ls-files", "-z", "--cached", "--others", "--exclude-standard"}
	out, err := git(ctx, dir, nil, list...)
	isOutside := err != nil && !errors.Is(err, exec.ErrNotFound) // of any repository
	if isOutside || len(out) == 0 && isIgnored(ctx, dir) {
		var spare string
		if spare, err = os.MkdirTemp("", "wakeful-git"); err != nil {
			return nil, err
		}
		defer os.RemoveAll(spare)
		if _, err = git(ctx, spare, nil, "init", "--quiet", "--bare"); err == nil {
			out, err = git(ctx, dir, nil, append([]string{"--git-dir", spare, "--work-tree", "."}, list...)...)
		}
	}
	names := splitNUL(out)
	slices.Sort(names)
	return slices.Compact(names), err
}

// isIgnored reports whether a repository ignores a folder as a whole, and not just each file in it.
func isIgnored(ctx context.Context, dir string) bool {
	dir, _ = filepath.EvalSymlinks(dir) // git has just run in it
	_, err := git(ctx, dir, nil, "check-ignore", "--quiet", dir)
	return err == nil
}

func splitNUL(list []byte) []string {
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == 0 })
}

func git(ctx context.Context, dir string, input io.Reader, args ...string) ([]byte, error) {
	return output(gitCommand(ctx, dir, input, args...))
}

func gitCommand(ctx context.Context, dir string, input io.Reader, args ...string) *exec.Cmd {
	// The folder may be an untrusted repository, whose config could name a program for git to run.
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false", "-c", "protocol.allow=never"}, args...)...)
	cmd.Dir = dir
	cmd.Stdin = input
	return cmd
}

func output(cmd *exec.Cmd) ([]byte, error) {
	out, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("git: %.2000s", bytes.TrimSpace(failure.Stderr))
	}
	return out, err
}
