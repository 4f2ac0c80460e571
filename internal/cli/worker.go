package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/hands/worker"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
)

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
	s := settings.WithFlags(cmd, slices.Concat(settings.WorkerOnly, settings.WorkerShares)...)
	s.Flags.Lookup("url").Usage = "the server's `URL`"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := s.Load(); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		context.AfterFunc(ctx, stop) // a second signal ends the process at once
		return client.Explain(runWorker(ctx, s, cmd.OutOrStdout(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))))
	}
	return cmd
}

func runWorker(ctx context.Context, s *settings.Settings, out io.Writer, log *slog.Logger) error {
	if err := s.CheckWorker(); err != nil {
		return err
	}
	gateway, roots, err := s.OpenGateway(log)
	if err != nil {
		return err
	}
	defer gateway.Close()
	dir := filepath.Join(s.DataDir, "worker", s.Environment)
	id, err := datadir.WorkerID(dir)
	if err != nil {
		return err
	}
	s.SandboxGrace = s.Lease / 2 // so that a killed worker's commands end before the server gives them up
	sandboxes, err := s.OpenSandboxes(ctx, dir)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Wakeful is working for %s\n  Server   %s\n  Data     %s\n  Sandbox  %s\n", s.Environment, s.URL, dir, sandboxes.Describe())
	return worker.Run(ctx, worker.Config{
		Client: apiclient.New(s.URL), ID: id,
		EnvironmentID: s.Environment, Key: s.EnvironmentKey, Provider: sandboxes.Default, Dir: filepath.Join(dir, "sessions"),
		Gateway: gateway, Roots: roots, Policy: egress.Policy{Limited: s.AllowedHosts != nil, Hosts: s.AllowedHosts},
		MaxSessions: s.MaxSandboxes, Lease: s.Lease, Idle: s.SandboxIdle, Log: log,
	})
}
