package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/sandbox/local/internal/instance"
)

// restartImage starts a sandbox that has changes to its image. An earlier instance may have
// broken the system permanently, so restartImage tries a command. If the command fails, it
// starts the sandbox without those changes.
func (p *Provider) restartImage(ctx context.Context, f folder, r *recipe) error {
	hand, err := p.startIn(ctx, f, r)
	if err == nil {
		trial, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		err = guest.Try(trial, hand, "echo ready")
		hand.Close()
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	return p.resetImage(ctx, f, r)
}

// resetImage starts a sandbox without its changes to its image. If that fails too, the
// changes were not the cause, and are put back.
func (p *Provider) resetImage(ctx context.Context, f folder, r *recipe) error {
	upper := f.path(r.upper())
	aside := upper + ".broken"
	if err := f.stop(ctx); err != nil {
		return err
	}
	if err := errors.Join(removeAll(aside), os.Rename(upper, aside)); err != nil {
		return err
	}
	r.systemReset = true
	hand, err := p.startIn(ctx, f, r)
	if err != nil {
		return errors.Join(err, f.stop(context.WithoutCancel(ctx)), removeAll(upper), os.Rename(aside, upper))
	}
	hand.Close()
	_ = removeAll(aside) // on failure, it is removed with the sandbox
	return nil
}

// launch starts the guest. The lock and the socket are created first, and the guest needs
// nothing more from this process, which may therefore die at any point.
func (p *Provider) launch(ctx context.Context, f folder, r *recipe) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	lock, err := f.stopAndLock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	origin, err := f.openOrigin()
	if err != nil {
		return err
	}
	defer origin.Close()
	if err := p.makeFolders(f, r.folders()); err != nil {
		return err
	}
	socket, err := f.listen()
	if err != nil {
		return err
	}
	defer socket.Close()
	log, err := os.OpenFile(f.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	cfg := p.guestConfig(f, r)
	cfg.Instance = newInstance()
	cfg.Grace = cmp.Or(r.grace, p.cfg.Grace)
	cfg.SystemReset = r.systemReset
	encoded, err := json.Marshal(cfg)
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{
		Path:        fdPath(instance.ProgramFD),
		Args:        []string{instance.Name},
		Env:         []string{instance.ConfigVariable + "=" + string(encoded), "GOMAXPROCS=2"},
		Dir:         "/",
		Stderr:      log,
		ExtraFiles:  []*os.File{socket, lock, origin, p.program},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	cgroups := p.cgroups.child(cfg.Instance)
	if !p.cfg.Unisolated {
		err = p.confine(cmd, f, r, cgroups)
	}
	if err == nil {
		err = startGuest(cmd, cgroups)
	}
	if err != nil {
		cgroups.remove()
		return fmt.Errorf("start the guest: %w", err)
	}
	go func() {
		_ = reap(cmd) // a guest that failed has said why in its log
		cgroups.remove()
	}()
	return nil
}

// startGuest starts the guest with a descriptor for the cgroup's count of out-of-memory kills,
// which has no path inside a jail.
func startGuest(cmd *exec.Cmd, cgroups hierarchies) error {
	events, err := os.Open(cmp.Or(cgroups.memoryEvents(), os.DevNull))
	if err != nil {
		return err
	}
	defer events.Close()
	cmd.ExtraFiles = append(cmd.ExtraFiles, events)
	return cmd.Start()
}

func (p *Provider) confine(cmd *exec.Cmd, f folder, r *recipe, cgroups hierarchies) error {
	if err := cgroups.record(f.path(cgroupsFile)); err != nil {
		return err
	}
	if err := cgroups.create(p.cfg.Memory, p.cfg.Processes+guest.Threads); err != nil {
		return err
	}
	plan := p.plan(f, r)
	if err := p.addNetwork(&plan, f); err != nil {
		return err
	}
	plan.Cgroups = cgroups.joinFiles()
	return jail.Confine(cmd, plan)
}

// makeFolders also undoes what an earlier instance did to their modes.
func (p *Provider) makeFolders(f folder, names []string) error {
	uid, gid := jail.Owner()
	for _, name := range names {
		path := f.path(name)
		if err := errors.Join(os.MkdirAll(path, 0o755), os.Chmod(path, 0o755)); err != nil {
			return err
		}
		if p.cfg.Unisolated || uid == os.Geteuid() {
			continue
		}
		if err := os.Chown(path, uid, gid); err != nil {
			return fmt.Errorf("%w; root runs sandboxes as uid %d, so start Wakeful as an ordinary user here", err, uid)
		}
	}
	return nil
}

func fdPath(fd uintptr) string { return fmt.Sprint("/proc/self/fd/", fd) }
