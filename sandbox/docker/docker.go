// Package docker runs sandboxes as containers, on Docker or on Podman's service.
//
// A container runs the same guest as package local, in any Linux image that has bash.
// It has no network, no capabilities and a read-only root, and keeps its files in
// volumes. The server uploads the guest, which is a build of this same program, and
// reaches it through the engine's exec. So the engine may be in a virtual machine or on
// another host. A program only has to import this package to be able to act as the guest.
//
// The engine holds all that is known about a sandbox. A sandbox therefore outlives the
// process that started it, and a later process can join, stop or destroy it.
package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/backend"
)

// ErrNoEngine means that nothing answers as an engine at [Config.Host].
var ErrNoEngine = errors.New("no Docker engine answers")

// Config configures a [Provider]. Host and Dir are required.
type Config struct {
	// Host is the engine's address: unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST.
	// [FindEngine] finds the one that the docker command uses.
	Host string

	// TLS secures a tcp:// host.
	TLS *tls.Config

	// Dir is where the provider keeps the id that tells its containers and volumes
	// from those of other servers.
	Dir string

	// Images lists the images that may be used, the default first. An image that the engine
	// lacks is pulled. The default is python:3.13-bookworm.
	Images []string

	// Keychain holds the logins for pulling private images. [authn.DefaultKeychain]
	// has those of docker login. By default images are pulled with no login.
	Keychain authn.Keychain

	// Runtime names one of the engine's other runtimes, such as runsc for gVisor.
	Runtime string

	// Hand is the path of the program to run as the guest: a build of this program
	// for the engine's Linux. The default is the running program.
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
// [sandbox.Imager], [sandbox.Describer] and [sandbox.Layerer].
type Provider struct {
	*backend.Provider

	cfg      Config
	engine   *engine
	serverID string
	program  *program

	transparent bool // containers get a TUN device
}

var _ interface {
	sandbox.Provider
	sandbox.Imager
	sandbox.Describer
	sandbox.Layerer
} = (*Provider)(nil)

// New returns a provider, once it has run a trial command in the default image.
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
	p.Provider = backend.NewProvider(containers{p: p})
	if p.engine, err = connect(ctx, cfg); err != nil {
		return nil, err
	}
	if p.serverID, err = loadServerID(cfg.Dir); err != nil {
		return nil, fmt.Errorf("keep the id that marks this server's containers: %w", err)
	}
	if p.program, err = openProgram(cfg.Hand, p.engine.arch); err != nil {
		return nil, err
	}
	if err := p.probe(ctx); err != nil {
		return nil, fmt.Errorf("cannot start a sandbox in the image %s: %w", cfg.Images[0], err)
	}
	p.removeOldPrograms(ctx)
	return p, nil
}

// loadServerID reads the id that is kept in dir, or creates it.
func loadServerID(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("Config.Dir is not set")
	}
	path := filepath.Join(dir, "mark")
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if len(stored) > 0 {
		return string(stored), nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	id := strings.ToLower(rand.Text()[:10])
	return id, os.WriteFile(path, []byte(id), 0o600)
}

// probe runs a trial command in a sandbox of its own. It tries again with no TUN device,
// which some engines and runtimes refuse.
func (p *Provider) probe(ctx context.Context) error {
	p.transparent = true
	if p.try(ctx) == nil {
		return nil
	}
	p.transparent = false
	return p.try(ctx)
}

func (p *Provider) try(ctx context.Context) error {
	return containers{p: p}.withTemporary(ctx, sandbox.Spec{ID: "probe"}, func(hand sandbox.Hand) error {
		p.transparent = guest.IsTransparent(hand)
		return guest.Try(ctx, hand, "echo ready")
	})
}

// Describe says in one line which isolation and limits are in force.
func (p *Provider) Describe() string {
	line := fmt.Sprintf("docker: %s on %s with %s, no network but the proxy; %s and %d processes",
		p.cfg.Images[0], p.cfg.Host, cmp.Or(p.cfg.Runtime, "its default runtime"), checkpoint.Size(p.cfg.Memory), p.cfg.Processes)
	if !p.transparent {
		line += "; programs must use HTTPS_PROXY, since the engine gives no /dev/net/tun"
	}
	return line
}

// System implements [sandbox.Describer].
func (p *Provider) System(image string) sandbox.System {
	return sandbox.System{Name: "Linux, from the image " + cmp.Or(image, p.cfg.Images[0]), Transparent: p.transparent, SavesHome: true}
}

// Images implements [sandbox.Imager].
func (p *Provider) Images() []string { return slices.Clone(p.cfg.Images) }

// baseImage returns a sandbox's image, without its layer.
func (p *Provider) baseImage(spec sandbox.Spec) (string, error) {
	image := cmp.Or(spec.Image, p.cfg.Images[0])
	if !slices.Contains(p.cfg.Images, image) {
		return "", fmt.Errorf("the image %q is no longer allowed; start the server with --docker-image for it", image)
	}
	return image, guest.CheckSpec(spec)
}

// name returns the name of a container, a volume or an image. No sandbox id has a
// hyphen, so the names of two sandboxes cannot collide.
func (p *Provider) name(parts ...string) string {
	return "wakeful-" + p.serverID + "-" + strings.Join(parts, "-")
}
