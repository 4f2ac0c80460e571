package settings

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/wire"
)

// workerSettings are those that only `wakeful worker` has.
type workerSettings struct {
	Environment, EnvironmentKey string
	AllowedHosts                []string
	Lease                       time.Duration
}

// The flags of `wakeful worker`: its own, and those that it shares with a server.
var (
	WorkerOnly   = []string{"environment", "allowed-host", "lease"}
	WorkerShares = strings.Fields(`config data url allow-private sandbox sandbox-image sandbox-mount sandbox-env sandbox-memory sandbox-processes
		sandbox-idle max-sandboxes workspace-size docker-host docker-certs docker-image docker-runtime docker-hand docker-cpus`)
)

func (s *workerSettings) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.Environment, "environment", "", "the `id` of the self_hosted environment to serve")
	f.StringVar(&s.EnvironmentKey, "environment-key", "", "")
	f.StringArrayVar(&s.AllowedHosts, "allowed-host", nil, "a `host[:port]` that sandboxes may reach, to the exclusion of all others (repeatable; default: any)")
	f.DurationVar(&s.Lease, "lease", 2*time.Minute, "how long the server waits for this worker before it gives its calls up, and its sessions to another")
}

var environmentID = regexp.MustCompile(`^env_\w{1,100}$`)

// CheckWorker checks the settings that `wakeful worker` needs.
func (s *Settings) CheckWorker() error {
	switch {
	case s.URL == "":
		return errors.New("name the server with --url")
	case !environmentID.MatchString(s.Environment):
		return errors.New("name a self_hosted environment with --environment, by its id, which begins with env_")
	case s.EnvironmentKey == "":
		return errors.New("set WAKEFUL_ENVIRONMENT_KEY; `wakeful keys create --environment ID` on the server makes one")
	case s.Lease < 2*time.Second || s.Lease > time.Hour:
		return errors.New("lease must be from 2s to 1h")
	case len(s.sandboxes) > 1:
		return errors.New("sandbox: a worker uses one provider")
	case slices.Contains(s.sandboxes, "kubernetes"):
		return errors.New("sandbox: a pod's files need the checkpoints that a worker does not take; use local or docker")
	}
	return wire.CheckHostPatterns("allowed-host", s.AllowedHosts)
}

// OpenGateway returns a worker's egress gateway, which records requests in the worker's own log.
func (s *Settings) OpenGateway(log *slog.Logger) (_ *egress.Gateway, roots string, err error) {
	network, err := s.Network()
	if err != nil {
		return nil, "", err
	}
	config := egress.Config{Upstream: network.Proxy, Audit: func(_ context.Context, r egress.Record) error {
		log.Info("an outbound request", "session", r.Session, "method", r.Method, "host", r.Host, "port", r.Port, "refusal", r.Refusal)
		return nil
	}}
	for _, d := range network.AllowPrivate {
		config.AllowPrivate = append(config.AllowPrivate, egress.Exception{Host: d.Host, Tenant: d.Workspace, Purpose: egress.Purpose(d.Purpose)})
	}
	if roots, config.Roots, err = egress.ReadRoots(network.Roots); err != nil {
		return nil, "", err
	}
	gateway, err := egress.New(config)
	return gateway, roots, err
}
