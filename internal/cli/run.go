package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] [TASK]",
		Short: "Give an agent a task and watch it work",
		Long: `Give an agent a task in a new session, and watch it work.

On a terminal it asks for approvals, and goes on as a conversation until Ctrl-D.
In a pipe it adds standard input to the task, prints only the answer on standard
output, and exits with 0 only if the turn ends well. Ctrl-C interrupts the agent.
What the agent writes to /mnt/session/outputs is saved here at the end.

It uses the server that owns the data directory, or starts one for as long as
it takes. That one takes the flags of "wakeful serve", such as --sandbox.`,
		Example: `  wakeful run "Write a Go program that prints the first ten primes, and test it"
  wakeful run --ask --dir . "Make the failing test pass"
  wakeful run --harness opencode --dir . "Make the failing test pass"
  wakeful run --file sales.csv "Write a report on this"
  wakeful run --auto --rubric checklist.md --dir . "Add paging to the list"
  wakeful run --workflows --budget 20 --dir . "Review every file"
  git diff | wakeful run --agent reviewer "Review this" > review.md
  wakeful run --model scripted '$ uname -a'`,
	}
	c, r, f := &client.Client{Settings: settings.New(cmd.Flags(), "listen", "tls-cert", "tls-key", "rate-limit")}, new(run), cmd.Flags()
	f.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(settings.ServerChoice, flag.Name) }) // they would bury its own
	c.AddFlag(cmd)
	f.BoolVar(&r.once, "once", false, "end after one turn, on a terminal too")
	r.plan.AddFlags(f)
	r.addFlags(f)
	r.rubric.addFlags(f)
	r.mcp.addFlags(f)
	cmd.MarkFlagsMutuallyExclusive("agent", "ask", "auto")
	cmd.MarkFlagsMutuallyExclusive("agent", "harness", "workflows")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if err := cmp.Or(c.Settings.Load(), r.check(ctx), r.rubric.read(ctx)); err != nil {
			return err
		}
		r.Conversation = c.NewConversation("")
		r.plan.Conversation = terminal.IsInteractive() && !r.once
		task, err := terminal.ReadMessage(ctx, args)
		if err == nil && task == "" && terminal.IsInteractive() {
			task, err = r.Keyboard.Line(ctx, "Task: ")
		}
		if err != nil || task == "" {
			return cmp.Or(err, errors.New(`name a task, as in: wakeful run "Write a haiku to haiku.txt"`))
		}
		if err := r.mcp.approve(ctx, r.dir, &r.Screen); err != nil {
			return err
		}
		if r.Conn, err = client.Connect(ctx, r.Settings); err != nil {
			return err
		}
		r.noteUnseenToolchains(ctx)
		err = r.do(ctx, task)
		r.WaitForCheckpoint()
		return errors.Join(err, r.Conn.Close())
	}
	return cmd
}

// A run is one `wakeful run`: a new session, the files that go into it and the results that come back.
type run struct {
	*client.Conversation
	uploads
	plan   client.SessionPlan
	rubric rubric
	mcp    projectServers
	once   bool
}

// noteUnseenToolchains is silent beside a running server, whose mounts it does not know.
func (r *run) noteUnseenToolchains(ctx context.Context) {
	if r.Conn.Embedded == nil || !r.Settings.OpenedLocal() {
		return
	}
	if unseen := r.Settings.UnseenToolchains(ctx); len(unseen) > 0 {
		r.Screen.Note("The sandbox cannot see %s. If the agent needs that, add: %s", unseen, unseen.Flags())
	}
}

func (r *run) do(ctx context.Context, task string) error {
	signalled, stop := terminal.UntilSignal(ctx)
	defer stop()
	if err := r.begin(ctx, signalled, task); err != nil {
		return client.Explain(err)
	}
	talk := r.Converse
	if r.once {
		talk = r.FinishTurn
	}
	err := client.Explain(talk(signalled))
	stop()
	d := workCollector{Conversation: r.Conversation, destination: r.destination, hasProject: r.project != nil, folder: r.folder}
	return d.collectAfter(ctx, err)
}

// begin creates the session and sends the task. A signal cancels the steps before the task is
// sent, and none after.
func (r *run) begin(ctx, signalled context.Context, task string) (err error) {
	if err := r.chooseModel(ctx); err != nil {
		return err
	}
	r.plan.Files, err = r.uploadFiles(signalled)
	for _, file := range r.plan.Files {
		defer r.Conn.DiscardFile(ctx, file.ID)
	}
	if err != nil {
		return err
	}
	if r.folder != nil {
		r.plan.Metadata = folderMetadata(r.folder)
	}
	created, err := r.plan.Create(ctx, r.Client, task)
	if err != nil {
		return err
	}
	r.SessionID = created.Get("id").Str
	r.Screen.Note("session %s, model %s", r.SessionID, created.Get("agent.model.id").Str)
	if r.plan.Harness != "" && !strings.HasPrefix(r.plan.Harness, "remote/") {
		r.Screen.FaintNote("starting %s; a program's first use installs it, which can take minutes", r.plan.Harness)
	}
	if err := r.mcp.addTo(ctx, r.Conversation, created); err != nil {
		return err
	}
	if r.project != nil {
		if err := r.copyProject(signalled); err != nil {
			return fmt.Errorf("--dir: %w", client.Explain(err))
		}
	}
	_, err = r.Say(ctx, task, r.rubric.outcome(task)...)
	return err
}

func (r *run) chooseModel(ctx context.Context) (err error) {
	if r.plan.Model != "" || r.plan.Agent != "" {
		return nil
	}
	if r.plan.Model, err = r.DefaultModel(ctx); err == nil && r.plan.Model == client.ScriptedModel {
		r.Screen.Note("The server lists no other model, so this uses `scripted`, a stand-in with no AI that runs lines beginning with \"$ \".")
		r.Screen.Note("For the server, %s. If that is done, name a model with --model.", settings.ModelAdvice)
	}
	return err
}
