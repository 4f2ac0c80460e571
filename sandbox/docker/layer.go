package docker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/sandbox"
)

// layerImage names the image that is a layer over another.
func (p *Provider) layerImage(layer, base string) string {
	return p.name("layer", layer) + ":" + digest(base)
}

// HasLayer implements [sandbox.Layerer].
func (p *Provider) HasLayer(ctx context.Context, spec sandbox.Spec) (bool, error) {
	base, err := p.image(spec)
	if err == nil {
		err = p.engine.call(ctx, http.MethodGet, "/images/"+p.layerImage(spec.Layer, base)+"/json", nil, nil)
	}
	if refused(err, http.StatusNotFound) {
		return false, nil
	}
	return err == nil, err
}

// BuildLayer implements [sandbox.Layerer]. Commands run as root, as in a Dockerfile,
// and the container becomes an image.
func (p *Provider) BuildLayer(ctx context.Context, spec sandbox.Spec, install func(sandbox.Hand) error) (err error) {
	base, err := p.image(spec)
	if err = cmp.Or(err, guest.CheckLayer(spec.Layer)); err != nil {
		return err
	}
	spec.ID = builder(spec.Layer)
	if err := p.Destroy(ctx, spec.ID); err != nil { // a server may have died while it built
		return err
	}
	defer func() { err = errors.Join(err, p.Destroy(context.WithoutCancel(ctx), spec.ID)) }()
	link, err := p.start(ctx, spec, true)
	if err != nil {
		return err
	}
	defer link.Close()
	if err := install(link); err != nil {
		return err
	}
	if err := p.engine.call(ctx, http.MethodPost, "/containers/"+p.name(spec.ID)+"/stop?t=0", nil, nil); err != nil {
		return err
	}
	query := url.Values{"container": {p.name(spec.ID)}, "repo": {p.name("layer", spec.Layer)}, "tag": {digest(base)}}
	return p.engine.stream(ctx, http.MethodPost, "/commit?"+query.Encode(), object{}, func(io.Reader) error { return nil })
}

func builder(layer string) string { return "build_" + layer }

// RemoveLayer implements [sandbox.Layerer].
func (p *Provider) RemoveLayer(ctx context.Context, name string) error {
	if err := guest.CheckLayer(name); err != nil {
		return err
	}
	var images []struct{ ID string }
	err := errors.Join(p.Destroy(ctx, builder(name)),
		p.engine.call(ctx, http.MethodGet, "/images/json?filters="+url.QueryEscape(`{"reference":["`+p.name("layer", name)+`"]}`), nil, &images))
	for _, image := range images {
		err = errors.Join(err, p.engine.remove(ctx, "/images/"+image.ID))
	}
	return err
}
