package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Caps on replies in a row that get a turn nowhere.
const (
	maxMangled = 3  // cut short, empty or unreadable
	maxPauses  = 50 // with no call, asking to be continued
)

// recordReply turns a reply's blocks into events, and closes its span.
func (t *thread) recordReply(o Outcome) []session.Entry {
	reply := o.Reply
	ending := prompt.Ending{
		Stop:    stopOf(reply),
		Refusal: reply.Refusal,
		Mangled: reply.Stop == model.CutShort,
		Window:  reply.Window,
		Cost:    reply.Cost,
		Warned:  reply.Warning != "",
	}
	end := func() []session.Entry {
		e := wire.Event(session.RequestEnd, wire.RequestEnd{StartID: o.ID, Usage: reply.Usage})
		e.Private = wire.JSON(ending)
		if ending.Warned && !t.turn.warned {
			return []session.Entry{e, errorEvent("model_request_failed_error", reply.Warning, wire.Retrying)}
		}
		return []session.Entry{e}
	}
	if t.prompt.Summarizing() != nil {
		return append(end(), t.recordSummary(reply, false)...)
	}
	content := reply.Content
	if ending.Stop == model.Malformed {
		content = nil
	}
	var entries []session.Entry
	for i := 0; i < len(content); i++ {
		block, previewID := content[i], o.Previews[i]
		var e session.Entry
		switch block.Type {
		case model.Thinking, model.RedactedThinking:
			e = wire.Event(session.AgentThinking, nil)
			e.Private = wire.JSON(block)
		case model.Text:
			first := i
			for i+1 < len(content) && content[i+1].Type == model.Text {
				i++
			}
			e = message(content[first : i+1])
		case model.ToolUse:
			input, readable := callInput(block.Input)
			e = t.toolUse(block, input, objection(reply.Stop, readable))
			ending.Mangled = ending.Mangled || !readable
		}
		if e.Type != "" {
			e.ID = previewID
			entries = append(entries, e)
		}
	}

	flaw := flawOf(reply)
	if flaw == nil {
		return hold(append(entries, end()...))
	}
	ending.Mangled = true
	ending.Message = flaw.problem
	return append(append(entries, end()...), prompt.Note(flaw.note))
}

// message joins a run of text blocks into one event, unless it says nothing.
func message(run []model.Block) session.Entry {
	if !slices.ContainsFunc(run, func(b model.Block) bool { return !prompt.Blank(b) }) {
		return session.Entry{}
	}
	var shown wire.Message
	cited := false
	for _, block := range run {
		if block.Text != "" {
			shown.Content = append(shown.Content, model.TextBlock(block.Text))
		}
		cited = cited || block.Citations != nil
	}
	e := wire.Event(session.AgentMessage, shown)
	if cited {
		e.Private = wire.Clean(wire.JSON(wire.Message{Content: run}))
	}
	return e
}

// callInput returns a call's input, or an empty one if it cannot be read.
func callInput(raw json.RawMessage) (input json.RawMessage, readable bool) {
	raw = bytes.TrimSpace(raw)
	if wire.TooDeep(raw) || !json.Valid(raw) || raw[0] != '{' {
		return json.RawMessage("{}"), false
	}
	return wire.Clean(raw), true
}

// objection says why a call must not run whatever its tool, if it must not.
func objection(stop model.StopReason, readable bool) string {
	switch {
	case stop == model.CutShort:
		return "your reply was cut off at the output limit. Make the call again, with less in one reply."
	case stop == model.Refused:
		return "the reply that made it was refused."
	case !readable:
		return fmt.Sprintf("its input was not a JSON object of at most %d levels. Make the call again.", wire.MaxDepth)
	}
	return ""
}

// toolUse logs a call together with the decision on it, so that a later
// change of policy or tools cannot touch it.
func (t *thread) toolUse(block model.Block, input json.RawMessage, refusal string) session.Entry {
	offers := t.offered()
	i := slices.IndexFunc(offers, func(o offer) bool { return o.Name == block.Name })
	var hand *box
	switch {
	case refusal != "":
	case i < 0:
		refusal = "there is no tool named " + wire.Quote(block.Name) + "."
	case offers[i].route != nil && offers[i].route.Settings != nil:
		refusal = t.unsourced(offers[i].route.Settings.URLSources, input)
	case offers[i].hands != nil:
		hand, refusal = offers[i].pick(input)
	}
	use, data := wire.ToolUse{Name: block.Name, Input: input}, callData{Call: prompt.Call{ID: block.ID, Refusal: refusal}}
	if refusal != "" {
		// A refused call is not even a custom tool's event: older clients run every one they see.
		use.Permission = wire.Deny
		return callEvent(session.AgentToolUse, use, data)
	}

	o := offers[i]
	data.Route = o.route
	data.Team = o.team
	data.Metered = o.route != nil && (o.Name == wire.WebSearch || o.Name == wire.WebFetch)
	use.Permission = wire.Allow
	use.Evaluation = (&wire.Evaluation{Type: o.policy})
	if o.policy != wire.AlwaysAllow {
		use.Permission = wire.Ask
	}
	if o.policy == wire.Auto {
		use.Evaluation = wire.Judged(wire.Ask)
	}
	if o.server != "" {
		use.MCPServer = o.server
		use.Name = o.realName
		data.Alias = o.Name
	}
	if hand != nil {
		t.address(&use, &data, hand, o)
	}
	e := callEvent(o.event, use, data)
	if o.team && o.Name == wire.AdvisorTool {
		return wire.Unlist(e)
	}
	e.Surfaced = use.Permission == wire.Ask || data.Worker || o.event == session.AgentCustomToolUse
	return e
}

func callEvent(eventType string, use wire.ToolUse, data callData) session.Entry {
	e := wire.Event(eventType, use)
	e.Private = wire.JSON(data)
	return e
}
