package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/backend"
)

// processes is the [backend.Backend] that runs each guest as a process of this machine.
type processes struct {
	p *Provider

	// These, if set, take the place of a sandbox's id and spec. See [Provider.startIn].
	fixedFolder folder
	fixedRecipe *recipe
}

// startIn starts a guest in any folder, such as a probe's or a layer's, and links to it.
func (p *Provider) startIn(ctx context.Context, f folder, r *recipe) (sandbox.Hand, error) {
	return backend.NewProvider(processes{p: p, fixedFolder: f, fixedRecipe: r}).Start(ctx, sandbox.Spec{ID: "fixed"})
}

func (b processes) folder(id string) folder {
	return cmp.Or(b.fixedFolder, folder(filepath.Join(b.p.cfg.Dir, id)))
}

func (b processes) Create(ctx context.Context, spec sandbox.Spec) error {
	f := b.folder(spec.ID)
	if b.fixedRecipe != nil {
		return b.p.launch(ctx, f, b.fixedRecipe)
	}
	r, err := b.p.recipe(spec)
	if err != nil {
		return err
	}
	if r.image != nil {
		if _, err := os.Stat(f.path(r.upper())); err == nil {
			return b.p.restartImage(ctx, f, r)
		}
	}
	return b.p.launch(ctx, f, r)
}

func (b processes) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	return b.folder(id).dial(ctx)
}

func (b processes) Stop(ctx context.Context, id string) error { return b.folder(id).stop(ctx) }

func (b processes) Destroy(ctx context.Context, id string) error { return b.folder(id).destroy(ctx) }

// Explain never asks for another try, because a guest's socket listens before the guest starts.
func (b processes) Explain(ctx context.Context, id string, cause error) error {
	f := b.folder(id)
	_ = f.stop(ctx) // so that the log is whole; the caller stops it again, and reports a failure
	log, _ := os.ReadFile(f.path(logFile))
	if len(log) == 0 {
		return cause
	}
	reason, _, _ := strings.Cut(string(log), "\n")
	return errors.New(reason)
}
