package cli

import (
	"context"
	"errors"
	"net/url"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
)

func forkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "fork SESSION", Short: "Copy a session's history and workspace to a new one, and print its id",
		Example: `  wakeful sessions attach "$(wakeful sessions fork last --model claude-haiku-5-5)"`,
	}
	at := cmd.Flags().String("at", "", "the `id` of the event to end with (default: the last)")
	model := cmd.Flags().String("model", "", "the `id` of another model")
	environment := cmd.Flags().String("environment", "", "the name or id of another `environment`")
	return apiCommand(cmd, client.Sessions, func(ctx context.Context, c *client.Client, args []string) (err error) {
		if *environment != "" {
			if *environment, err = client.Environments.Find(ctx, c, *environment); err != nil {
				return err
			}
		}
		body := client.Fields{}
		for field, value := range map[string]string{"event_id": *at, "model": *model, "environment_id": *environment} {
			if value != "" {
				body[field] = value
			}
		}
		fork, err := c.Post(ctx, "wakeful/"+client.Sessions.At(args[0])+"/fork", body)
		return printCopy(c, fork, err)
	})
}

// printCopy prints the id of a fork or an import, and says if its files are not exact.
func printCopy(c *client.Client, session gjson.Result, err error) error {
	if warning := session.Get("files_warning").Str; warning != "" {
		c.Remark("%s", warning)
	}
	return c.PrintID(session, err)
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "export SESSION [PATH]", Short: "Write a session and its workspace to a new tar file, or to standard output",
		Example: "  wakeful sessions export last session.tar",
	}
	at := cmd.Flags().String("at", "", "the `id` of the event to end with (default: the last)")
	return apiCommand(cmd, client.Sessions, func(ctx context.Context, c *client.Client, args []string) error {
		route := "wakeful/" + client.Sessions.At(args[0]) + "/export"
		if *at != "" {
			route += "?event_id=" + url.QueryEscape(*at)
		}
		return saveDownload(ctx, c, route, append(args, "-")[1])
	})
}

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import PATH", Short: "Make a session of an export, or of standard input for -, and print its id",
		Example: "  wakeful sessions import session.tar --environment staging --vault billing",
	}
	var place client.Placement
	place.AddFlags(cmd.Flags())
	model := cmd.Flags().String("model", "", "the `id` of another model")
	return apiCommand(cmd, nil, func(ctx context.Context, c *client.Client, args []string) error {
		archive, err := terminal.OpenInput(args[0])
		if err != nil {
			return err
		}
		defer archive.Close()
		if args[0] == "-" && terminal.IsInteractive() {
			return errors.New("pipe the archive in, or name its file")
		}
		environmentID, vaultIDs, err := place.Find(ctx, c)
		if err != nil {
			return err
		}
		query := url.Values{"environment_id": {environmentID}, "vault_ids": vaultIDs}
		if *model != "" {
			query.Set("model", *model)
		}
		var reply []byte
		err = c.Conn.Post(ctx, "wakeful/v1/sessions/import?"+query.Encode(), nil, &reply,
			apiclient.Body("application/x-tar", archive))
		return printCopy(c, gjson.ParseBytes(reply), err)
	})
}
