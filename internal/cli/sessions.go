package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/session"
)

func sessionsCommand() *cobra.Command {
	filters := []filter{
		{"status", "statuses", "only those with this `status`: running, idle, rescheduling or terminated", nil},
		{"agent", "agent_id", "only those of this `agent`", client.Agents},
		{"deployment", "deployment_id", "only those that this `deployment` started", deployments},
	}
	cmd := group("sessions", "Watch, steer, copy and remove sessions", `  wakeful sessions list --status running
  wakeful sessions logs -f last
  wakeful sessions send --wait last "Now add a test"
  wakeful sessions approve last
  wakeful sessions deny last --reason "Not on production"
  wakeful sessions diff last
  wakeful sessions exec last -- git status
  wakeful sessions previews create last 5173
  wakeful sessions forward last 5432
  wakeful sessions hands last
  wakeful sessions show last --json
  wakeful sessions rm last`,
		standardCommands(client.Sessions, filters, logsCommand(), attachCommand(), sendCommand(), interruptCommand(), verdictCommand(true), verdictCommand(false),
			diffCommand(), execCommand(), forkCommand(), exportCommand(), importCommand(), listCommand(client.SessionHands, "hands"))...)
	cmd.AddCommand(accessCommands()...)
	cmd.AddCommand(previewsCommand(), forwardCommand(), workflowsCommand())
	cmd.Long = cmd.Short + ".\n\nName a session by its id, or the newest that you started by the word last."
	return cmd
}

// sessionCommand sets up a command whose first argument is a session. The action gets the other arguments.
func sessionCommand(cmd *cobra.Command, do func(context.Context, *client.Conversation, []string) error) *cobra.Command {
	return apiCommand(cmd, client.Sessions, func(ctx context.Context, c *client.Client, args []string) error {
		return do(ctx, c.NewConversation(args[0]), args[1:])
	})
}

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs SESSION", Short: "Print a session's conversation, or with --json its events, one a line",
		Example: `  wakeful sessions logs -f last
  wakeful sessions logs last --json | jq -r .type`,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until Ctrl-C, which leaves the agent alone, or the session's end")
	return sessionCommand(cmd, func(ctx context.Context, v *client.Conversation, _ []string) error {
		v.Screen.Transcript = true
		v.Screen.AnswerOnly = false
		if !v.JSON {
			v.Screen.Stderr, v.Screen.Status.On = v.Stdout, terminal.SupportsEscapes(v.Stdout)
		}
		err := v.CatchUp(ctx, true)
		if err == nil && *follow && v.Conn.Embedded != nil {
			v.Remark("No server is running, so there is nothing to follow.")
			return nil
		}
		v.Conn.TakeOver = false // one who only watches must not keep the data directory
		for err == nil && *follow && !v.Screen.Closed && ctx.Err() == nil {
			v.Screen.Ended = false
			if err = v.Follow(ctx); client.StatusOf(err) == http.StatusNotFound { // deleted between two streams
				v.Screen.Closed = true
				err = nil
			}
		}
		v.Screen.EndLine()
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	})
}

func attachCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "attach SESSION", Short: "Join a session: watch it, approve its calls and reply",
		Long: `Show a session's history, and go on as ` + "`wakeful run`" + ` does: Ctrl-C interrupts the
agent, and Ctrl-D at the prompt leaves. With no terminal, it ends with the turn.
It then saves the agent's outputs, and offers its changes to a project.`,
		Example: "  wakeful sessions attach last",
	}
	var to destination
	to.addFlags(cmd.Flags())
	return sessionCommand(cmd, func(ctx context.Context, v *client.Conversation, _ []string) error {
		d, err := newWorkCollector(ctx, v, to)
		if err != nil {
			return err
		}
		v.Screen.Transcript = true
		v.Screen.AnswerOnly = false
		if err := v.CatchUp(ctx, true); err != nil {
			return err
		}
		v.Wake()
		defer v.WaitForCheckpoint()
		return d.collectAfter(ctx, v.Converse(ctx))
	})
}

// eventCommand sets up a command that sends events. It waits for the turn if asked to, or if
// it runs a temporary server, which would stop when the command exits. If the turn ends with
// the error expected, the command still succeeds.
func eventCommand(cmd *cobra.Command, expected error, send func(context.Context, *client.Conversation, []string) (gjson.Result, error)) *cobra.Command {
	wait := cmd.Flags().BoolP("wait", "w", false, "show the turn to its end and bring out its work, as wakeful run does")
	var to destination
	to.addFlags(cmd.Flags())
	return sessionCommand(cmd, func(ctx context.Context, v *client.Conversation, args []string) error {
		d, err := newWorkCollector(ctx, v, to)
		if err != nil {
			return err
		}
		if err := v.CatchUp(ctx, false); err != nil {
			return err
		}
		sent, err := send(ctx, v, args)
		if err != nil {
			return err
		}
		wantsWork := to != destination{}
		if !*wait && !wantsWork && v.Conn.Embedded == nil {
			advice := "Sent. To watch: wakeful sessions logs -f " + v.SessionID
			if d.hasProject {
				advice += "\nTo get its work: wakeful sessions attach " + v.SessionID
			}
			return v.Result(terminal.Raw(sent), advice)
		}
		v.Wake()
		defer v.WaitForCheckpoint()
		if err = v.FinishTurn(ctx); errors.Is(err, expected) {
			err = nil
		}
		return d.collectAfter(ctx, err)
	})
}

func sendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "send SESSION [MESSAGE...]", Short: "Send a message, with whatever is piped in",
		Example: `  wakeful sessions send last "Use the staging database"
  go test ./... | wakeful sessions send --wait last "Explain this failure"`,
	}
	var text string
	var goal rubric
	goal.addFlags(cmd.Flags())
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) { // the session may change while a pipe is slow
		if text, err = terminal.ReadMessage(cmd.Context(), args[1:]); err != nil || text == "" {
			return cmp.Or(err, errors.New("the message is empty; give it after the session, or pipe it in"))
		}
		return goal.read(cmd.Context())
	}
	return eventCommand(cmd, nil, func(ctx context.Context, v *client.Conversation, _ []string) (gjson.Result, error) {
		if len(v.Screen.Unapproved()) > 0 {
			return gjson.Result{}, fmt.Errorf("session %s waits for approval, and takes no message until then; answer with `wakeful sessions approve`, `deny` or `interrupt`", v.SessionID)
		}
		return v.Say(ctx, text, goal.outcome(text)...)
	})
}

func interruptCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "interrupt SESSION", Short: "Stop the agent and the command that it is running", Example: "  wakeful sessions interrupt last"}
	return eventCommand(cmd, terminal.ErrTurnInterrupted, func(ctx context.Context, v *client.Conversation, _ []string) (gjson.Result, error) {
		idle := v.Screen.Ended && v.Screen.Waiting == nil
		sent, err := v.Send(ctx, client.Fields{"type": session.UserInterrupt})
		v.Screen.Ended = idle // then there is no turn to wait for
		return sent, err
	})
}

func verdictCommand(allow bool) *cobra.Command {
	cmd := &cobra.Command{Use: "approve SESSION [CALL...]", Short: "Allow the calls that a session waits on, or those with these ids"}
	var reason string
	if !allow {
		cmd.Use = "deny SESSION [CALL...]"
		cmd.Short = "Refuse the calls that a session waits on, or those with these ids"
		cmd.Flags().StringVar(&reason, "reason", "", "the `text` that tells the agent why")
	}
	return eventCommand(cmd, nil, func(ctx context.Context, v *client.Conversation, ids []string) (gjson.Result, error) {
		if len(ids) == 0 {
			for _, call := range v.Screen.Unapproved() {
				ids = append(ids, call.Get("id").Str)
			}
		}
		var verdicts []client.Fields
		for _, id := range ids {
			verdicts = append(verdicts, client.Verdict(id, allow, reason))
		}
		if verdicts == nil {
			return gjson.Result{}, fmt.Errorf("no call of session %s waits for approval", v.SessionID)
		}
		return v.ConfirmCalls(ctx, verdicts)
	})
}
