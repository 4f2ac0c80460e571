package cli

import (
	"context"
	"errors"
	"io"
	"net/url"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
)

func forkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "fork SESSION", Short: "Copy a session's history and workspace to a new one, and print its id",
		Example: `  wakeful sessions attach "$(wakeful sessions fork last --model claude-haiku-5-5)"`,
	}
	at := cmd.Flags().String("at", "", "the `id` of the event to end with (default: the last)")
	model := cmd.Flags().String("model", "", "the `id` of another model")
	environment := cmd.Flags().String("environment", "", "the name or id of another `environment`")
	return apiCommand(cmd, sessions, func(ctx context.Context, c *client, args []string) (err error) {
		if *environment != "" {
			if *environment, err = environments.find(ctx, c, *environment); err != nil {
				return err
			}
		}
		body := fields{}
		for field, value := range map[string]string{"event_id": *at, "model": *model, "environment_id": *environment} {
			if value != "" {
				body[field] = value
			}
		}
		return c.copied(c.post(ctx, "wakeful/"+sessions.at(args[0])+"/fork", body))
	})
}

// copied prints the id of a fork or an import, and says if its files are not exact.
func (p *printer) copied(session gjson.Result, err error) error {
	if warning := session.Get("files_warning").Str; warning != "" {
		p.remark("%s", warning)
	}
	return p.made(session, err)
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "export SESSION [PATH]", Short: "Write a session and its workspace to a new tar file, or to standard output",
		Example: "  wakeful sessions export last session.tar",
	}
	at := cmd.Flags().String("at", "", "the `id` of the event to end with (default: the last)")
	return apiCommand(cmd, sessions, func(ctx context.Context, c *client, args []string) error {
		route := "wakeful/" + sessions.at(args[0]) + "/export"
		if *at != "" {
			route += "?event_id=" + url.QueryEscape(*at)
		}
		return c.save(ctx, route, append(args, "-")[1])
	})
}

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import PATH", Short: "Make a session of an export, or of standard input for -, and print its id",
		Example: "  wakeful sessions import session.tar --environment staging --vault billing",
	}
	var place placement
	place.addFlags(cmd.Flags())
	model := cmd.Flags().String("model", "", "the `id` of another model")
	return apiCommand(cmd, nil, func(ctx context.Context, c *client, args []string) error {
		archive, err := openInput(args[0])
		if err != nil {
			return err
		}
		defer archive.Close()
		if args[0] == "-" && attended() {
			return errors.New("pipe the archive in, or name its file")
		}
		environmentID, vaultIDs, err := place.find(ctx, c)
		if err != nil {
			return err
		}
		query := url.Values{"environment_id": {environmentID}, "vault_ids": vaultIDs}
		if *model != "" {
			query.Set("model", *model)
		}
		var reply []byte
		err = c.conn.Post(ctx, "wakeful/v1/sessions/import?"+query.Encode(), nil, &reply,
			option.WithRequestBody("application/x-tar", struct{ io.Reader }{archive}), option.WithMaxRetries(0))
		return c.copied(gjson.ParseBytes(reply), err)
	})
}
