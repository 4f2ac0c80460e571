package cli

import (
	"context"
	"net/url"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
)

var workflowColumns = []terminal.Column{
	{Title: "ID", Path: "id"},
	{Title: "NAME", Path: "name"},
	{Title: "STATUS", Path: "status"},
	{Title: "PHASE", Path: "phase"},
	{Title: "AGENTS", Path: "agents_started"},
	{Title: "ENDED", Path: "agents_ended"},
	{Title: "FAILED", Path: "agents_failed"},
}

// workflowsCommand reads a session's events, since the API has no route for runs.
func workflowsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "workflows SESSION", Short: "List a session's workflow runs, with their phases and counts of agents",
		Example: "  wakeful sessions workflows last",
	}
	return apiCommand(cmd, client.Sessions, func(ctx context.Context, c *client.Client, args []string) error {
		var runs terminal.Workflows
		err := c.Each(ctx, client.Sessions.At(args[0])+"/events", url.Values{"types[]": terminal.WorkflowEvents}, func(event gjson.Result) bool {
			runs.Track(event)
			return true
		})
		if err != nil {
			return err
		}
		var rows []gjson.Result
		for _, run := range runs.All {
			rows = append(rows, gjson.ParseBytes(wire.JSON(run)))
		}
		return c.Table(workflowColumns, rows)
	})
}
