// Package local runs sandboxes on this machine, with no daemon, image or root.
//
// A sandbox is this same binary run again as the guest, in Linux namespaces of
// its own. It sees the host's system read-only, and none of the server's
// processes, environment, data or network. Importing the package is all that a
// program needs to do: an init function takes over when it is run as a guest.
//
// All that is known about a sandbox lies in its folder, so a sandbox outlives the process that
// started it, and a later process can join, stop or destroy it. At most one instance runs over
// a workdir. Isolation is never dropped silently: where it is not available, [New] fails and
// says what to change.
package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/backend"
	"github.com/wakeful/wakeful/sandbox/local/internal/hostconfig"
)

// ErrUnavailable marks the errors of [New] that are caused by this machine, and not by the
// configuration.
var ErrUnavailable = errors.New("cannot start a sandbox")

// Config configures a [Provider]. Only Dir is required.
type Config struct {
	// Dir is where sandboxes keep their files and sockets.
	Dir string

	// Hide lists host folders and files that stay unseen even if they lie under a shown
	// folder, such as the server's data directory. Dir is always hidden.
	Hide []string

	// Mounts lists further host folders to show read-only at the same path.
	// Their bin folders go on PATH.
	Mounts []string

	// Images lists what an environment may choose as its sandboxes' root, the default
	// first: an image in a registry, the path of a tar file, or [Host]. Each is
	// unpacked once, and a sandbox has a writable layer over it. The default is [Host].
	Images []string

	// Keychain holds the logins for pulling private images. [authn.DefaultKeychain]
	// has those of docker login. By default images are pulled with no login.
	Keychain authn.Keychain

	// Env holds further variables for every command, each as NAME=VALUE, such as
	// the address of a package mirror. Agents can read them.
	Env []string

	// Memory limits a sandbox, in bytes. The default is 4 GiB.
	Memory int64

	// Processes limits a sandbox's processes and threads. The default is 1024.
	Processes int

	// WorkspaceSize limits, in bytes, any one file that a command writes, and how
	// far commands may grow each of a sandbox's folders. The default is 10 GiB.
	WorkspaceSize int64

	// Grace is how long a sandbox runs on with no link. The default is 10 minutes.
	Grace time.Duration

	// Unisolated runs commands as plain processes of the server's user, with a
	// clean environment but no isolation and no limits.
	Unisolated bool
}

// A Provider makes sandboxes on this machine. It implements [sandbox.Provider],
// [sandbox.Imager] and [sandbox.Layerer].
type Provider struct {
	*backend.Provider

	cfg     Config
	program *os.File // this binary
	images  map[string]*image
	host    *hostconfig.Host
	cgroups hierarchies // empty where the process may create none
}

var _ interface {
	sandbox.Provider
	sandbox.Imager
	sandbox.Layerer
} = (*Provider)(nil)

// New returns a provider, once it has run a trial command in a sandbox. If that fails, the
// error names the blocker and the fix.
func New(ctx context.Context, cfg Config) (*Provider, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: local ones need Linux, isolated or not, and this is %s; use --sandbox docker", ErrUnavailable, runtime.GOOS)
	}
	if err := cfg.applyDefaults(); err != nil {
		return nil, err
	}
	program, err := openProgram()
	if err != nil {
		return nil, fmt.Errorf("open this program to run it as the guest: %w", err)
	}
	p := &Provider{cfg: cfg, program: program}
	p.host = &hostconfig.Host{Root: "/", Copy: filepath.Join(cfg.Dir, etcCopyDir), Hidden: cfg.hidden()}
	p.Provider = backend.NewProvider(processes{p: p})
	if !cfg.Unisolated {
		p.cgroups = findHierarchies("/proc/self")
		p.cgroups.sweep()
	}
	if err := p.probe(ctx); err != nil {
		return nil, err
	}
	if err := p.openImages(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// applyDefaults fills in the defaults, makes the paths absolute and creates Dir.
func (c *Config) applyDefaults() (err error) {
	if c.Dir == "" {
		return errors.New("sandboxes have no folder to keep their files in: set Config.Dir")
	}
	if err := guest.Settle(&c.Memory, &c.Processes, &c.WorkspaceSize, &c.Grace, c.Env); err != nil {
		return err
	}
	c.Images = slices.Clone(c.Images)
	if len(c.Images) == 0 {
		c.Images = []string{Host}
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return fmt.Errorf("create the folder for sandboxes: %w", err)
	}
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return err
	}
	if c.Dir, err = filepath.EvalSymlinks(c.Dir); err != nil {
		return err
	}
	if c.Hide, err = absolute(c.Hide); err != nil {
		return err
	}
	if c.Mounts, err = absolute(c.Mounts); err != nil {
		return err
	}
	for _, path := range c.Mounts {
		if err := c.checkMount(path); err != nil {
			return fmt.Errorf("--sandbox-mount %s: %w", path, err)
		}
	}
	return nil
}

// Describe says in one line which isolation and limits are in force.
func (p *Provider) Describe() string {
	if p.cfg.Unisolated {
		return "none: commands run as you, with no isolation and no limits"
	}
	limits := fmt.Sprintf("%s and %d processes (no cgroup: watched from inside)", size(p.cfg.Memory), p.cfg.Processes)
	if len(p.cgroups) > 0 {
		limits = fmt.Sprintf("%s and %d processes (%s)", size(p.cfg.Memory), p.cfg.Processes, p.cgroups[0].version)
	}
	if image := p.cfg.Images[0]; image != Host {
		limits += "; the root is " + image
	}
	return "local: namespaces and seccomp, no network but the proxy; " + limits
}

// newInstance returns a name that no other run of any sandbox has.
func newInstance() string { return rand.Text() }

func absolute(paths []string) ([]string, error) {
	result := make([]string, len(paths))
	for i, path := range paths {
		var err error
		if result[i], err = filepath.Abs(path); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func size(bytes int64) string {
	if bytes%(1<<30) == 0 {
		return fmt.Sprintf("%d GiB", bytes>>30)
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}
