// Package demo is `wakeful demo`. It starts a server, kills it in the middle of a
// turn, starts it again, and checks that no work was lost or repeated.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
	"github.com/wakeful/wakeful/session"
)

// The agent counts to countTo. The server is killed when the count reaches killAt, and
// restarted at restartAt.
const (
	killAt    = 6
	restartAt = 12
	countTo   = 20

	demoLimit = 2 * time.Minute
)

var demoScript = fmt.Sprintf(`turns:
  - steps:
      - say: I'll set a variable and start a background job.
        run: 'NUMBER=$RANDOM; sleep 600 & echo "number $NUMBER, job $!"'
      - say: Now for something slow.
        run: 'echo once >> runs; for i in {1..%d}; do sleep 0.5; printf "$i "; done | tee count'
      - say: Done. Is my shell as I left it?
        run: 'echo "number $NUMBER, job $(jobs -rp)"'
      - say: "It says: {{output}}"
`, countTo)

// Command returns `wakeful demo`.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch an agent survive the death of its server",
		Long: `Watch an agent survive the death of its server.

A scripted agent starts a long command, the server is killed with SIGKILL and
started again, and the turn finishes. It takes about 12 seconds, needs no key,
ignores your settings and leaves nothing behind.`,
		Args: cobra.NoArgs,
	}
	sandbox := cmd.Flags().String("sandbox", "local", "the `provider`: local, or none for no isolation at all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *sandbox == "docker" || *sandbox == "kubernetes" {
			return fmt.Errorf("--sandbox %q: the demo looks into its sandbox's folder, so it takes only local or none", *sandbox)
		}
		signalled, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed output must not skip the cleaning up
		ctx, cancel := context.WithTimeout(signalled, demoLimit)
		defer cancel()

		dir, err := os.MkdirTemp("", "wakeful-demo-")
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		d := &demo{server: demoServer{dir: dir, sandbox: *sandbox}, screen: terminal.Screen{Stdout: out, Stderr: out}}
		err = client.Explain(d.play(ctx))
		d.screen.EndLine()
		if signalled.Err() != nil {
			err = terminal.ErrInterrupted
		} else if ctx.Err() != nil {
			err = fmt.Errorf("the demo did not finish within %s", demoLimit)
		}
		return errors.Join(err, d.server.remove(context.WithoutCancel(ctx)))
	}
	return cmd
}

// A demo is one turn with a crash in the middle.
type demo struct {
	server demoServer
	screen terminal.Screen

	sessionID   string
	lastEventID string
	counted     string // as much of the count as has been shown
}

func (d *demo) narrate(format string, args ...any) { d.screen.Note("\n== "+format+"\n", args...) }

func (d *demo) play(ctx context.Context) error {
	if err := d.server.start(ctx, demoScript); err != nil {
		return err
	}
	d.screen.Note("== A server is running as process %d. Its agent follows a script, with no AI.", d.server.pid())
	d.screen.Note("   Sandbox %s\n", d.server.isolation)
	const task = "Count slowly."
	c := &client.Client{Conn: d.server.Connection}
	created, err := (&client.SessionPlan{Model: demoModel}).Create(ctx, c, task)
	if err != nil {
		return err
	}
	d.sessionID = created.Get("id").Str
	if _, err := c.NewConversation(d.sessionID).Say(ctx, task); err != nil {
		return err
	}
	if err := d.follow(ctx, func(event gjson.Result) bool { return strings.Contains(event.Get("input.command").Str, "tee count") }); err != nil {
		return err
	}
	if d.screen.Ended {
		return cmp.Or(d.screen.Failure, errors.New("the turn ended before the count began"))
	}
	if err := d.watch(ctx, killAt); err != nil {
		return err
	}

	d.narrate("kill -9 %d: %s. No server is running now, but look at the sandbox:", d.server.pid(), d.server.kill())
	atKill := len(strings.Fields(d.read("count")))
	if err := d.watch(ctx, restartAt); err != nil {
		return err
	}
	if err := d.server.start(ctx, demoScript); err != nil {
		return err
	}
	d.narrate("A new server is running as process %d. It reads the log and joins the sandbox.", d.server.pid())
	if err := d.watch(ctx, countTo); err != nil {
		return err
	}

	d.narrate("The session's events go on where they stopped, with the command's result:")
	if err := cmp.Or(d.follow(ctx, func(gjson.Result) bool { return false }), d.screen.Failure); err != nil {
		return err
	}
	return d.verify(ctx, atKill)
}

// follow shows events until the wanted one has been shown, or the turn ends.
func (d *demo) follow(ctx context.Context, wanted func(gjson.Result) bool) error {
	stream := d.server.StreamEvents(ctx, d.sessionID, nil,
		apiclient.Header("Last-Event-ID", cmp.Or(d.lastEventID, client.FromStart)))
	defer stream.Close()
	for stream.Next() {
		event := stream.Current()
		d.lastEventID = event.Get("id").Str
		d.screen.Show(event)
		if d.screen.Ended || wanted(event) {
			return nil
		}
	}
	return cmp.Or(stream.Err(), errors.New("the server ended the stream before the turn"))
}

// watch shows the count until it reaches n. It reads the workspace itself,
// since there may be no server to ask.
func (d *demo) watch(ctx context.Context, n int) error {
	d.screen.Say("  ")
	for len(strings.Fields(d.counted)) < n {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
		if news, ok := strings.CutPrefix(d.read("count"), d.counted); ok {
			d.screen.Say(news)
			d.counted += news
		}
	}
	return nil
}

// read returns a file of the workspace, or nothing if it is not there yet.
func (d *demo) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(d.server.sandboxes(), store.SandboxID(d.sessionID), "workspace", name))
	return string(text)
}

// verify checks in the session's log and workdir that no work was lost or repeated.
func (d *demo) verify(ctx context.Context, atKill int) error {
	var results []string
	reader := &client.Client{Conn: d.server.Connection}
	err := reader.Each(ctx, client.Sessions.At(d.sessionID)+"/events", url.Values{}, func(event gjson.Result) bool {
		if event.Get("type").Str == session.AgentToolResult {
			results = append(results, terminal.TextOf(event, "\n"))
		}
		return true
	})
	if err != nil {
		return err
	}

	d.narrate("The turn is over. Checking the log and the workspace:")
	var failure error
	for _, c := range demoChecks(atKill, d.read("runs"), results) {
		mark := "✓"
		if !c.holds {
			mark = "✗"
			failure = errors.New("the demo's checks did not all pass")
		}
		d.screen.Note("  %s %s", mark, c.claim)
	}
	return failure
}

type demoCheck struct {
	claim string
	holds bool
}

// demoChecks checks three things: how far the count was at the kill, the file that records
// each start of the count, and the results of the script's three commands.
func demoChecks(atKill int, runs string, results []string) []demoCheck {
	if len(results) != 3 {
		return []demoCheck{{"Each of the three commands has one result", false}}
	}
	var whole strings.Builder
	for i := range countTo {
		fmt.Fprint(&whole, i+1, " ")
	}
	shell := func(result string) (number, job int, ok bool) {
		n, _ := fmt.Sscanf(result, "number %d, job %d", &number, &job)
		return number, job, n > 0
	}
	number, job, set := shell(results[0])
	numberAfter, jobAfter, kept := shell(results[2])
	return []demoCheck{
		{fmt.Sprintf("The server died in the middle of the command, at %d of %d", atKill, countTo), atKill < countTo},
		{"The command ran once", runs == "once\n"},
		{"Its whole output is in the log", results[1] == whole.String()},
		{fmt.Sprintf("The shell's variable is still %d", number), set && kept && numberAfter == number},
		{fmt.Sprintf("Its background job, process %d, is still running", job), job != 0 && jobAfter == job},
	}
}
