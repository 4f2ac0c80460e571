package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
)

const (
	// probePrefix begins the name of a probe's folder; no sandbox id has a hyphen.
	probePrefix = "probe-"
	probeWait   = time.Minute

	orUnisolated = "Or pass --sandbox docker to use a Docker engine, or --sandbox none to run commands with no isolation"
)

// probe runs a command in a sandbox made for the purpose.
func (p *Provider) probe(ctx context.Context) error {
	if !slices.ContainsFunc(p.cfg.searchPath(), func(dir string) bool {
		_, err := exec.LookPath(filepath.Join(dir, "bash"))
		return err == nil
	}) {
		return errors.New("sandboxes need bash, and this machine has none in /bin, /usr/bin or /usr/local/bin: " +
			"install it with the system's package manager")
	}
	p.sweepProbes(ctx)

	err := p.tryCommand(ctx, Host)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil || p.cfg.Unisolated {
		return fmt.Errorf("cannot start a sandbox: %w", err)
	}
	return fmt.Errorf("%w (%w): %s\n%s", ErrUnavailable, err, thisHost().diagnose(err.Error()), orUnisolated)
}

func (p *Provider) tryCommand(ctx context.Context, image string) (err error) {
	f := folder(filepath.Join(p.cfg.Dir, probePrefix+newInstance()))
	defer func(ctx context.Context) { err = cmp.Or(err, f.destroy(ctx)) }(context.WithoutCancel(ctx))
	ctx, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	hand, err := p.startIn(ctx, f, &recipe{image: p.images[image], grace: probeWait})
	if err != nil {
		return err
	}
	defer hand.Close()
	p.transparent = guest.IsTransparent(hand)

	// In a jail, the score shows that the shell has read limitsScript.
	command := `[ "$(</proc/self/oom_score_adj)" = 1000 ] && echo ready`
	if p.cfg.Unisolated {
		command = "echo ready"
	}
	return guest.Try(ctx, hand, command)
}

// sweepProbes removes what servers that were killed while probing have left.
func (p *Provider) sweepProbes(ctx context.Context) {
	entries, _ := os.ReadDir(p.cfg.Dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), probePrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > probeWait {
			_ = folder(filepath.Join(p.cfg.Dir, entry.Name())).destroy(ctx) // the next start tries again
		}
	}
}
