package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/store"
)

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Let a restored copy run its deployments, webhooks and unfinished turns",
		Long: `A copy of a database starts with its deployments paused, and its webhooks and
unfinished turns held, so that it does not repeat its original's work. This lets
them all go. It takes the operator's key, and works with or without a server.

A copy also never deletes the objects in a bucket that it shares with its original.
Once the original will not be used again, --take-over-blobs lets it.`,
		Example: `  wakeful resume --data /srv/wakeful
  wakeful resume --take-over-blobs`,
		Args: cobra.NoArgs,
	}
	takeOver := cmd.Flags().Bool("take-over-blobs", false, "delete inherited objects from the bucket when this database no longer needs them, which breaks any other that does")
	return keysSubcommand(cmd, func(ctx context.Context, c *client.Connection, p *terminal.Printer, _ []string) error {
		var held store.Holds
		if err := c.Post(ctx, "wakeful/v1/resume", client.Fields{"take_over_blobs": *takeOver}, &held); err != nil {
			return err
		}
		message := "Nothing was held."
		if held != (store.Holds{}) {
			message = fmt.Sprintf("Resumed. Deployments: %d, webhooks: %d, unfinished turns: %d.", held.Deployments, held.Webhooks, held.Sessions)
		}
		if held.Dreams > 0 {
			message += fmt.Sprintf(" Dreams: %d.", held.Dreams)
		}
		if *takeOver {
			message += " This database now owns all the objects that it refers to."
		}
		return p.Result(held, message)
	})
}
