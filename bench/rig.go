package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const module = "github.com/wakeful/wakeful"

// A rig is the stand-in model, a build of Wakeful, and the processes that use them.
type rig struct {
	dir, binary string
	model       standIn
	modelURL    string

	cleanUps []func() error
}

// open starts the rig. The caller must undo it, even after an error.
func (r *rig) open(ctx context.Context) (err error) {
	if r.dir, err = os.MkdirTemp("", "wakeful-bench-"); err != nil {
		return err
	}
	r.later(func() error { return os.RemoveAll(r.dir) })
	model := httptest.NewServer(&r.model)
	r.later(func() error { model.Close(); return nil })
	r.modelURL, r.binary = model.URL, filepath.Join(r.dir, "wakeful")

	build := exec.CommandContext(ctx, "go", "build", "-o", r.binary, module+"/cmd/wakeful")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build Wakeful: %w\n%s", err, out)
	}
	return nil
}

func (r *rig) later(fn func() error) { r.cleanUps = append(r.cleanUps, fn) }

// undo runs all clean-ups but the first so many.
func (r *rig) undo(keep int) (err error) {
	for _, fn := range slices.Backward(r.cleanUps[keep:]) {
		err = errors.Join(err, fn())
	}
	r.cleanUps = r.cleanUps[:keep]
	return err
}

type process struct {
	pid    int
	stdin  io.Writer
	stdout io.Reader
	stop   func() error
}

// start runs a program with nothing in its environment but env. Its caller must stop it.
func start(env []string, program string, args ...string) (p process, err error) {
	cmd := exec.Command(program, args...)
	cmd.Env = append([]string{}, env...)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = apart()
	p.stop = func() error { return nil }
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		p.stdout, err = cmd.StdoutPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return p, err
	}
	p.pid, p.stop = cmd.Process.Pid, sync.OnceValue(func() error {
		_ = cmd.Process.Signal(syscall.SIGTERM) // if it has ended, its user has found that out
		_ = cmd.Wait()
		return nil
	})
	return p, nil
}

// address returns the one that a server prints.
func (p process) address() (string, error) {
	for lines := bufio.NewScanner(p.stdout); lines.Scan(); {
		if _, url, ok := strings.Cut(lines.Text(), "listening on "); ok {
			return url, nil
		}
	}
	return "", errors.New("a server ended before it listened")
}
