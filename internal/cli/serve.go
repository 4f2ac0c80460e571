package cli

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/cli/launch"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/store/datadir"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the Managed Agents API",
		Long: `Serve the Managed Agents API, and continue any unfinished turns.

Each flag is also a WAKEFUL_ variable (--data is WAKEFUL_DATA) and a key in the
settings file. Secrets are not flags:

  WAKEFUL_API_KEY            the operator's API key (default: generated)
  WAKEFUL_VAULT_KEY          seals stored secrets: 32 bytes, base64 (default: generated)
  WAKEFUL_OLD_VAULT_KEY      the vault key to replace with WAKEFUL_VAULT_KEY
  WAKEFUL_DATABASE           a PostgreSQL URL that holds a password
  WAKEFUL_S3_ACCESS_KEY      with WAKEFUL_S3_SECRET_KEY, for --blobs (default: AWS's chain)
  WAKEFUL_WEB_SEARCH         a SearXNG URL that holds a password
  WAKEFUL_ANTHROPIC_API_KEY  the key for Claude (default: ANTHROPIC_API_KEY)
  WAKEFUL_OPENAI_API_KEY     the key for the models openai/NAME

The file can also hold providers, aliases and prices of models.`,
		Args: cobra.NoArgs,
	}
	s := settings.New(cmd.Flags(), "url")
	for _, name := range settings.ServeOnly {
		cmd.Flags().AddFlag(s.Flags.Lookup(name))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := s.Load(); err != nil {
			return err
		}
		log := s.Logger(cmd.ErrOrStderr())
		if err := s.LoadTLS(log); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		context.AfterFunc(ctx, stop) // a second signal ends the process at once
		flush, err := s.StartTracing(ctx, log)
		if err != nil {
			return err
		}
		defer flush()
		var metrics net.Listener
		if s.MetricsListen != "" {
			if metrics, err = net.Listen("tcp", s.MetricsListen); err != nil {
				return fmt.Errorf("%w; choose another address with --metrics-listen", err)
			}
			defer metrics.Close()
		}
		srv, err := launch.Open(ctx, s, false, log)
		if err != nil {
			return err
		}
		if metrics != nil {
			go serveMetrics(metrics, srv.Metrics())
			log.Info("serving metrics", "url", "http://"+metrics.Addr().String()+"/metrics")
		}
		printBanner(cmd.OutOrStdout(), s, srv)
		return srv.Run(ctx)
	}
	return cmd
}

// printBanner says how to connect. It names the key's place and never the key,
// because a server's output often ends up in a log.
func printBanner(w io.Writer, s *settings.Settings, srv *launch.Server) {
	key := `"$WAKEFUL_API_KEY"`
	if s.APIKey == "" {
		key = `"$(cat ` + terminal.ShellQuote(datadir.KeyFile(s.DataDir)) + `)"`
	}
	data := s.DataDir
	if s.Database != "" {
		data = "PostgreSQL, with sandboxes in " + data
	}
	baseURL := srv.URL
	if s.KeyPair != nil {
		baseURL = certifiedURL(srv.URL, s.KeyPair.Current().Leaf)
	}
	fmt.Fprintf(w, `Wakeful is listening on %[1]s

  Data     %[2]s
  Sandbox  %[3]s
  Models   %[4]s
  Sessions %[5]s

`, srv.URL, data, srv.Sandboxes.Describe(), s.DescribeModels(), s.Retention.Describe())
	if s.NodeRole(false) == wakeful.BrainsOnly {
		fmt.Fprintln(w, "This node runs only brains, and serves only /healthz and /readyz.")
		return
	}
	if s.LogFormat == "json" { // which a collector reads, and so must hold no way to sign in
		fmt.Fprintf(w, "To open the console, sign in with a key:\n  %s/console/\n\n", baseURL)
	} else {
		fmt.Fprintf(w, "To open the console (this link works once, within 15 minutes):\n  %s%s\n\n", baseURL, srv.ConsoleLink())
	}
	fmt.Fprintf(w, `To connect an Anthropic SDK:

  export ANTHROPIC_BASE_URL=%s
  export ANTHROPIC_API_KEY=%s

`, baseURL, key)
	if s.KeyPair == nil && !srv.Listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		fmt.Fprintf(w, "Other machines can reach %s over plain HTTP. Set --tls-cert and --tls-key, or put a TLS proxy in front of it.\n\n", s.Listen)
	}
}

var plainHost = regexp.MustCompile(`^[\w.-]+$`)

// certifiedURL returns the URL with a host name from the certificate, so that SDKs accept it.
func certifiedURL(address string, leaf *x509.Certificate) string {
	u, err := url.Parse(address)
	if err != nil || leaf.VerifyHostname(u.Hostname()) == nil {
		return address
	}
	if i := slices.IndexFunc(leaf.DNSNames, plainHost.MatchString); i >= 0 {
		u.Host = net.JoinHostPort(leaf.DNSNames[i], u.Port())
	} else if len(leaf.IPAddresses) > 0 {
		u.Host = net.JoinHostPort(leaf.IPAddresses[0].String(), u.Port())
	}
	return u.String()
}

// serveMetrics serves the metrics until the listener is closed.
func serveMetrics(l net.Listener, metrics http.Handler) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	_ = (&http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}).Serve(l)
}
