package docker

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/backend"
	"github.com/wakeful/wakeful/sandbox/docker/internal/inside"
)

// containers is the provider's [backend.Backend]. A container lasts from a sandbox's start
// to its stop, so each start has the server's current settings. Volumes keep the files.
type containers struct {
	p        *Provider
	building bool // commands run as root, to build a layer
}

// Create implements [backend.Backend].
func (c containers) Create(ctx context.Context, spec sandbox.Spec) error {
	image, err := c.p.baseImage(spec)
	if err != nil {
		return err
	}
	if spec.Layer != "" && !c.building {
		image = c.p.layerImage(spec.Layer, image)
	}
	if err := c.Stop(ctx, spec.ID); err != nil {
		return err
	}
	if err := c.removeStaleState(ctx, spec.ID); err != nil {
		return err
	}
	if err := c.start(ctx, c.p.container(spec, image, c.building)); err != nil {
		return errors.Join(err, c.Stop(context.WithoutCancel(ctx), spec.ID))
	}
	return nil
}

func (c containers) start(ctx context.Context, container client.ContainerCreateOptions) error {
	if err := c.p.engine.createContainer(ctx, container); err != nil {
		return err
	}
	if err := c.checkRuntime(ctx, container.Name); err != nil {
		return err
	}
	if err := c.p.uploadProgram(ctx, container.Name, container.Config.Image); err != nil {
		return err
	}
	_, err := c.p.engine.api.ContainerStart(ctx, container.Name, client.ContainerStartOptions{})
	return err
}

// checkRuntime makes sure that a container has the runtime that was asked for. Podman
// ignores the request, and would give less isolation without a word.
func (c containers) checkRuntime(ctx context.Context, name string) error {
	want := c.p.cfg.Runtime
	if want == "" {
		return nil
	}
	found, err := c.p.engine.inspect(ctx, name)
	if err == nil && (found.HostConfig == nil || found.HostConfig.Runtime != want) {
		return fmt.Errorf("the engine ignores --docker-runtime, or the runtime %q is unknown to it; with Podman, choose the runtime in containers.conf instead", want)
	}
	return err
}

// removeStaleState removes the state volume if the workdir's volume is gone. The state says
// which checkpoint the workdir holds, and the engine is about to create an empty workdir.
func (c containers) removeStaleState(ctx context.Context, id string) error {
	_, err := c.p.engine.api.VolumeInspect(ctx, c.p.name(id, workdirVolume), client.VolumeInspectOptions{})
	if errdefs.IsNotFound(err) {
		return c.p.engine.removeVolume(ctx, c.p.name(id, stateVolume))
	}
	return err
}

// Dial implements [backend.Backend]. It starts a relay in the container.
func (c containers) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	stream, err := c.p.engine.exec(ctx, c.p.name(id), client.ExecCreateOptions{
		Cmd:        []string{inside.GuestPath, inside.AsRelay},
		User:       fmt.Sprintf("%d:%[1]d", inside.RelayID),
		WorkingDir: "/",
		Env:        []string{"GOMAXPROCS=1"},
	})
	if errdefs.IsNotFound(err) || errdefs.IsConflict(err) || err != nil && c.hasEnded(ctx, id) {
		return nil, sandbox.ErrNotRunning
	}
	return stream, err
}

// hasEnded is for Podman, which answers an exec in an ended container with a general error.
func (c containers) hasEnded(ctx context.Context, id string) bool {
	found, err := c.p.engine.inspect(ctx, c.p.name(id))
	return err == nil && found.State != nil && !found.State.Running
}

// Explain implements [backend.Explainer]. The relay has already waited for the guest.
func (c containers) Explain(ctx context.Context, id string, cause error) error {
	if output := c.p.engine.errorOutput(ctx, c.p.name(id)); output != "" {
		cause = fmt.Errorf("the guest said %q", output)
	}
	if c.p.program.dynamic {
		return fmt.Errorf("%w; this build of Wakeful needs a C library that the image may lack, so build it with CGO_ENABLED=0", cause)
	}
	return cause
}

// Stop implements [backend.Backend].
func (c containers) Stop(ctx context.Context, id string) error {
	return c.p.engine.removeContainer(ctx, c.p.name(id))
}

// Destroy implements [backend.Backend].
func (c containers) Destroy(ctx context.Context, id string) error {
	if err := c.Stop(ctx, id); err != nil {
		return err
	}
	// The state goes first, so that it never describes a workdir that is gone.
	if err := c.p.engine.removeVolume(ctx, c.p.name(id, stateVolume)); err != nil {
		return err
	}
	volumes, err := c.p.engine.volumes(ctx, c.p.name(id, ""))
	if err != nil {
		return err
	}
	for _, name := range volumes {
		if err := c.p.engine.removeVolume(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// withTemporary calls use with a new sandbox, and then destroys the sandbox.
func (c containers) withTemporary(ctx context.Context, spec sandbox.Spec, use func(sandbox.Hand) error) (err error) {
	if err := c.Destroy(ctx, spec.ID); err != nil { // a server that died may have left one
		return err
	}
	defer func() { err = errors.Join(err, c.Destroy(context.WithoutCancel(ctx), spec.ID)) }()
	hand, err := backend.NewProvider(c).Provision(ctx, spec)
	if err != nil {
		return err
	}
	defer hand.Close()
	return use(hand)
}
