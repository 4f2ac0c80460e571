package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
	"github.com/wakeful/wakeful/session"
)

// examineServer asks the server itself, whose settings need not be this shell's.
func (d *doctor) examineServer(ctx context.Context) {
	local := d.Settings.URL == ""
	asking, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	err := d.Conn.Get(asking, "healthz", nil, apiclient.NoRetries())
	unreached := err
	if client.StatusOf(err) == http.StatusServiceUnavailable {
		unreached = nil
	}
	if !d.record("server", "answers at "+d.Conn.URL, unreached, "start it, or correct --url or WAKEFUL_URL; SSL_CERT_FILE can name a private certificate authority") {
		return
	}
	if err == nil && local {
		if err = d.inspectFile(ctx); errors.Is(err, fs.ErrNotExist) { // the server was given PostgreSQL
			err = nil
		}
	}
	if !d.record("storage", "the database answers, and shows no fault", err, "see the server's log; on its machine, "+storageFix) {
		return // every other request would say the same
	}

	listed, err := client.ServedModels.All(ctx, d.Client)
	if !d.record("keys", "the server accepts the API key", err, "set WAKEFUL_API_KEY to a key that `wakeful keys create` made on that server, or unset it to use a local server's own") {
		return
	}
	if local {
		d.checkKeyFiles()
	}
	err = d.inSession(ctx, client.ScriptedModel, trySandbox)
	if client.StatusOf(err) == http.StatusForbidden {
		d.report(finding{"sandbox", warned, "this key may not start sessions, so no sandbox or model was tried", "run this with a member's or an admin's key"})
		return
	}
	d.record("sandbox", "a new one ran a command", err, "see the server's log, or stop the server and run this on its machine")
	if local && err == nil {
		d.checkServerToolchains(ctx)
	}

	ids := d.models
	if ids == nil {
		ids = oneOfEach(listed)
		d.noteUnlisted(ids)
	}
	for _, id := range ids {
		if d.wantsCheckup(id) {
			d.checkModel(ctx, d.Client, id)
			continue
		}
		began := time.Now()
		d.recordModel(id, began, d.inSession(ctx, id, tryModel))
	}
}

// oneOfEach returns the first listed model of each provider, except the scripted one.
func oneOfEach(listed []gjson.Result) (ids []string) {
	seen := map[string]bool{client.ScriptedModel: true}
	for _, m := range listed {
		id := m.Get("id").Str
		provider, _, named := strings.Cut(id, "/")
		if !named && id != client.ScriptedModel {
			provider = ""
		}
		if !seen[provider] {
			ids = append(ids, id)
			seen[provider] = true
		}
	}
	return ids
}

// noteUnlisted reports providers that are missing from a server's list of models, which
// happens when one is down.
func (d *doctor) noteUnlisted(ids []string) {
	if ids == nil {
		d.report(finding{"models", failed, "the server lists only scripted, a stand-in with no AI",
			"for the server, " + settings.ModelAdvice + ", and restart it; if that is done, name a model with --model"})
		return
	}
	for _, name := range slices.Sorted(maps.Keys(d.Settings.Named())) {
		if d.Settings.URL == "" && !slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(id, name+"/") }) {
			d.report(finding{"models", warned, "the server lists no model of the provider " + name, "see the server's log, or name one with --model " + name + "/MODEL"})
		}
	}
}

// inSession runs a trial in a session whose agent has no tools, and always deletes the session afterwards.
func (d *doctor) inSession(ctx context.Context, modelID string, try func(context.Context, *client.Conversation) error) error {
	v, err := openTrialSession(ctx, d.Client, &client.SessionPlan{Model: modelID, Tools: []client.Fields{}})
	if err != nil {
		return err
	}
	defer v.Discard(ctx)
	limited, cancel := context.WithTimeoutCause(ctx, checkLimit, errNoAnswer)
	defer cancel()
	err = try(limited, v)
	if limited.Err() != nil {
		err = context.Cause(limited)
	}
	return err
}

// checkServerToolchains asks a sandbox about the user's toolchains, since a running server's
// mounts need not be this shell's.
func (d *doctor) checkServerToolchains(ctx context.Context) {
	found := d.Settings.UnseenToolchains(ctx)
	if len(found) == 0 {
		return
	}
	// Of Wakeful's own sandboxes, only local ones on the host's system replace apt.
	commands := []string{"declare -F apt-get >/dev/null || exit 0"}
	for i, t := range found {
		commands = append(commands, fmt.Sprintf("[ -e %s ] || echo unseen %d.", terminal.ShellQuote(t.Folder), i))
	}
	var unseen settings.Toolchains
	_ = d.inSession(ctx, client.ScriptedModel, func(ctx context.Context, v *client.Conversation) error { // the check before has reported on sandboxes
		x, err := v.Execute(ctx, v.SessionID, wire.MainHand, "("+strings.Join(commands, "; ")+")")
		for i, t := range found {
			if err == nil && strings.Contains(terminal.TextOf(x, "\n"), fmt.Sprintf("unseen %d.", i)) {
				unseen = append(unseen, t)
			}
		}
		return err
	})
	d.reportUnseen(unseen)
}

func trySandbox(ctx context.Context, v *client.Conversation) error {
	x, err := v.Execute(ctx, v.SessionID, wire.MainHand, "echo ready")
	if err == nil && !strings.Contains(terminal.TextOf(x, "\n"), "ready\n") {
		return errors.New(terminal.TextOf(x, "\n"))
	}
	return err
}

// tryModel sends one message. If that fails, it does not wait for the retries.
func tryModel(ctx context.Context, v *client.Conversation) error {
	if _, err := v.Say(ctx, probeText); err != nil {
		return err
	}
	var failure error
	_, err := v.Stream(ctx, func(event gjson.Result) bool {
		if event.Get("type").Str == session.Error {
			failure = errors.New(event.Get("error.message").Str)
		}
		return failure != nil && v.Screen.Failure == nil
	})
	return cmp.Or(failure, err, v.Screen.Failure)
}
