package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

var dreams = &client.Resource{
	Noun: "dream", Plural: "dreams", Path: "v1/dreams", Prefix: "drm_", NameField: "id", IDOnly: true, Archived: true, ArchiveOnly: true,
	Columns: []terminal.Column{
		client.IDColumn, {Title: "STATUS", Path: "[error.type,status].0"}, client.CreatedColumn,
		{Title: "SESSION", Path: "session_id"}, {Title: "OUTPUT", Path: "outputs.0.memory_store_id"},
	},
}

func dreamsCommand() *cobra.Command {
	filters := []filter{{"status", "statuses", "only those with this `status`: pending, running, completed, failed or canceled", nil}}
	cmd := group("dreams", "Improve a memory store with what past sessions teach", `  wakeful dreams create notes last --model claude-opus-5-6
  wakeful dreams list
  wakeful dreams show drm_0sj2
  wakeful dreams cancel drm_0sj2
  wakeful dreams rm drm_0sj2`,
		standardCommands(dreams, filters, createDreamCommand(),
			switchCommand(dreams, "cancel", "Stop a dream, which leaves its store as far as it got", "Canceled", "/cancel", client.Fields{}))...)
	cmd.Long = cmd.Short + ".\n\nDreams run only while `wakeful serve` does."
	return cmd
}

func createDreamCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create STORE SESSION...", Short: "Start a dream over a memory store and up to 100 sessions, and print its id"}
	modelID := cmd.Flags().String("model", "", "the `model` that does the work (required)")
	instructions := cmd.Flags().String("instructions", "", "`text` that says what to focus on, or how to lay the store out")
	inPlace := cmd.Flags().Bool("in-place", false, "write to the store itself, and not to a copy")
	return apiCommand(cmd, client.MemoryStores, func(ctx context.Context, c *client.Client, args []string) (err error) {
		if *modelID == "" {
			return errors.New("name a model with --model; `wakeful models list` shows them")
		}
		storeID, sessionIDs := args[0], args[1:]
		for i, given := range sessionIDs {
			if sessionIDs[i], err = client.Sessions.Find(ctx, c, given); err != nil {
				return err
			}
		}
		body := client.Fields{"model": *modelID, "inputs": []client.Fields{
			{"type": "memory_store", "memory_store_id": storeID},
			{"type": "sessions", "session_ids": sessionIDs},
		}}
		if *instructions != "" {
			body["instructions"] = *instructions
		}
		if *inPlace {
			body["output_behavior"] = client.Fields{"type": "update_existing", "memory_store_id": storeID}
		}
		return c.PrintID(c.Post(ctx, dreams.Path, body))
	})
}
