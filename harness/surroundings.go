package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

func (s *state) applySurroundings(e session.Entry) {
	switch {
	case e.Type == session.Created:
		s.surroundings = wire.As[wire.Created](e.Private).Surroundings
	case e.Type == session.Placed && s.surroundings != nil:
		s.placed = new(wire.As[wire.Surroundings](e.Private))
	}
}

// describeSurroundings is for the system prompt. The log of a session may hold
// no surroundings, and then its system prompt stays without them.
func (t *thread) describeSurroundings() string {
	s := t.s.surroundings
	if s == nil {
		return ""
	}
	return strings.TrimSpace("This session began on " + s.Date + " (UTC).\n" + t.describeMachine(s))
}

// describeMachine returns nothing for a thread that has no tool on the main hand.
func (t *thread) describeMachine(s *wire.Surroundings) string {
	usesMain := func(o offer) bool { return slices.ContainsFunc(o.hands, (*box).isMain) }
	if !slices.ContainsFunc(t.offered(), usesMain) {
		return ""
	}
	var lines []string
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

const folders = "Your working directory is " + wire.Workdir + " (the same folder as " + wire.UserDir + "), which lasts for the session. " +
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
		allowed = append(allowed, "your git repositories")
	}
	if len(allowed) == 0 {
		return "The sandbox has no network."
	}
	return "The sandbox reaches only these, through the proxy in HTTPS_PROXY: " + strings.Join(allowed, ", ") + "."
}

// A surroundingsNote tells of a new day, or that a fork or an import is on another
// machine. A note, unlike a new system prompt, leaves the model's cache as it is.
type surroundingsNote struct {
	wire.Message
	Told told `json:"surroundings"`
}

// told is what such notes have said last. An empty field is as the system prompt has it.
type told struct {
	Date    string `json:"date,omitempty"`
	Machine string `json:"machine,omitempty"`
}

func isSurroundingsNote(note session.Entry) bool {
	return gjson.GetBytes(note.Private, "surroundings").Exists()
}

func (t *thread) applyTold(e session.Entry) {
	switch {
	case e.Type == session.Note && isSurroundingsNote(e):
		t.told = wire.As[surroundingsNote](e.Private).Told
	case e.Type == session.AgentCompacted, e.Type == session.NewContext: // it may have lost what it was told
		t.told = told{}
	}
}

// dueSurroundingsNote returns a note of what the model has yet to hear, if there is any.
func (t *thread) dueSurroundingsNote() (_ session.Entry, due bool) {
	first := t.s.surroundings
	if first == nil {
		return session.Entry{}, false
	}
	note := surroundingsNote{Told: t.told}
	today := t.s.log.Updated.UTC().Format(time.DateOnly)
	if today > max(first.Date, t.told.Date) {
		note.Told.Date = today
		note.Content = append(note.Content, modeltext.Aside("the date is now "+today+" (UTC)."))
	}
	if t.s.placed != nil {
		machine := t.describeMachine(t.s.placed)
		if machine != "" && machine != cmp.Or(t.told.Machine, t.describeMachine(first)) {
			note.Told.Machine = machine
			note.Content = append(note.Content, modeltext.Aside("this session has moved, so this replaces what you were told of its machine. "+machine))
		}
	}
	if len(note.Content) == 0 {
		return session.Entry{}, false
	}
	return wire.Private(session.Note, note), true
}
