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

// requestEnding is the private data of a [session.RequestEnd] event.
type requestEnding struct {
	prompt.Ending
	Refusal model.Refusal `json:"refusal,omitzero"`
	Mangled bool          `json:"mangled,omitempty"`  // cut short, empty or unreadable
	RetryMS int64         `json:"retry_ms,omitempty"` // the wait before the next attempt
	Message string        `json:"message,omitempty"`  // of an overflow or a mangled reply, for when the turn must stop
	Window  int           `json:"window,omitempty"`
	Warned  bool          `json:"warned,omitempty"` // the service did not read the whole request
}

// recordReply turns a reply's blocks into events, and closes its span.
func (t *thread) recordReply(o Outcome) []session.Entry {
	reply := o.Reply
	ending := requestEnding{
		Ending:  prompt.Ending{Stop: stopOf(reply)},
		Refusal: reply.Refusal,
		Mangled: reply.Stop == model.CutShort,
		Window:  reply.Window,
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
	entries := prompt.ReplyEvents(content, o.Previews, func(call model.Block) session.Entry {
		input, readable := callInput(call.Input)
		ending.Mangled = ending.Mangled || !readable
		return t.toolUse(call, input, objection(reply.Stop, readable))
	})

	flaw := flawOf(reply)
	if flaw == nil {
		return hold(append(entries, end()...))
	}
	ending.Mangled = true
	ending.Message = flaw.problem
	return append(append(entries, end()...), prompt.Note(flaw.note))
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
	use, data := wire.ToolUse{Name: block.Name, Input: input}, callData{Call: prompt.Call{ID: block.ID}, Refusal: refusal}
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
