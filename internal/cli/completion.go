package cli

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// flagResources maps a flag's name to the resource whose objects it names, in any command.
var flagResources = map[string]*client.Resource{
	"agent": client.Agents, "environment": client.Environments, "vault": client.Vaults, "model": client.ServedModels, "session": client.Sessions, "version-of": client.Skills,
	"deployment": deployments,
}

var flagWords = map[string][]string{
	"status": {"running", "idle", "rescheduling", "terminated"}, "role": {"admin", "member", "read-only"}, "sandbox": {"local", "docker", "kubernetes", "none"},
	"log-format": {"text", "json"}, "event": wire.WebhookEvents, "state": {wire.Pending, wire.Delivered, session.OutcomeFailed}, "trigger": {"schedule", "manual"},
}

func completeFlags(cmd *cobra.Command) {
	// Registering fails only for a flag that this command does not have.
	for name, r := range flagResources {
		_ = cmd.RegisterFlagCompletionFunc(name, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return completions(r, cmd, "", typed), noFiles
		})
	}
	for name, words := range flagWords {
		if name == "role" && cmd.Name() == "serve" { // a node's, and not a key's
			words = []string{"all", "api", "brain"}
		} else if name == "status" && cmd.HasParent() && cmd.Parent().Name() == "deployments" {
			words = []string{"active", "paused"}
		}
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, noFiles))
	}
}

const noFiles = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder

// completeOperands offers objects of first for the first argument, and of rest, if that is not nil, for the others.
func completeOperands(first, rest *client.Resource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) == 0:
			return completions(first, cmd, "", typed), noFiles
		case rest != nil && (len(args) == 1 || strings.HasSuffix(cmd.Use, "...")):
			return completions(rest, cmd, args[0], typed), noFiles
		}
		return nil, cobra.ShellCompDirectiveDefault
	}
}

// shellSafe matches text that is safe to offer in a command line. Agents choose the names of
// files and memories.
var shellSafe = regexp.MustCompile(`^[\w/][\w./:@-]*$`)

// completions returns the ids that start with the typed text, and also the names once
// something has been typed. It never starts a server, times out quickly, and ignores errors,
// which a shell cannot show.
func completions(r *client.Resource, cmd *cobra.Command, parent, typed string) (offers []string) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	c := &client.Client{Settings: settings.Chosen(cmd)}
	if c.Settings.Load() != nil {
		return nil
	}
	c.Conn, _ = client.JoinRunning(c.Settings)
	if c.Conn == nil {
		return nil
	}
	c.Conn.TakeOver = false
	if r.Parent != nil {
		id, err := r.Parent.Find(ctx, c, parent)
		if err != nil {
			return nil
		}
		r = r.Under(id)
	}
	offer := func(word, about string) {
		if strings.HasPrefix(word, typed) && shellSafe.MatchString(word) {
			offers = append(offers, word+"\t"+terminal.Cell(about))
		}
	}
	if r == client.Sessions {
		offer("last", "your newest")
	}
	const most = 1000
	seen := 0
	_ = c.Each(ctx, r.Path, r.Query(), func(object gjson.Result) bool {
		id, name := object.Get("id").Str, object.Get(r.NameField).Str
		offer(id, name)
		if typed != "" && name != id && !r.IDOnly {
			offer(name, id)
		}
		seen++
		return seen < most
	})
	return offers
}
