package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/session"
)

func sessionsCommand() *cobra.Command {
	filters := []filter{
		{"status", "statuses", "only those with this `status`: running, idle, rescheduling or terminated", nil},
		{"agent", "agent_id", "only those of this `agent`", agents},
		{"deployment", "deployment_id", "only those that this `deployment` started", deployments},
	}
	cmd := group("sessions", "Watch, steer, copy and remove sessions", `  wakeful sessions list --status running
  wakeful sessions logs -f last
  wakeful sessions send --wait last "Now add a test"
  wakeful sessions approve last
  wakeful sessions deny last --reason "Not on production"
  wakeful sessions diff last
  wakeful sessions exec last -- git status
  wakeful sessions hands last
  wakeful sessions show last --json
  wakeful sessions rm last`,
		sessions.commands(filters, logsCommand(), attachCommand(), sendCommand(), interruptCommand(), verdictCommand(true), verdictCommand(false),
			diffCommand(), execCommand(), forkCommand(), exportCommand(), importCommand(), sessionHands.listCommand("hands"))...)
	cmd.Long = cmd.Short + ".\n\nName a session by its id, or the newest that you started by the word last."
	return cmd
}

// sessionCommand completes a command whose first argument is a session, and which gets the rest.
func sessionCommand(cmd *cobra.Command, do func(context.Context, *conversation, []string) error) *cobra.Command {
	return apiCommand(cmd, sessions, func(ctx context.Context, c *client, args []string) error {
		return do(ctx, c.conversation(args[0]), args[1:])
	})
}

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs SESSION", Short: "Print a session's conversation, or with --json its events, one a line",
		Example: `  wakeful sessions logs -f last
  wakeful sessions logs last --json | jq -r .type`,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until Ctrl-C, which leaves the agent alone, or the session's end")
	return sessionCommand(cmd, func(ctx context.Context, v *conversation, _ []string) error {
		v.screen.transcript = true
		v.screen.answerOnly = false
		if !v.json {
			v.screen.aside, v.screen.status.on = v.out, capable(v.out)
		}
		err := v.catchUp(ctx, true)
		if err == nil && *follow && v.conn.embedded != nil {
			v.remark("No server is running, so there is nothing to follow.")
			return nil
		}
		v.conn.takeOver = false // one who only watches must not keep the data directory
		for err == nil && *follow && !v.screen.closed && ctx.Err() == nil {
			v.screen.ended = false
			if err = v.follow(ctx); statusOf(err) == http.StatusNotFound { // deleted between two streams
				v.screen.closed = true
				err = nil
			}
		}
		v.screen.endLine()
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
	return sessionCommand(cmd, func(ctx context.Context, v *conversation, _ []string) error {
		d, err := v.delivery(ctx, to)
		if err != nil {
			return err
		}
		v.screen.transcript = true
		v.screen.answerOnly = false
		if err := v.catchUp(ctx, true); err != nil {
			return err
		}
		v.wake()
		defer v.settle()
		return d.after(ctx, v.talk(ctx))
	})
}

// steer completes a command that sends events. It waits for the turn if asked to,
// or if the server is its own and would end with it. meant is an end of the turn that is no failure of this command.
func steer(cmd *cobra.Command, meant error, send func(context.Context, *conversation, []string) (gjson.Result, error)) *cobra.Command {
	wait := cmd.Flags().BoolP("wait", "w", false, "show the turn to its end and bring out its work, as wakeful run does")
	var to destination
	to.addFlags(cmd.Flags())
	return sessionCommand(cmd, func(ctx context.Context, v *conversation, args []string) error {
		d, err := v.delivery(ctx, to)
		if err != nil {
			return err
		}
		if err := v.catchUp(ctx, false); err != nil {
			return err
		}
		sent, err := send(ctx, v, args)
		if err != nil {
			return err
		}
		wantsWork := to != destination{}
		if !*wait && !wantsWork && v.conn.embedded == nil {
			advice := "Sent. To watch: wakeful sessions logs -f " + v.sessionID
			if d.hasProject {
				advice += "\nTo get its work: wakeful sessions attach " + v.sessionID
			}
			return v.result(raw(sent), advice)
		}
		v.wake()
		defer v.settle()
		if err = v.finishTurn(ctx); errors.Is(err, meant) {
			err = nil
		}
		return d.after(ctx, err)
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
		if text, err = readMessage(cmd.Context(), args[1:]); err != nil || text == "" {
			return cmp.Or(err, errors.New("the message is empty; give it after the session, or pipe it in"))
		}
		return goal.read(cmd.Context())
	}
	return steer(cmd, nil, func(ctx context.Context, v *conversation, _ []string) (gjson.Result, error) {
		if len(v.screen.unapproved()) > 0 {
			return gjson.Result{}, fmt.Errorf("session %s waits for approval, and takes no message until then; answer with `wakeful sessions approve`, `deny` or `interrupt`", v.sessionID)
		}
		return v.say(ctx, text, goal.outcome(text)...)
	})
}

func interruptCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "interrupt SESSION", Short: "Stop the agent and the command that it is running", Example: "  wakeful sessions interrupt last"}
	return steer(cmd, errCutShort, func(ctx context.Context, v *conversation, _ []string) (gjson.Result, error) {
		idle := v.screen.ended && v.screen.waiting == nil
		sent, err := v.send(ctx, fields{"type": session.UserInterrupt})
		v.screen.ended = idle // then there is no turn to wait for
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
	return steer(cmd, nil, func(ctx context.Context, v *conversation, ids []string) (gjson.Result, error) {
		if len(ids) == 0 {
			for _, call := range v.screen.unapproved() {
				ids = append(ids, call.Get("id").Str)
			}
		}
		var verdicts []fields
		for _, id := range ids {
			verdicts = append(verdicts, verdict(id, allow, reason))
		}
		if verdicts == nil {
			return gjson.Result{}, fmt.Errorf("no call of session %s waits for approval", v.sessionID)
		}
		return v.confirmCalls(ctx, verdicts)
	})
}
