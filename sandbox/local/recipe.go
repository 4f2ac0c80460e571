package local

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/sandbox"
)

// Further parts of a sandbox's folder.
const (
	shelfDir    = "mnt"
	packagesDir = "packages" // only in a layer's folder
)

// A recipe is a [sandbox.Spec] whose image and layer have been looked up.
type recipe struct {
	mounts   []sandbox.Mount
	image    *image // nil for the host's system
	layer    folder // empty for none
	building bool   // the sandbox is building the layer

	grace       time.Duration // zero for the provider's default
	systemReset bool          // the changes to the image have just been undone
}

func (p *Provider) recipe(spec sandbox.Spec) (*recipe, error) {
	name := cmp.Or(spec.Image, p.cfg.Images[0])
	if !slices.Contains(p.cfg.Images, name) {
		return nil, fmt.Errorf("the image %q is no longer allowed; start the server with --sandbox-image for it", name)
	}
	r := &recipe{mounts: spec.Mounts, image: p.images[name]}
	if spec.Layer != "" {
		r.layer = folder(filepath.Join(p.cfg.Dir, layerPrefix+spec.Layer+"-"+r.baseID(p.cfg.Unisolated)))
	}
	return r, guest.CheckSpec(spec)
}

// baseID names what lies beneath the layer. Paths differ without isolation, and packages
// record their paths.
func (r *recipe) baseID(unisolated bool) string {
	switch {
	case r.image != nil:
		return r.image.ID
	case unisolated:
		return "none"
	}
	return Host
}

// upper names the folder of a sandbox's changes to its image. They fit no other image.
func (r *recipe) upper() string { return "root-" + r.image.ID }

// folders lists what the sandbox's folder must hold, parents first.
func (r *recipe) folders() []string {
	names := slices.Collect(maps.Keys(privateDirs))
	if len(r.mounts) > 0 {
		names = append(names, shelfDir)
	}
	for _, m := range r.mounts {
		names = append(names, filepath.Join(shelfDir, m.Name))
	}
	if r.building {
		names = append(names, packagesDir)
	}
	if r.image != nil {
		names = append(names, r.upper(), r.upper()+".work")
	}
	return names
}

// addTo gives a jail the mounts, the packages and the image.
func (r *recipe) addTo(plan *jail.Plan, f folder) {
	add := func(writable bool, source, target string) {
		m := jail.Mount{Source: source, Target: target}
		if writable {
			plan.Private = append(plan.Private, m)
		} else {
			plan.Shown = append(plan.Shown, m)
		}
	}
	for _, m := range r.mounts {
		plan.Shelf = f.path(shelfDir)
		add(m.Writable, filepath.Join(plan.Shelf, m.Name), filepath.Join(mnt.Dir, m.Name))
	}
	if r.layer != "" {
		add(r.building, r.layer.path(packagesDir), guest.PackagesDir)
	}
	if r.image == nil {
		return
	}
	plan.Overlay = &jail.Overlay{Lower: []string{r.image.root}, Upper: f.path(r.upper()), Work: f.path(r.upper() + ".work")}
	if r.layer != "" && !r.building {
		plan.Overlay.Lower = []string{r.layer.path(r.upper()), r.image.root}
	}
	add(false, plan.Overlay.Upper, changesDir)
}

// changesDir shows the guest what a sandbox has written to its image, so that it can be measured.
const changesDir = jail.OwnDir + "/changes"
