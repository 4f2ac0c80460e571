package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
)

const (
	keysPath = "wakeful/v1/keys"

	// keysTimeout leaves room to wait out a rate limit.
	keysTimeout = 3 * time.Minute
)

func keysCommand() *cobra.Command {
	cmd := group("keys", "Create, list and revoke API keys", `  wakeful keys create --role read-only --name dashboard
  wakeful keys list --workspace research
  wakeful keys revoke key_0sj2…`, createKeyCommand(), listKeysCommand(), revokeKeyCommand())
	cmd.Long = `Create, list and revoke API keys, and with them workspaces.

These commands go to the server that owns the data directory, and work on the
database if there is none. They act as WAKEFUL_API_KEY, or else as the operator.`
	return cmd
}

// keysSubcommand sets up a command that uses only the key routes, which need no full server.
func keysSubcommand(cmd *cobra.Command, do func(context.Context, *client.Connection, *terminal.Printer, []string) error) *cobra.Command {
	s, p := settings.WithFlags(cmd, settings.ServerChoice...), new(terminal.Printer)
	p.AddFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := s.Load(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), keysTimeout)
		defer cancel()
		c, err := client.ConnectOrStart(s, func() (*client.Connection, error) { return serveKeys(ctx, s, cmd.ErrOrStderr()) })
		if err != nil {
			return err
		}
		return errors.Join(client.Explain(do(ctx, c, p, args)), c.Close())
	}
	return cmd
}

func createKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create",
		Short:   "Create a key, and its workspace if that is new",
		Long:    "Create a key, and its workspace if that is new. The key alone goes to standard\noutput, and is never shown again.",
		Example: `  key=$(wakeful keys create --workspace research --role admin --name "Research team")`,
		Args:    cobra.NoArgs,
	}
	f := cmd.Flags()
	workspace := f.String("workspace", "", "the `name` of the key's workspace (default: your own)")
	role := f.String("role", "", "the key's `role`: admin, member, read-only or harness (default: member)")
	environment := f.String("environment", "", "make a worker's key, for the self_hosted environment with this `id`")
	harness := f.String("harness", "", "make a key for the processes of the remote harness with this `name`")
	name := f.String("name", "", "a `label` to know the key by")
	limit := f.Int("rate-limit", 0, "the `requests` a minute that the key may make (default: as for your own)")
	return keysSubcommand(cmd, func(ctx context.Context, c *client.Connection, p *terminal.Printer, _ []string) error {
		in := wire.CreateKey{Name: *name, Role: wire.Role(*role), EnvironmentID: *environment, Harness: *harness}
		// An unset shell variable must not silently create a member's key.
		if f.Changed("role") && *role == "" || f.Changed("environment") && *environment == "" {
			return errors.New("--role and --environment must not be empty")
		}
		if f.Changed("harness") && *harness == "" {
			return errors.New("--harness must not be empty")
		}
		// An empty --workspace "$TEAM" must not create a key for the caller's own tenant.
		if f.Changed("workspace") {
			in.Workspace = workspace
		}
		if f.Changed("rate-limit") {
			in.RateLimit = limit
		}
		var key wire.CreatedKey
		// A retry after a lost reply would create a key that nobody knows.
		if err := c.Post(ctx, keysPath, []byte(wire.JSON(in)), &key, apiclient.NoRetries()); err != nil {
			return err
		}
		if key.WorkspaceCreated {
			fmt.Fprintf(cmd.ErrOrStderr(), "Created the workspace %s.\n", terminal.Cell(key.Workspace))
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Created %s. Keep it now: it is not shown again.\n", describeKey(key.Key))
		if err := p.Result(key, key.Secret); err != nil {
			return fmt.Errorf("%w; revoke %s and create another", err, key.ID)
		}
		return nil
	})
}

func listKeysCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List keys, newest first", Args: cobra.NoArgs}
	workspace := cmd.Flags().String("workspace", "", "the `name` of one workspace (default: all that you manage)")
	return keysSubcommand(cmd, func(ctx context.Context, c *client.Connection, p *terminal.Printer, _ []string) error {
		var keys []gjson.Result
		err := (&client.Client{Conn: c}).Each(ctx, keysPath, url.Values{"workspace": {*workspace}, "limit": {"1000"}}, func(key gjson.Result) bool {
			keys = append(keys, key)
			return true
		})
		if err != nil {
			return err
		}
		return p.Table(keyColumns, keys)
	})
}

var keyColumns = []terminal.Column{
	client.IDColumn, {Title: "WORKSPACE", Path: "workspace"}, {Title: "ROLE", Path: "@this", Format: describeRole},
	{Title: "HINT", Path: "hint", Format: func(hint gjson.Result) string { return strings.TrimSuffix("…"+hint.Str, "…") }},
	{Title: "LIMIT", Path: "rate_limit", Format: func(limit gjson.Result) string { return limit.Raw + "/min" }},
	client.CreatedColumn, {Title: "REVOKED", Path: "revoked_at", Format: terminal.AsTime}, {Title: "NAME", Path: "name"},
}

// describeRole names the harness of a harness's key.
func describeRole(key gjson.Result) string {
	return strings.TrimSuffix(key.Get("role").Str+":"+key.Get("harness").Str, ":")
}

var keyID = regexp.MustCompile(`^(first|key_\w+)$`)

func revokeKeyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ID", Short: "Revoke a key at once, and end its streams"}
	cmd.ValidArgsFunction = completeOperands(&client.Resource{Path: keysPath, NameField: "name", IDOnly: true}, nil)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		// Anything else may be the key itself, which belongs in no URL or error.
		if len(args) != 1 || !keyID.MatchString(args[0]) {
			return errors.New("name one key by its id, which begins with key_; `wakeful keys list` shows the ids")
		}
		return nil
	}
	return keysSubcommand(cmd, func(ctx context.Context, c *client.Connection, p *terminal.Printer, args []string) error {
		var key wire.Key
		if err := c.Post(ctx, keysPath+"/"+args[0]+"/revoke", nil, &key); err != nil {
			return err
		}
		return p.Result(key, "Revoked "+describeKey(key)+".")
	})
}

func describeKey(k wire.Key) string {
	return fmt.Sprintf("the %s key %s of the workspace %s", terminal.Cell(string(k.Role)), terminal.Cell(k.ID), terminal.Cell(k.Workspace))
}
