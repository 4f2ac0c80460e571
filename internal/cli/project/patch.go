package project

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Folder is a folder on this machine that changes are applied to.
type Folder struct {
	Dir string // absolute
	// Key distinguishes this folder from every other, on any machine, that takes changes from the same [Copy].
	Key string
}

// OpenFolder returns a folder that exists.
func OpenFolder(dir string) (*Folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, cmp.Or(err, fmt.Errorf("%s is not a folder", dir))
	}
	return &Folder{Dir: dir}, nil
}

// takes reports whether a patch has changes, and would apply.
func (f *Folder) takes(ctx context.Context, patch []byte, flags ...string) bool {
	if len(patch) == 0 {
		return false
	}
	_, err := apply(ctx, f.Dir, patch, append(flags, "--check")...)
	return err == nil
}

// Apply applies a patch, completely or not at all. A sandbox wrote the patch, so nothing in it
// may lead outside the folder. Git checks paths but not symlinks, so Apply first tries the
// patch on a copy of the affected files.
func (f *Folder) Apply(ctx context.Context, patch []byte) error {
	if bytes.Contains(patch, []byte("\nrename ")) || bytes.Contains(patch, []byte("\ncopy ")) {
		return errors.New("the patch moves a file, which none that Wakeful asks for does")
	}
	trial, err := os.MkdirTemp("", "wakeful-patch")
	if err != nil {
		return err
	}
	defer os.RemoveAll(trial)
	counts, err := apply(ctx, trial, patch, "--numstat", "-z")
	if err != nil {
		return err
	}
	var names []string
	for _, line := range splitNUL(counts) {
		fields := strings.SplitN(line, "\t", 3)
		name := fields[len(fields)-1]
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the patch changes %.200q, which is outside the project", name)
		}
		names = append(names, name)
		_ = f.copyTo(trial, name) // the trial fails if that matters
	}
	if _, err := apply(ctx, trial, patch); err != nil {
		return err
	}
	for _, name := range names {
		target, err := os.Readlink(filepath.Join(trial, name))
		if err == nil && (!staysInside(name, target) || slices.Contains(strings.Split(strings.ToLower(target), "/"), ".git")) {
			return fmt.Errorf("the patch makes %.200q a link that leads outside the project, or into .git", name)
		}
	}
	_, err = apply(context.WithoutCancel(ctx), f.Dir, patch) // killed, git would leave half
	return err
}

// apply runs outside any repository, so that paths start at dir and no line ending is converted.
func apply(ctx context.Context, dir string, patch []byte, flags ...string) ([]byte, error) {
	return git(ctx, dir, bytes.NewReader(patch), append([]string{"--git-dir", os.DevNull, "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn"}, flags...)...)
}

func (f *Folder) copyTo(dir, name string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	from := filepath.Join(f.Dir, name)
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	if target, err := os.Readlink(from); err == nil {
		return root.Symlink(target, name)
	} else if !info.Mode().IsRegular() {
		return nil
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return root.WriteFile(name, content, info.Mode().Perm())
}
