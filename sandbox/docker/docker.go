// Package docker runs sandboxes as containers, through the Docker Engine API.
//
// A container runs the same hand as package local, in any Linux image that has
// bash. It has no network, no capabilities and a read-only root, and keeps its
// files in volumes. The hand gets there as an upload and is reached through the
// engine's exec, so the engine may be in a virtual machine or on another host.
// Importing the package is all that the hand's program needs to do.
//
// All that is known about a sandbox lies with the engine, so a sandbox outlives
// the process that started it, and a later one can join, stop or destroy it.
package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/sandbox"
)

// ErrNoEngine means that nothing answers as an engine at [Config.Host].
var ErrNoEngine = errors.New("no Docker engine answers")

// Config configures a [Provider]. Host and Dir are required.
type Config struct {
	// Host is the engine's address: unix:///PATH or tcp://HOST:PORT.
	Host string

	// TLS secures a tcp:// host.
	TLS *tls.Config

	// Dir is where the provider keeps the mark that tells its containers and
	// volumes from those of other servers.
	Dir string

	// Images lists those that may be used, the default first. One that the
	// engine lacks is pulled. The default is buildpack-deps:bookworm-scm.
	Images []string

	// Runtime names one of the engine's other runtimes, such as runsc for gVisor.
	Runtime string

	// Hand is the path of a build of this program for the engine's Linux. The
	// default is the running program.
	Hand string

	// CPUs limits a sandbox's processor time. The default is no limit.
	CPUs float64

	// These are as in [github.com/wakeful/wakeful/sandbox/local.Config].
	Env           []string
	Memory        int64
	Processes     int
	WorkspaceSize int64
	Grace         time.Duration
}

// A Provider makes sandboxes on one engine. It implements [sandbox.Provider],
// [sandbox.Imager] and [sandbox.Layerer].
type Provider struct {
	cfg     Config
	engine  *engine
	mark    string
	program *program
}

var _ interface {
	sandbox.Provider
	sandbox.Imager
	sandbox.Layerer
} = (*Provider)(nil)

// New returns a provider that has proved itself by running a command in the default image.
func New(ctx context.Context, cfg Config) (_ *Provider, err error) {
	if err := guest.Settle(&cfg.Memory, &cfg.Processes, &cfg.WorkspaceSize, &cfg.Grace, cfg.Env); err != nil {
		return nil, err
	}
	if !(cfg.CPUs >= 0 && cfg.CPUs < 1e6) {
		return nil, errors.New("the limit on processors is out of range: set --docker-cpus to a number such as 1.5")
	}
	cfg.Images = slices.Clone(cfg.Images)
	if len(cfg.Images) == 0 {
		cfg.Images = []string{guest.DefaultImage}
	}
	p := &Provider{cfg: cfg}
	if p.engine, err = connect(ctx, cfg.Host, cfg.TLS); err != nil {
		return nil, err
	}
	if p.mark, err = readMark(cfg.Dir); err != nil {
		return nil, fmt.Errorf("keep this server's mark for its containers: %w", err)
	}
	if p.program, err = openProgram(cfg.Hand, p.engine.Arch); err != nil {
		return nil, err
	}
	if err := p.probe(ctx); err != nil {
		return nil, fmt.Errorf("cannot start a sandbox in the image %s: %w", cfg.Images[0], err)
	}
	p.removeOldHands(ctx)
	return p, nil
}

func readMark(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("Config.Dir is not set")
	}
	path := filepath.Join(dir, "mark")
	if mark, err := os.ReadFile(path); len(mark) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return string(mark), err
	}
	mark := strings.ToLower(rand.Text()[:10])
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return mark, os.WriteFile(path, []byte(mark), 0o600)
}

func (p *Provider) probe(ctx context.Context) (err error) {
	const id = "probe"
	defer func() { err = errors.Join(err, p.Destroy(context.WithoutCancel(ctx), id)) }()
	link, err := p.start(ctx, sandbox.Spec{ID: id}, false)
	if err != nil {
		return err
	}
	defer link.Close()
	return link.Try(ctx, "echo ready")
}

// Describe says in one line which isolation and limits are in force.
func (p *Provider) Describe() string {
	return fmt.Sprintf("docker: %s on %s with %s, no network but the proxy; %s and %d processes",
		p.cfg.Images[0], p.cfg.Host, cmp.Or(p.cfg.Runtime, "its default runtime"), checkpoint.Size(p.cfg.Memory), p.cfg.Processes)
}

// Tools implements [sandbox.Provider].
func (p *Provider) Tools() []sandbox.Tool { return guest.Tools() }

// Images implements [sandbox.Imager].
func (p *Provider) Images() []string { return slices.Clone(p.cfg.Images) }

// Provision implements [sandbox.Provider]. An instance that does not answer is
// ended and replaced.
func (p *Provider) Provision(ctx context.Context, spec sandbox.Spec) (sandbox.Hand, error) {
	link, err := p.join(ctx, spec.ID)
	if errors.Is(err, sandbox.ErrNotRunning) {
		link, err = p.start(ctx, spec, false)
	}
	if err != nil {
		return nil, fmt.Errorf("provision sandbox %s: %w", spec.ID, err)
	}
	return link, nil
}

// Join implements [sandbox.Provider].
func (p *Provider) Join(ctx context.Context, id string) (sandbox.Hand, error) {
	link, err := p.join(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("join sandbox %s: %w", id, err)
	}
	return link, nil
}

// Stop implements [sandbox.Provider]. A container lasts for one instance, so each
// has the present settings.
func (p *Provider) Stop(ctx context.Context, id string) error {
	if err := guest.CheckID(id); err != nil {
		return err
	}
	if err := p.engine.remove(ctx, "/containers/"+p.name(id)+"?force=1&v=1"); err != nil {
		return fmt.Errorf("stop sandbox %s: %w", id, err)
	}
	return nil
}

// Destroy implements [sandbox.Provider].
func (p *Provider) Destroy(ctx context.Context, id string) error {
	if err := p.Stop(ctx, id); err != nil {
		return err
	}
	err := p.engine.remove(ctx, "/volumes/"+p.name(id, volumes[0].name))
	rest, unlisted := p.engine.volumes(ctx, p.name(id, ""))
	for _, name := range rest {
		if err == nil {
			err = p.engine.remove(ctx, "/volumes/"+url.PathEscape(name))
		}
	}
	if err = cmp.Or(err, unlisted); err != nil {
		return fmt.Errorf("destroy sandbox %s: %w", id, err)
	}
	return nil
}

// name names a container or a volume. No sandbox id has a hyphen, so none is another's.
func (p *Provider) name(parts ...string) string {
	return "wakeful-" + p.mark + "-" + strings.Join(parts, "-")
}
