// Package doctor is `wakeful doctor`. It checks the settings, storage, sandboxes and
// models of a running server, or of the one that would start, and gives a fix for each failure.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// checkLimit is how long a model or a server's sandbox has to answer. A local model may have to load first.
const checkLimit = 2 * time.Minute

// probeText is the question for a model that does not get a full [checkup].
const probeText = "Reply with the word OK."

const (
	passed = "ok"
	warned = "warning"
	failed = "failed"
)

// A finding is the result of one check. Unless it has passed, it has a fix.
type finding struct {
	Check  string `json:"check"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// A doctor runs the checks. It continues after a failure, so that one run finds every problem.
type doctor struct {
	*client.Client
	models    []string // to hold a conversation with, in place of asking one of each provider
	harnesses []string // to take a turn with
	findings  []finding
}

// Command returns `wakeful doctor`.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the sandbox, models, storage and keys",
		Long: `Check the sandbox, models, storage and keys, and give the fix for each failure.

A running server is checked through its API, with short sessions that are then
deleted. Otherwise the checks use the settings that a server would start with.
One model of each provider is asked for one word, which is billed as usual.

With --model, that model holds a short conversation instead: a streamed answer,
a call and its result, a read of the cache, an image and a compaction. Its cost
is shown first. A feature that the model lacks is only a warning.

With --harness, that harness takes a turn on the scripted model, which is free.
An agent program is installed for it, if this is its first use.

The exit status is 1 if a check fails.`,
		Example: `  wakeful doctor
  wakeful doctor --sandbox docker --model ollama/qwen3
  wakeful doctor --harness opencode
  wakeful doctor --url https://wakeful.example --json`,
		Args: cobra.NoArgs,
	}
	d := &doctor{Client: &client.Client{Settings: settings.New(cmd.Flags(), "listen", "rate-limit")}}
	d.AddFlag(cmd)
	cmd.Flags().StringArrayVar(&d.models, "model", nil, "the `id` of a model to hold a conversation with (repeatable; default: ask one of each provider for a word)")
	cmd.Flags().StringArrayVar(&d.harnesses, "harness", nil, "the `name` of a harness to take a turn with (repeatable)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := terminal.UntilSignal(cmd.Context())
		defer stop()
		d.examine(ctx)
		if ctx.Err() != nil {
			return terminal.ErrInterrupted
		}
		summary, status := "\nNo check failed.", error(nil)
		if slices.ContainsFunc(d.findings, func(f finding) bool { return f.Status == failed }) {
			summary = "\nMend what failed, and run this again."
			status = terminal.ExitStatus(1)
		}
		return cmp.Or(d.Result(d.findings, summary), status)
	}
	return cmd
}

func (d *doctor) examine(ctx context.Context) {
	err := d.Settings.Load()
	detail := "valid"
	if d.Settings.ConfigFile != "" {
		detail += ", with those in " + d.Settings.ConfigFile
	}
	if !d.record("settings", detail, err, "correct that setting; `wakeful serve --help` lists them all") {
		return
	}
	d.Conn, err = client.JoinRunning(d.Settings)
	switch {
	case err != nil:
		d.record("server", "", err, "do as that says, or stop the server to have its settings checked")
	case d.Conn != nil:
		d.Conn.TakeOver = false
		d.examineServer(ctx)
		d.checkHarnesses(ctx)
	default:
		d.report(finding{"server", passed, "none is running, so this checks what `wakeful serve` would find", ""})
		d.examineMachine(ctx)
		d.checkHarnesses(ctx)
	}
}

// record reports a check that has either passed, with detail, or failed, and returns whether it passed.
func (d *doctor) record(check, detail string, err error, fix string) bool {
	if err != nil {
		d.report(finding{check, failed, client.Explain(err).Error(), fix})
	} else {
		d.report(finding{check, passed, detail, ""})
	}
	return err == nil
}

// report prints a finding at once, since the next may take a while.
func (d *doctor) report(f finding) {
	d.findings = append(d.findings, f)
	if d.JSON {
		return
	}
	if f.Fix != "" {
		f.Detail += "\nFix: " + f.Fix
	}
	head := fmt.Sprintf("%-8s %-10s ", f.Status, f.Check)
	fmt.Fprintln(d.Stdout, head+terminal.Printable(strings.ReplaceAll(f.Detail, "\n", "\n"+strings.Repeat(" ", len(head)))))
}

const modelFix = "correct the provider's key and address as that says, or name a model that it serves with --model"

// wantsCheckup reports whether --model names a real model, as opposed to the scripted one.
func (d *doctor) wantsCheckup(id string) bool {
	target, _ := d.Settings.Aliases.Resolve(id)
	provider, _, _ := strings.Cut(target, "/")
	return d.models != nil && provider != client.ScriptedModel
}

func (d *doctor) recordModel(id string, began time.Time, err error) {
	if err != nil {
		err = fmt.Errorf("%s: %w", id, client.Explain(err))
	}
	d.record("models", id+" answered in "+terminal.AsDuration(time.Since(began)), err, modelFix)
}
