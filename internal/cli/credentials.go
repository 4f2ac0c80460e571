package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

func vaultsCommand() *cobra.Command {
	const example = `  wakeful vaults create billing
  wakeful vaults list
  wakeful vaults show billing
  wakeful vaults credentials put billing BILLING_TOKEN --host billing.example.com
  pass show tracker | wakeful vaults credentials put billing https://mcp.example.com/mcp
  wakeful vaults credentials list billing
  wakeful vaults credentials show billing BILLING_TOKEN
  wakeful vaults credentials rm billing BILLING_TOKEN
  wakeful vaults rm billing`
	within := group("credentials", "Store and remove a vault's credentials", "", standardCommands(client.Credentials, nil, putCredentialCommand())...)
	return group("vaults", "Keep the secrets that sessions use and never see", example, standardCommands(client.Vaults, nil, createCommand(client.Vaults), within)...)
}

func putCredentialCommand() *cobra.Command {
	var hosts, locations []string
	var anyHost bool
	cmd := resourceCommand(client.Credentials, "put", "VARIABLE|MCP_URL", "Store or replace a secret, from a prompt or standard input",
		func(ctx context.Context, c *client.Client, r *client.Resource, args []string) error {
			key, isURL := args[0], strings.Contains(args[0], "://")
			if !isURL && strings.Contains(key, "=") {
				return errors.New("give the variable's name alone; any user can read a command line, so the secret comes from a prompt or standard input")
			}
			old, err := r.Named(ctx, c, key)
			if err != nil {
				return err
			}
			auth, keyField, secretField := client.Fields{"type": "environment_variable"}, "secret_name", "secret_value"
			switch {
			case isURL && (anyHost || hosts != nil || locations != nil):
				return errors.New("--host, --any-host and --location are for a variable; an MCP server's token goes to that server alone")
			case isURL:
				auth["type"] = "static_bearer"
				keyField = "mcp_server_url"
				secretField = "token"
			case anyHost:
				auth["networking"] = client.Fields{"type": "unrestricted"}
			case hosts != nil:
				auth["networking"] = client.Fields{"type": "limited", "allowed_hosts": hosts}
			case !old.Exists():
				return errors.New("say where the secret may be sent, with --host api.example.com or --any-host")
			}
			if locations != nil {
				auth["injection_location"], err = injectionLocation(locations)
				if err != nil {
					return err
				}
			}
			secret, err := terminal.ReadSecret(ctx, "Secret for "+terminal.Cell(key)+": ")
			if err != nil || secret == "" {
				return cmp.Or(err, errors.New("the secret is empty; type it at the prompt, or pipe it to standard input"))
			}
			auth[secretField] = secret
			if old.Exists() {
				return c.PrintID(c.Post(ctx, r.At(old.Get("id").Str), client.Fields{"auth": auth}))
			}
			auth[keyField] = key
			return c.PrintID(c.Post(ctx, r.Path, client.Fields{"auth": auth}))
		})
	cmd.Flags().StringSliceVar(&hosts, "host", nil, "a `host` that a variable's secret may be sent to (repeatable)")
	cmd.Flags().BoolVar(&anyHost, "any-host", false, "let it be sent to any host that the session can reach")
	cmd.Flags().StringSliceVar(&locations, "location", nil, "the `parts` of a request that it may go in: header, body or header,body (default: header, or as stored)")
	cmd.MarkFlagsMutuallyExclusive("host", "any-host")
	return cmd
}

// injectionLocation sets both the header and the body location, so that an update turns off
// the one that is not listed.
func injectionLocation(parts []string) (client.Fields, error) {
	location := client.Fields{"header": false, "body": false}
	for _, part := range parts {
		if location[part] == nil {
			return nil, fmt.Errorf("--location: %q is neither header nor body", part)
		}
		location[part] = true
	}
	return location, nil
}
