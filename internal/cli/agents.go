package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/session"
)

func agentsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME", Short: "Create an agent with the standard tools; `wakeful apply` can set all else"}
	model := cmd.Flags().String("model", "", "the model's `id` (default: the first that the server lists)")
	system := cmd.Flags().String("system", "", "the system `prompt`")
	create := apiCommand(cmd, nil, func(ctx context.Context, c *client.Client, args []string) (err error) {
		if *model == "" {
			if *model, err = c.DefaultModel(ctx); err != nil {
				return err
			}
		}
		return c.PrintID(c.Post(ctx, client.Agents.Path, client.Fields{"name": args[0], "model": *model, "system": *system, "tools": []session.Tag{{Type: session.Toolset}}}))
	})
	return group("agents", "List, show, create and archive agents", `  wakeful agents create reviewer --system "You review Go code."
  wakeful agents list
  wakeful agents show reviewer
  wakeful agents versions reviewer --json
  wakeful agents rm reviewer`, standardCommands(client.Agents, nil, create, listCommand(client.AgentVersions, "versions"))...)
}

func environmentsCommand() *cobra.Command {
	return group("environments", "List, show, create and delete environments", `  wakeful environments create scratch
  wakeful environments list
  wakeful environments show scratch
  wakeful environments rm scratch`, standardCommands(client.Environments, nil, createCommand(client.Environments))...)
}

func modelsCommand() *cobra.Command {
	return group("models", "List the server's models", "  wakeful models list", listCommand(client.ServedModels, "list"))
}
