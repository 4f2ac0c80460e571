package docker

import (
	"context"
	"errors"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/sandbox"
)

// layerImage returns the name of the image that holds a layer over a base image.
func (p *Provider) layerImage(layer, base string) string {
	return p.name("layer", layer) + ":" + digest(base)
}

// builderID returns the id of the sandbox in which a layer is built.
func builderID(layer string) string { return "build_" + layer }

// HasLayer implements [sandbox.Layerer].
func (p *Provider) HasLayer(ctx context.Context, spec sandbox.Spec) (bool, error) {
	base, err := p.baseImage(spec)
	if err != nil {
		return false, err
	}
	_, err = p.engine.api.ImageInspect(ctx, p.layerImage(spec.Layer, base))
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// BuildLayer implements [sandbox.Layerer]. Commands run as root, as in a Dockerfile,
// and the container becomes an image.
func (p *Provider) BuildLayer(ctx context.Context, spec sandbox.Spec, install func(sandbox.Hand) error) error {
	base, err := p.baseImage(spec)
	if err != nil {
		return err
	}
	if err := guest.CheckLayer(spec.Layer); err != nil {
		return err
	}
	spec.ID = builderID(spec.Layer)
	return containers{p: p, building: true}.withTemporary(ctx, spec, func(hand sandbox.Hand) error {
		if err := install(hand); err != nil {
			return err
		}
		if _, err := p.engine.api.ContainerStop(ctx, p.name(spec.ID), client.ContainerStopOptions{Timeout: new(0)}); err != nil {
			return err
		}
		_, err := p.engine.transfers.ContainerCommit(ctx, p.name(spec.ID), client.ContainerCommitOptions{
			Reference: p.layerImage(spec.Layer, base),
			Config:    new(container.Config),
		})
		return err
	})
}

// RemoveLayer implements [sandbox.Layerer].
func (p *Provider) RemoveLayer(ctx context.Context, name string) error {
	if err := guest.CheckLayer(name); err != nil {
		return err
	}
	images, err := p.engine.api.ImageList(ctx, client.ImageListOptions{Filters: client.Filters{}.Add("reference", p.name("layer", name))})
	err = errors.Join(err, p.Destroy(ctx, builderID(name)))
	for _, image := range images.Items {
		err = errors.Join(err, p.engine.removeImage(ctx, image.ID))
	}
	return err
}
