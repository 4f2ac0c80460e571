package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/hands/worker"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
)

// workerSettings are those that only `wakeful worker` has.
type workerSettings struct {
	environment, environmentKey string
	allowedHosts                []string
	lease                       time.Duration
}

var (
	workerOnly   = []string{"environment", "allowed-host", "lease"}
	workerShares = strings.Fields(`config data url allow-private sandbox sandbox-image sandbox-mount sandbox-env sandbox-memory sandbox-processes
		sandbox-idle max-sandboxes workspace-size docker-host docker-certs docker-image docker-runtime docker-hand docker-cpus`)
)

func (s *workerSettings) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.environment, "environment", "", "the `id` of the self_hosted environment to serve")
	f.StringVar(&s.environmentKey, "environment-key", "", "")
	f.StringArrayVar(&s.allowedHosts, "allowed-host", nil, "a `host[:port]` that sandboxes may reach, to the exclusion of all others (repeatable; default: any)")
	f.DurationVar(&s.lease, "lease", 2*time.Minute, "how long the server waits for this worker before it gives its calls up, and its sessions to another")
}

var environmentID = regexp.MustCompile(`^env_\w{1,100}$`)

func (s *settings) checkWorker() error {
	switch {
	case s.url == "":
		return errors.New("name the server with --url")
	case !environmentID.MatchString(s.environment):
		return errors.New("name a self_hosted environment with --environment, by its id, which begins with env_")
	case s.environmentKey == "":
		return errors.New("set WAKEFUL_ENVIRONMENT_KEY; `wakeful keys create --environment ID` on the server makes one")
	case s.lease < 2*time.Second || s.lease > time.Hour:
		return errors.New("lease must be from 2s to 1h")
	case len(s.sandboxes) > 1:
		return errors.New("sandbox: a worker uses one provider")
	case slices.Contains(s.sandboxes, "kubernetes"):
		return errors.New("sandbox: a pod's files need the checkpoints that a worker does not take; use local or docker")
	}
	return wire.CheckHostPatterns("allowed-host", s.allowedHosts)
}

func workerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run a self-hosted environment's tool calls on this machine",
		Long: `Run the tool calls of a self_hosted environment's sessions on this machine, each
session in a sandbox of its own. A worker only dials out.

WAKEFUL_ENVIRONMENT_KEY holds the environment's key.`,
		Example: `  export WAKEFUL_ENVIRONMENT_KEY=$(wakeful keys create --environment env_…)  # on the server
  wakeful worker --url https://wakeful.example --environment env_…`,
		Args: cobra.NoArgs,
	}
	s := someSettings(cmd, slices.Concat(workerOnly, workerShares)...)
	s.all.Lookup("url").Usage = "the server's `URL`"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := s.load(); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		context.AfterFunc(ctx, stop) // a second signal ends the process at once
		return explain(runWorker(ctx, s, cmd.OutOrStdout(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))))
	}
	return cmd
}

func runWorker(ctx context.Context, s *settings, out io.Writer, log *slog.Logger) error {
	if err := s.checkWorker(); err != nil {
		return err
	}
	gateway, roots, err := s.openGateway(log)
	if err != nil {
		return err
	}
	defer gateway.Close()
	dir := filepath.Join(s.data, "worker", s.environment)
	id, err := datadir.WorkerID(dir)
	if err != nil {
		return err
	}
	s.sandboxGrace = s.lease / 2 // so that a killed worker's commands end before the server gives them up
	sandboxes, err := s.openSandboxes(ctx, dir)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Wakeful is working for %s\n  Server   %s\n  Data     %s\n  Sandbox  %s\n", s.environment, s.url, dir, sandboxes.describe())
	return worker.Run(ctx, worker.Config{
		Client: anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(s.url)), ID: id,
		EnvironmentID: s.environment, Key: s.environmentKey, Provider: sandboxes.first, Dir: filepath.Join(dir, "sessions"),
		Gateway: gateway, Roots: roots, Policy: egress.Policy{Limited: s.allowedHosts != nil, Hosts: s.allowedHosts},
		MaxSessions: s.maxSandboxes, Lease: s.lease, Idle: s.sandboxIdle, Log: log,
	})
}

// openGateway returns a worker's way out, which records in the worker's own log.
func (s *settings) openGateway(log *slog.Logger) (_ *egress.Gateway, roots string, err error) {
	network, err := s.network()
	if err != nil {
		return nil, "", err
	}
	config := egress.Config{Upstream: network.Proxy, Audit: func(_ context.Context, r egress.Record) error {
		log.Info("an outbound request", "session", r.Session, "method", r.Method, "host", r.Host, "port", r.Port, "refusal", r.Refusal)
		return nil
	}}
	for _, d := range network.AllowPrivate {
		config.AllowPrivate = append(config.AllowPrivate, egress.Exception{Host: d.Host, Workspace: d.Workspace, Purpose: egress.Purpose(d.Purpose)})
	}
	if roots, config.Roots, err = egress.ReadRoots(network.Roots); err != nil {
		return nil, "", err
	}
	gateway, err := egress.New(config)
	return gateway, roots, err
}
