package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
)

var sessionPreviews = &client.Resource{
	Noun: "preview", Plural: "a session's previews", Path: "wakeful/v1/sessions/%s/previews", Parent: client.Sessions,
	Prefix: "prev_", NameField: "id", IDOnly: true, Unpaged: true,
	Columns: []terminal.Column{
		client.IDColumn, {Title: "HAND", Path: "hand"}, {Title: "PORT", Path: "port"},
		{Title: "EXPIRES", Path: "expires_at", Format: terminal.AsTime}, {Title: "KEY", Path: "key_id"},
	},
}

func previewsCommand() *cobra.Command {
	revoke := removeCommand(sessionPreviews)
	revoke.Short = "Revoke previews, and end their open connections"
	revoke.Aliases = []string{"revoke"}
	return group("previews", "Open a web server inside a sandbox in a browser", `  wakeful sessions previews create last 5173
  wakeful sessions previews list last
  wakeful sessions previews rm last prev_01…`,
		createPreviewCommand(), listCommand(sessionPreviews, "list"), revoke)
}

func createPreviewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create SESSION PORT", Short: "Print a URL for the web server on a port of a session's sandbox",
		Long: "Print a URL for the web server on a port of a session's sandbox. Anyone who has\nthe URL can use that server until the preview expires. It is shown only once.",
		Example: `  wakeful sessions previews create last 5173
  wakeful sessions previews create last 8000 --expires 30m`,
	}
	hand := cmd.Flags().String("hand", wire.MainHand, "the `name` of the hand")
	life := cmd.Flags().Duration("expires", 8*time.Hour, "how long the URL works, up to 168h")
	return apiCommand(cmd, client.Sessions, func(ctx context.Context, c *client.Client, args []string) error {
		port, ok := parsePort(args[1])
		switch {
		case !ok || port == 0:
			return fmt.Errorf("%q is not a port; give a number from 1 to 65535", args[1])
		case *life < time.Second || *life > 7*24*time.Hour:
			return errors.New("--expires must be from 1s to 168h")
		case c.Conn.Embedded != nil:
			return errors.New("no server is running, so nothing would answer the URL; start one with `wakeful serve`")
		}
		body := client.Fields{"port": port, "expires_in_seconds": int(life.Seconds())}
		preview, err := c.PostForSecret(ctx, client.HandPath(args[0], *hand)+"/previews", body)
		if err != nil {
			return err
		}
		return c.Result(terminal.Raw(preview), preview.Get("url").Str)
	})
}
