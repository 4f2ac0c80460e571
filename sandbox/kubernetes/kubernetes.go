// Package kubernetes runs sandboxes as pods.
//
// A pod runs the same guest as package local, in any Linux image that has bash. It
// meets the restricted Pod Security Standard, and may open no connection. A server
// reaches it at its address in the cluster, by TLS in which each side knows the
// other's key. Importing the package is all that the guest's program needs to do.
//
// All that is known about a sandbox lies with the cluster, so any server can join,
// stop or destroy it. Its files end with its pod, and a server restores
// the next instance's workdir from the last checkpoint.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/sandbox"
)

// Config configures a [Provider]. HandImage is required.
type Config struct {
	// Kubeconfig is the path of a file whose current context names the cluster.
	// Without it, the provider uses the service account of the pod that it runs in.
	Kubeconfig string

	// Namespace holds the pods, and should hold nothing else: whoever may make pods
	// there can read its secrets. The default is wakeful-sandboxes.
	Namespace string

	// Images lists the images that may be used, the default first. The default is
	// python:3.13-bookworm.
	Images []string

	// HandImage has a build of this program without cgo at /usr/local/bin/wakeful.
	HandImage string

	// These go into each pod's spec, if they are set.
	RuntimeClass string
	NodeSelector map[string]string
	PullSecrets  []string

	// CPUs limits a sandbox's processor time. The default is 2.
	CPUs float64

	// Reserve is the share of its limits that a pod requests. The default is 0.1.
	Reserve float64

	// StartTimeout is how long a pod may wait for a node and its images. The
	// default is 4 minutes.
	StartTimeout time.Duration

	// SkipEgressCheck starts a pod even if it can reach the API server, which is
	// otherwise taken to mean that the cluster does not enforce network policies.
	SkipEgressCheck bool

	// Logger records why pods have ended. The default is [slog.Default].
	Logger *slog.Logger

	// These are as in [github.com/wakeful/wakeful/sandbox/local.Config].
	Env           []string
	Memory        int64
	WorkspaceSize int64
	Grace         time.Duration
}

var validNamespace = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// applyDefaults fills in the defaults and checks the rest. Its errors name the flags.
func (c *Config) applyDefaults() error {
	c.Namespace = cmp.Or(c.Namespace, "wakeful-sandboxes")
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.CPUs = cmp.Or(c.CPUs, 2)
	c.Reserve = cmp.Or(c.Reserve, 0.1)
	c.StartTimeout = cmp.Or(c.StartTimeout, 4*time.Minute)
	c.Env = slices.Clone(c.Env)
	c.NodeSelector = maps.Clone(c.NodeSelector)
	c.PullSecrets = slices.Clone(c.PullSecrets)
	c.Images = slices.Clone(c.Images)
	if len(c.Images) == 0 {
		c.Images = []string{guest.DefaultImage}
	}
	switch {
	case c.HandImage == "":
		return errors.New("pods get their hand from an image of Wakeful: build deploy/Dockerfile, and name it with --kubernetes-hand-image")
	case !validNamespace.MatchString(c.Namespace):
		return fmt.Errorf("%.100q is not the name of a namespace: give --kubernetes-namespace lower-case letters, digits and hyphens", c.Namespace)
	case !(c.CPUs >= 0.01 && c.CPUs < 1e6):
		return errors.New("the limit on processors is out of range: set --kubernetes-cpus to a number such as 1.5")
	case !(c.Reserve > 0 && c.Reserve <= 1):
		return errors.New("the share to reserve is out of range: set --kubernetes-reserve above 0 and at most to 1")
	case c.StartTimeout < 0:
		return errors.New("the time to start is negative: set --kubernetes-start-timeout to a duration such as 4m")
	}
	return guest.Settle(&c.Memory, new(int), &c.WorkspaceSize, &c.Grace, c.Env)
}

// A Provider makes sandboxes in one namespace. It implements [sandbox.Provider],
// [sandbox.Imager], [sandbox.Roamer] and [sandbox.Scoper].
type Provider struct {
	cfg   Config
	api   *client
	scope string

	// How long a running pod may fail to answer, and how long a deleted pod may take to
	// disappear.
	answerLimit, stopLimit time.Duration

	lastSweep atomic.Pointer[time.Time]
}

var _ interface {
	sandbox.Provider
	sandbox.Imager
	sandbox.Roamer
	sandbox.Scoper
} = (*Provider)(nil)

// New returns a provider whose pods the cluster would admit. It starts none, since
// a server must be able to take over running sandboxes while the cluster is full.
func New(ctx context.Context, cfg Config) (*Provider, error) {
	if err := cfg.applyDefaults(); err != nil {
		return nil, err
	}
	api, err := connect(cfg.Kubeconfig, cfg.Namespace)
	if err != nil {
		return nil, err
	}
	p := &Provider{cfg: cfg, api: api, answerLimit: 20 * time.Second, stopLimit: 15 * time.Second}
	if err := p.probe(ctx); err != nil {
		return nil, fmt.Errorf("cannot run sandboxes in the namespace %s: %w", cfg.Namespace, err)
	}
	p.sweep(ctx)
	// The address is now known to be right, so retry for longer: a running call should survive
	// an outage of the API server.
	p.api.retryLimit = 4 * time.Minute
	return p, nil
}

// probe makes each kind of request that a sandbox needs in its lifetime, without affecting any
// sandbox.
func (p *Provider) probe(ctx context.Context) error {
	const absent = "wakeful-probe" // no sandbox's pod can have this name
	key, err := p.serverKey(ctx)
	if err != nil {
		return err
	}
	if err := p.ensurePolicy(ctx); err != nil {
		return err
	}
	err = p.api.call(ctx, http.MethodPost, p.api.pods()+"?dryRun=All", p.manifest(absent, sandbox.Spec{}, p.cfg.Images[0], key), nil)
	if err != nil && !overQuota(err) {
		return err
	}
	if _, err := p.api.pod(ctx, absent); err != nil {
		return err
	}
	if err := p.api.watch(ctx, absent, "", nil); err != nil {
		return err
	}
	return p.api.deletePod(ctx, metadata{Name: absent}, 0)
}

// Describe says in one line which isolation and limits are in force.
func (p *Provider) Describe() string {
	network := "no network but the proxy"
	if p.cfg.SkipEgressCheck {
		network += " if the cluster enforces its policy"
	}
	return fmt.Sprintf("kubernetes: %s in %s on %s with %s, %s; %s and %g processors", p.cfg.Images[0], p.cfg.Namespace,
		p.api.server, cmp.Or(p.cfg.RuntimeClass, "its default runtime"), network, checkpoint.Size(p.cfg.Memory), p.cfg.CPUs)
}

// Tools implements [sandbox.Provider].
func (p *Provider) Tools() []sandbox.Tool { return guest.Tools() }

// Images implements [sandbox.Imager].
func (p *Provider) Images() []string { return slices.Clone(p.cfg.Images) }

// Roams implements [sandbox.Roamer].
func (p *Provider) Roams() {}

// Scope implements [sandbox.Scoper].
func (p *Provider) Scope(name string) { p.scope = name }

// Provision implements [sandbox.Provider]. It waits for a pod that another server has created,
// and replaces a pod that has ended or does not answer.
func (p *Provider) Provision(ctx context.Context, spec sandbox.Spec) (sandbox.Hand, error) {
	link, err := p.provision(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("provision sandbox %s: %w", spec.ID, err)
	}
	return link, nil
}

// Join implements [sandbox.Provider]. Its error says what became of a pod that has ended.
func (p *Provider) Join(ctx context.Context, id string) (sandbox.Hand, error) {
	found, err := p.find(ctx, id)
	var link *guest.Link
	if err == nil {
		link, err = p.join(ctx, found, p.answerLimit)
	}
	if err != nil {
		return nil, fmt.Errorf("join sandbox %s: %w", id, err)
	}
	return link, nil
}

// Stop implements [sandbox.Provider]. The files go with the pod.
func (p *Provider) Stop(ctx context.Context, id string) error {
	found, err := p.find(ctx, id)
	if err == nil {
		err = p.remove(ctx, found)
	}
	if err != nil {
		return fmt.Errorf("stop sandbox %s: %w", id, err)
	}
	p.sweep(ctx)
	return nil
}

// Destroy implements [sandbox.Provider].
func (p *Provider) Destroy(ctx context.Context, id string) error { return p.Stop(ctx, id) }
