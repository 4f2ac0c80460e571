package local

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/sandbox"
)

// layerPrefix begins the name of a layer's folder, which is what remains of the sandbox that
// built the layer.
const layerPrefix = "layer-"

// HasLayer implements [sandbox.Layerer].
func (p *Provider) HasLayer(_ context.Context, spec sandbox.Spec) (bool, error) {
	r, err := p.recipe(spec)
	return err == nil && r.layer != "" && readText(r.layer.path(completeFile)) != "", err
}

// BuildLayer implements [sandbox.Layerer].
func (p *Provider) BuildLayer(ctx context.Context, spec sandbox.Spec, install func(sandbox.Hand) error) (err error) {
	r, err := p.recipe(spec)
	err = cmp.Or(err, guest.CheckLayer(spec.Layer))
	if err != nil {
		return err
	}
	f := r.layer
	if err := f.destroy(ctx); err != nil { // a server may have died while it built
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.destroy(context.WithoutCancel(ctx)))
		}
	}()
	r.building = true
	r.grace = probeWait
	hand, err := p.startIn(ctx, f, r)
	if err != nil {
		return err
	}
	defer hand.Close()
	if err := install(hand); err != nil {
		return err
	}
	if err := f.stop(ctx); err != nil {
		return err
	}
	for name := range privateDirs {
		if err := removeAll(f.path(name)); err != nil {
			return err
		}
	}
	return errors.Join(os.Remove(f.path(lockFile)), f.markComplete(spec.Layer))
}

// RemoveLayer implements [sandbox.Layerer].
func (p *Provider) RemoveLayer(ctx context.Context, name string) error {
	if err := guest.CheckLayer(name); err != nil {
		return err
	}
	entries, err := os.ReadDir(p.cfg.Dir)
	for _, entry := range entries {
		f := folder(filepath.Join(p.cfg.Dir, entry.Name()))
		if strings.HasPrefix(entry.Name(), layerPrefix+name+"-") {
			err = errors.Join(err, os.RemoveAll(f.path(completeFile)), f.destroy(ctx))
		}
	}
	return err
}
