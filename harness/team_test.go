package harness_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

var deviceTools = []sandbox.Tool{{Tool: model.Tool{Name: "heat", Description: "Heats.", InputSchema: []byte(`{"type":"object"}`)}}}

func (p *play) setup() harness.Setup {
	return harness.Setup{Tools: p.tools, Providers: map[string][]sandbox.Tool{"device": deviceTools}}
}

// address takes "THREAD: " off a command. Without one it is about the primary.
// "@ID: " names one of several actions.
func (p *play) address(command string) string {
	p.thread = ""
	if thread, rest, ok := strings.Cut(command, ": "); ok && (thread == harness.Operator || thread == session.GraderThread || strings.HasPrefix(thread, "sthr_")) {
		p.thread = thread
		command = rest
	}
	p.action = p.actions[p.thread]
	if id, rest, ok := strings.Cut(command, ": "); ok && strings.HasPrefix(id, "@") {
		p.action = p.actions[id[1:]]
		command = rest
	}
	return command
}

func (p *play) routed(e session.Entry) session.Entry {
	e.Thread = p.thread
	e.Surfaced = p.thread != ""
	return e
}

// label shows a child's thread, with a star if the session's stream has the event too.
func label(thread string, surfaced bool) string {
	switch {
	case surfaced:
		return thread + "* "
	case thread != "":
		return thread + " "
	}
	return ""
}

// runTeam carries out a transcript's commands for threads and hands.
func (p *play) runTeam(verb, rest string) {
	name, kind, _ := strings.Cut(rest, " ")
	hand := wire.Hand{Name: name, Sandbox: "sbx_" + name, Worker: kind == "worker"}
	if name == wire.MainHand {
		hand.Sandbox = ""
	}
	switch verb {
	case "team": // of "helper", and of any of "inline" and "advisor"
		helper := p.agentWith(`{toolset,"configs":[{"name":"read",asks}]}`)
		helper.ID = "agent_2"
		helper.Name = "helper"
		inline, advisor := "disabled", `{"type":"disabled"}`
		if slices.Contains(strings.Fields(rest), "inline") {
			inline = "enabled"
		}
		if slices.Contains(strings.Fields(rest), "advisor") {
			advisor = `{"type":"enabled","model":"claude-opus-5-6"}`
		}
		p.team = wire.As[*session.Multiagent](fmt.Appendf(nil, `{"type":"multiagent_20261001","advisor":%s,
			"subagents":{"type":"enabled","inline_agents":{"type":%q},"predefined_agents":[%s]}}`, advisor, inline, wire.JSON(helper)))
	case "attach":
		if kind == "device" {
			hand.Provider = kind
		}
		p.append(session.NewPrivate(session.HandAttached, hand))
	case "detach":
		p.append(session.NewPrivate(session.HandDetached, hand))
	case "operate":
		p.append(session.NewPrivate(session.OperatorCall, wire.OperatorCall{Hand: name, Name: kind, Input: []byte("{}")}))
	case "works":
		p.append(p.routed(session.NewEvent(session.UserToolResult, session.ToolResult{ToolUseID: name, Content: []model.Block{model.TextBlock(kind)}})))
	case "archive":
		var state projection.State
		for _, e := range p.log {
			state.Apply(e)
		}
		p.append(state.Termination(state.Thread(p.thread)))
	}
}
