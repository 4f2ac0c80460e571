package wakeful

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/server/previews"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// Config configures a [Server]. Only DataDir is required, and nothing is read
// from the environment, apart from what a Database URL and Blobs leave out.
type Config struct {
	// DataDir holds the sandboxes' files and, by default, the database.
	DataDir string

	// Database is the postgres:// URL of a database to use instead of SQLite.
	// Any number of servers may share it, each with its own DataDir and all with the
	// same keys. As with psql, PG… variables and ~/.pgpass supply what the URL leaves out.
	Database string

	// Role limits this server, as one of several, to a part of the work.
	Role Role

	// RestartGrace is how long after Close the other nodes wait before they take over
	// the sessions whose sandboxes are on this node. By default they do not wait.
	RestartGrace time.Duration

	// PeerListen is the address on which this server, as one of several, takes the others'
	// connections to its sandboxes. The default is a free port of the address from which it
	// reaches the database. PeerAddress is the host and port that the others dial, if it differs.
	PeerListen, PeerAddress string

	// Blobs is where the bytes of files and checkpoints go. The default is the database.
	Blobs Blobs

	// Retention is how long a session is kept after its last entry: an hour or more.
	// By default sessions are kept forever.
	Retention time.Duration

	// StorageQuota is how many bytes a workspace may store, unless it has a quota
	// of its own. The default is 100 GiB, or half of a smaller disk on which
	// several workspaces keep all their data.
	StorageQuota int64

	// APIKey is the first admin key. By default one is generated once and kept
	// in the data directory.
	APIKey string

	// VaultKey encrypts the stored secrets: 32 bytes, in base64. By default one is
	// generated once and kept in the data directory. To replace it, give the
	// current key as OldVaultKey.
	VaultKey, OldVaultKey string

	// RateLimit is how many requests a minute one key may make, unless the key
	// has a limit of its own. The default is no limit.
	RateLimit int

	// ConsoleHosts are the names by which plain HTTP may reach the console, beside localhost and addresses.
	ConsoleHosts []string

	// PreviewDomain is a domain whose subdomains all lead to this server, one for each preview.
	// It may have a port, and http:// for plain HTTP. The default is localhost, which serves
	// only clients on this machine.
	PreviewDomain string

	// Models holds the model providers by name. A request for "ollama/qwen3" goes to
	// the provider named "ollama", as "qwen3". A request for just "ollama" goes there
	// unchanged. The provider named "" serves all other ids. That provider and the one
	// named "scripted" get ids with nothing removed.
	Models map[string]model.Provider

	// Aliases maps a model id, or a prefix followed by *, to the id that serves it,
	// as in "claude-*": "ollama/qwen3". A * at the end of the target is replaced by
	// the text that the alias's * matched. The closest match wins, and aliases do not
	// chain. An alias accepts any effort level, and lowers it to one that its target supports.
	Aliases map[string]string

	// MaxRequests caps the requests that each provider in Models has under way, by
	// its name. The default is no limit.
	MaxRequests map[string]int

	// Prices extends and overrides the built-in prices of Claude. Its keys are
	// like those of Aliases, so "ollama/*": {} makes a provider free. An alias costs
	// what its target does, unless it is a key here. A budget needs a price.
	Prices map[string]Price

	// Sandbox opens the sandbox provider, once the server owns the data
	// directory. It may keep files in dir. The default is [local.New].
	Sandbox func(ctx context.Context, dir string) (sandbox.Provider, error)

	// Sandboxes, which is called next, opens further providers by name. An
	// environment chooses one with the metadata key wakeful.sandbox.
	Sandboxes func(context.Context) (map[string]sandbox.Provider, error)

	// MaxSandboxes caps the sandboxes that have processes. The default is 256.
	// MaxSandboxesPerWorkspace caps those of one tenant, and has no default.
	MaxSandboxes, MaxSandboxesPerWorkspace int

	// SandboxIdle is how long a sandbox keeps running with no turn and no busy background job.
	// The default is 30 minutes.
	SandboxIdle time.Duration

	// SandboxBusy is how long busy background jobs keep a sandbox running after its
	// session's last turn. The default is 24 hours.
	SandboxBusy time.Duration

	// WorkspaceSize is the largest workspace that is checkpointed, in bytes.
	// The default is 10 GiB.
	WorkspaceSize int64

	// Network says what agents may reach.
	Network Network

	// Search says where web_search looks.
	Search Search

	// Harnesses holds further harnesses by name. An agent chooses one with the
	// metadata key wakeful.harness. The one named "" is for agents that do not,
	// and is [harness.Default] unless it is given.
	Harnesses map[string]harness.Harness

	// Programs holds agent programs by name, which agents choose like Harnesses.
	// "claude-code", "codex" and "opencode" are built in, unless either field has
	// that name. Names that begin with "remote/" are reserved in both.
	Programs map[string]Program

	// ContextPolicy is for agents that choose none. The default is
	// [harness.MaskFirst].
	ContextPolicy harness.Policy

	// ContextWindow, in tokens, is for models whose provider does not know
	// theirs. By default such a window is found by overflowing it.
	ContextWindow int

	// Temporary is for a short-lived server, which may lack the models that earlier
	// sessions use. Such a server resumes an unfinished turn only if the session is woken
	// or sent input. Its Close stops the idle sandboxes that it has used, and finishes
	// removing deleted objects.
	Temporary bool

	// Logger gets the server's own log. The default is [slog.Default].
	Logger *slog.Logger

	// Traces, if set, gets a span for each turn, model request and call.
	Traces trace.TracerProvider
}

// A Role is the part of the work that a node does. The zero value, like "all", is all of it.
type Role string

// The roles, which need a PostgreSQL database.
const (
	APIOnly    Role = "api"   // it works on no session
	BrainsOnly Role = "brain" // it serves only /healthz and /readyz
)

// Blobs names an S3-compatible bucket, as s3://BUCKET/PREFIX?endpoint=URL&region=NAME.
// Without keys, the AWS credential chain is used.
type Blobs struct{ URL, AccessKey, SecretKey string }

func (cfg Config) check() error {
	switch {
	case cfg.DataDir == "":
		return errors.New("wakeful: Config.DataDir is required")
	case cfg.ContextPolicy != "" && !slices.Contains(wire.Policies, string(cfg.ContextPolicy)):
		return fmt.Errorf("%q is not a context policy; use %s", cfg.ContextPolicy, strings.Join(wire.Policies, " or "))
	case cfg.ContextWindow != 0 && cfg.ContextWindow < wire.LeastWindow:
		return fmt.Errorf("a context window of %d tokens is below the least, %d", cfg.ContextWindow, wire.LeastWindow)
	case cfg.Role != "" && cfg.Role != APIOnly && cfg.Role != BrainsOnly:
		return fmt.Errorf("%q is not a role; use all, api or brain", cfg.Role)
	case cfg.StorageQuota != 0 && cfg.StorageQuota < wire.LeastQuota:
		return fmt.Errorf("a storage quota of %d bytes is below the least, 1 MiB", cfg.StorageQuota)
	case cfg.Role != "" && cfg.Database == "":
		return fmt.Errorf("a node with the role %s needs others, and so a PostgreSQL database", cfg.Role)
	case cfg.Retention != 0 && cfg.Retention < time.Hour:
		return fmt.Errorf("a retention of %s would delete sessions that are in use; it must be at least an hour", cfg.Retention)
	case cfg.RestartGrace < 0:
		return errors.New("the restart's grace cannot be negative")
	case cfg.PeerAddress != "" && cfg.PeerListen == "":
		return errors.New("a peer address needs a fixed port to lead to; set the address on which to listen for peers too (--peer-listen)")
	case cfg.PeerListen != "" && cfg.Database == "":
		return errors.New("a node that listens for peers needs others, and so a PostgreSQL database")
	}
	if _, port, _ := net.SplitHostPort(cfg.PeerAddress); cfg.PeerAddress != "" && port == "" {
		return fmt.Errorf("the peer address %q needs a host and a port, as in 10.0.0.5:7421", cfg.PeerAddress)
	}
	if _, err := previews.ParseDomain(cfg.PreviewDomain); err != nil {
		return fmt.Errorf("the preview domain %w", err)
	}
	return nil
}
