package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
)

var (
	deployments = &client.Resource{
		Noun: "deployment", Plural: "deployments", Path: "v1/deployments", Prefix: "depl_", NameField: "name", Archived: true, ArchiveOnly: true,
		Columns: []terminal.Column{
			client.IDColumn, {Title: "STATUS", Path: "[paused_reason.error.type,status].0"}, {Title: "SCHEDULE", Path: "schedule.expression"}, {Title: "ZONE", Path: "schedule.timezone"},
			{Title: "NEXT", Path: "@this", Format: asNextRun}, {Title: "NAME", Path: "name"},
		},
	}
	runs = &client.Resource{
		Noun: "run", Plural: "the deployments' runs", Path: "v1/deployment_runs", Prefix: "drun_",
		Columns: []terminal.Column{
			client.IDColumn, {Title: "DEPLOYMENT", Path: "deployment_id"}, {Title: "TRIGGER", Path: "trigger_context.type"}, client.CreatedColumn, {Title: "SESSION OR ERROR", Path: "[error.message,session_id].0"},
		},
	}
)

// asNextRun formats the next run. It shows none for a paused deployment, though the API lists
// times for it.
func asNextRun(d gjson.Result) string {
	if next := d.Get("schedule.upcoming_runs_at.0"); next.Exists() && d.Get("status").Str == "active" {
		return terminal.AsTime(next)
	}
	return ""
}

func deploymentsCommand() *cobra.Command {
	filters := []filter{
		{"status", "status", "only those with this `status`: active or paused", nil},
		{"agent", "agent_id", "only those of this `agent`", client.Agents},
	}
	listRuns := listCommand(runs, "runs",
		filter{"deployment", "deployment_id", "only those of this `deployment`", deployments},
		filter{"trigger", "trigger_type", "only those with this `trigger`: schedule or manual", nil})
	cmd := group("deployments", "Start sessions on a schedule", `  wakeful deployments create triage --agent reviewer --cron "0 9 * * 1-5" --timezone Europe/Berlin "Triage the new reports"
  wakeful deployments list
  wakeful deployments show triage
  wakeful deployments run triage --wait
  wakeful deployments runs --deployment triage
  wakeful deployments pause triage
  wakeful deployments unpause triage
  wakeful deployments rm triage`,
		standardCommands(deployments, filters, createDeploymentCommand(), runDeploymentCommand(), listRuns,
			switchCommand(deployments, "pause", "Stop a deployment's schedule", "Paused", "/pause", client.Fields{}),
			switchCommand(deployments, "unpause", "Resume a deployment's schedule, from its next time", "Unpaused", "/unpause", client.Fields{}))...)
	cmd.Long = cmd.Short + ".\n\nSchedules run only while `wakeful serve` does."
	return cmd
}

func createDeploymentCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME [MESSAGE...]", Short: "Create a deployment that sends a message; `wakeful apply` can set all else"}
	var (
		place       client.Placement
		goal        rubric
		budget      client.Dollars
		agent, text string
	)
	f, schedule := cmd.Flags(), wire.Cron{Type: "cron"}
	f.StringVar(&agent, "agent", "", "the name or id of the `agent`, whose present version it keeps")
	f.StringVar(&schedule.Expression, "cron", "", "when to run: an `expression` of five fields (default: only by hand)")
	f.StringVar(&schedule.Timezone, "timezone", "UTC", "the IANA `zone` whose clock --cron reads")
	f.Var(&budget, "budget", "the most that each run's tokens may cost at list price, such as 2.50")
	place.AddFlags(f)
	goal.addFlags(f)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if agent == "" {
			return errors.New("name an agent with --agent; `wakeful agents list` shows them")
		} else if schedule.Expression == "" && f.Changed("timezone") {
			return errors.New("--timezone needs --cron")
		} else if text, err = terminal.ReadMessage(cmd.Context(), args[1:]); err != nil || text == "" {
			return cmp.Or(err, errors.New("the message is empty; give it after the name, or pipe it in"))
		}
		return goal.read(cmd.Context())
	}
	return apiCommand(cmd, nil, func(ctx context.Context, c *client.Client, args []string) (err error) {
		body := client.Fields{"name": args[0], "initial_events": append([]client.Fields{client.UserMessage(text)}, goal.outcome(text)...)}
		if body["agent"], err = client.Agents.Find(ctx, c, agent); err != nil {
			return err
		}
		if body["environment_id"], body["vault_ids"], err = place.Find(ctx, c); err != nil {
			return err
		}
		if schedule.Expression != "" {
			body["schedule"] = schedule
		}
		if budget > 0 {
			body["budget"] = budget.Limit()
		}
		return c.PrintID(c.Post(ctx, deployments.Path, body))
	})
}

func runDeploymentCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run DEPLOYMENT", Short: "Start a session now, and print its id"}
	wait := cmd.Flags().BoolP("wait", "w", false, "show its turn to the end, as wakeful run does")
	return apiCommand(cmd, deployments, func(ctx context.Context, c *client.Client, args []string) error {
		run, err := c.Post(ctx, deployments.At(args[0])+"/run", client.Fields{})
		sessionID := run.Get("session_id").Str
		switch {
		case err != nil:
			return err
		case sessionID == "":
			return fmt.Errorf("the run %s started no session: %s", run.Get("id").Str, run.Get("error.message").Str)
		case !*wait && c.Conn.Embedded == nil:
			return c.Result(terminal.Raw(run), sessionID)
		}
		v := c.NewConversation(sessionID)
		v.Screen.Note("session %s", sessionID)
		v.LastEventID = client.FromStart
		defer v.WaitForCheckpoint()
		return v.FinishTurn(ctx)
	})
}
