//go:build linux

package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// cramped starts a session whose agent has a window of so many tokens.
func (r *rig) cramped(window string, tools ...obj) *session {
	r.t.Helper()
	agent := r.create("/v1/agents", obj{
		"name": "tester", "model": claude, "system": "Be <brief>.", "tools": tools, "metadata": obj{"wakeful.context_window": window},
	})
	return r.attach(r.create("/v1/sessions", obj{"agent": agent, "environment_id": r.environment()}))
}

var (
	maskNote = regexp.MustCompile(`get_events with event_id (sevt_\w+)`)
	nextPage = regexp.MustCompile(`\n\[More: get_events (\{.*\})\]$`)
)

// The model here knows only what the mask and each page tell it.
func TestAnAgentReadsAnOutputLargerThanItsWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.respond = func(req *standin.Request) standin.Reply {
		results := req.LastResults()
		if len(results) == 0 {
			if search, ok := strings.CutPrefix(req.LastUserText(), "find "); ok {
				return calls("get_events", obj{"search": search})
			}
			return calls("lookup", obj{})
		}
		if m := nextPage.FindStringSubmatch(results[0].Text); m != nil {
			return standin.Answer(standin.Call("get_events", m[1]))
		}
		if m := maskNote.FindStringSubmatch(results[0].Text); m != nil {
			return calls("get_events", obj{"event_id": m[1]})
		}
		return says("Done.")
	}
	s := r.serve().cramped("8000", customTool("lookup"))
	s.send(message("Look it up."))
	output := strings.Repeat("a \"line\" of the output, in café\n", 1200) + "The code is 4711."
	answer := s.send(result(s.untilAsked()[0], output))[0].Get("id").Str
	equal(t, "the tools before a fold", r.model.Requests()[0].Tools, []string{"lookup"})

	var read strings.Builder
	for _, page := range s.untilIdle("end_turn").of("agent.tool_result").texts() {
		_, page, _ = strings.Cut(page, "\n")
		read.WriteString(nextPage.ReplaceAllString(page, ""))
	}
	equal(t, "the output, read in pages", read.String(), output)
	equal(t, "the sandboxes", len(r.sandboxes()), 0)

	found := s.turn("find CODE is").of("agent.tool_result").texts()[0]
	contains(t, found, answer+" user.custom_tool_result", "The code is 4711.")
	lacks(t, found, "agent.tool_result", "get_events")
}
