package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func (s *state) applySurroundings(e session.Entry) {
	switch {
	case e.Type == session.Created:
		s.surroundings = wire.As[wire.Created](e.Private).Surroundings
	case e.Type == session.Placed && s.surroundings != nil:
		// The date stays, so a fork in the same environment reads its parent's cache.
		placed := wire.As[wire.Surroundings](e.Private)
		placed.Date = s.surroundings.Date
		s.surroundings = &placed
		for _, t := range s.threads {
			t.checkPrefix = true
		}
	}
}

// describeSurroundings is for the system prompt. The log of a session may hold
// no surroundings, and then its system prompt stays without them.
func (t *thread) describeSurroundings() string {
	s := t.s.surroundings
	if s == nil {
		return ""
	}
	lines := []string{"This session began on " + s.Date + " (UTC)."}
	usesMain := func(o offer) bool { return slices.ContainsFunc(o.hands, (*box).isMain) }
	if !slices.ContainsFunc(t.offered(), usesMain) {
		return lines[0]
	}
	subject := "Your shell and file tools run"
	if len(t.boxes()) > 1 {
		subject = "On the hand " + wire.MainHand + ", your shell and file tools run"
	}
	switch {
	case t.s.box("").Worker:
		lines = append(lines, subject+" on a machine of the user's. Relative paths start at its working directory.")
	case s.System == "":
	case s.Unisolated:
		lines = append(lines,
			subject+" on the server's own machine ("+s.System+"), with its network and no isolation.",
			"Keep to your working directory, which lasts for the session. Files that you write to .."+wire.OutputsDir+" go to the user.")
	default:
		lines = append(lines, subject+" in a sandbox ("+s.System+"), without root.", folders, t.describeNetwork(s.Networking))
	}
	return strings.Join(lines, "\n")
}

const folders = "Your working directory is " + wire.Workdir + " (the same folder as /mnt/user), which lasts for the session. " +
	"Files that you write to " + wire.OutputsDir + " go to the user. " +
	"Other folders, such as your home and /tmp, and background processes may be lost."

func (t *thread) describeNetwork(n wire.Networking) string {
	if !n.Limited() {
		return "The sandbox reaches public hosts through the proxy in HTTPS_PROXY, and has no other network."
	}
	allowed := slices.Clone(n.AllowedHosts[:min(len(n.AllowedHosts), maxListed)])
	if more := len(n.AllowedHosts) - maxListed; more > 0 {
		allowed = append(allowed, fmt.Sprintf("%d more hosts", more))
	}
	if n.AllowPackageManagers != nil && *n.AllowPackageManagers {
		allowed = append(allowed, "the package managers' registries")
	}
	if n.AllowMCPServers != nil && *n.AllowMCPServers && len(t.agent.MCPServers) > 0 {
		allowed = append(allowed, "your MCP servers")
	}
	if len(t.s.repos.all) > 0 {
		allowed = append(allowed, "the git repositories below")
	}
	if len(allowed) == 0 {
		return "The sandbox has no network."
	}
	return "The sandbox reaches only these, through the proxy in HTTPS_PROXY: " + strings.Join(allowed, ", ") + "."
}

// dateNote is the data of the note that tells of a new day. A note, unlike a new
// system prompt, leaves the model's cache as it is.
type dateNote struct {
	wire.Message
	Date string `json:"date"`
}

// dateIn returns the day that a note tells of, if it is such a note.
func dateIn(note session.Entry) string { return gjson.GetBytes(note.Private, "date").Str }

func (t *thread) applyDate(e session.Entry) {
	switch e.Type {
	case session.Note:
		t.toldDate = cmp.Or(dateIn(e), t.toldDate)
	case session.AgentCompacted, session.NewContext: // it may have lost what it was told
		t.toldDate = ""
	}
}

// dueDateNote returns the note that the day has changed, if the model has yet to hear it.
func (t *thread) dueDateNote() (_ session.Entry, due bool) {
	if t.s.surroundings == nil {
		return session.Entry{}, false
	}
	today := t.s.log.Updated.UTC().Format(time.DateOnly)
	if today <= max(t.s.surroundings.Date, t.toldDate) {
		return session.Entry{}, false
	}
	content := []model.Block{prompt.Aside("the date is now " + today + " (UTC).")}
	return wire.Private(session.Note, dateNote{wire.Message{Content: content}, today}), true
}
