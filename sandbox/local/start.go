package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local/internal/instance"
)

// start runs a new instance in place of whatever there is, and links to it.
func (p *Provider) start(ctx context.Context, f folder, spec sandbox.Spec, grace time.Duration) (*guest.Link, error) {
	r, err := p.recipe(spec)
	if err != nil {
		return nil, err
	}
	if r.image == nil {
		return p.startFrom(ctx, f, r, grace)
	}
	_, unused := os.Stat(f.path(r.upper()))
	link, err := p.startFrom(ctx, f, r, grace)
	if unused != nil {
		return link, err
	}
	// An earlier instance may have broken its system for good, so that it must begin anew.
	if err == nil {
		trial, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err = link.Try(trial, "echo ready"); err == nil {
			return link, nil
		}
		link.Close()
	}
	if ctx.Err() != nil {
		return nil, err
	}
	return p.startAnew(ctx, f, r, grace)
}

// startAnew starts a sandbox without its changes to its image. It keeps them if they were not the trouble.
func (p *Provider) startAnew(ctx context.Context, f folder, r *recipe, grace time.Duration) (*guest.Link, error) {
	upper := f.path(r.upper())
	aside := upper + ".broken"
	if err := f.stop(ctx); err != nil {
		return nil, err
	}
	if err := errors.Join(removeAll(aside), os.Rename(upper, aside)); err != nil {
		return nil, err
	}
	link, err := p.startFrom(ctx, f, r, grace)
	if err != nil {
		return nil, errors.Join(err, removeAll(upper), os.Rename(aside, upper))
	}
	link.Reset.Store(true)
	_ = removeAll(aside) // or else it goes with the sandbox
	return link, nil
}

func (p *Provider) startFrom(ctx context.Context, f folder, r *recipe, grace time.Duration) (*guest.Link, error) {
	if err := p.launch(ctx, f, r, grace); err != nil {
		return nil, err
	}
	link, err := f.join(ctx)
	if err == nil {
		return link, nil
	}
	stopErr := f.stop(context.WithoutCancel(ctx))
	if said, _ := os.ReadFile(f.path(logFile)); len(said) > 0 && ctx.Err() == nil {
		reason, _, _ := strings.Cut(string(said), "\n")
		err = errors.New(reason)
	}
	return nil, errors.Join(err, stopErr)
}

// launch starts the hand. The lock and the socket exist before it does, and it
// needs nothing more from this process, which may therefore die at any point.
func (p *Provider) launch(ctx context.Context, f folder, r *recipe, grace time.Duration) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	lock, err := f.vacate(ctx)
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

	cfg := p.handConfig(f, r)
	cfg.Instance = newInstance()
	cfg.Grace = grace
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
		err = startHand(cmd, cgroups)
	}
	if err != nil {
		cgroups.remove()
		return fmt.Errorf("start the hand: %w", err)
	}
	go func() {
		_ = reap(cmd) // a hand that failed has said why in its log
		cgroups.remove()
	}()
	return nil
}

// startHand passes on the count of out-of-memory kills, to which a jail has no path.
func startHand(cmd *exec.Cmd, cgroups hierarchies) error {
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
	plan.Cgroups = cgroups.entrances()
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
