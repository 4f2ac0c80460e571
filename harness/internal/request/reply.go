package request

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A Reply is a model's answer to the open request.
type Reply struct {
	*model.Reply
	StartID  string         // of the request's start event
	Previews map[int]string // the ids under which clients have seen its events begin

	// Warned says that the client has already heard the service's warning in this turn.
	Warned bool
}

// A CallEvent returns the event for one of a reply's calls. If the refusal is not
// empty, the call must not run.
type CallEvent func(call model.Block, input json.RawMessage, refusal string) session.Entry

// Events returns the events of the reply's blocks, and then the end of the request.
// If the reply cannot be used, a note follows that asks the model again.
func (r Reply) Events(callEvent CallEvent) []session.Entry {
	ending := r.ending()
	content := r.Content
	if ending.Stop == model.Malformed {
		content = nil
	}
	entries := prompt.ReplyEvents(content, r.Previews, func(call model.Block) session.Entry {
		input, readable := CallInput(call.Input)
		ending.Unusable = ending.Unusable || !readable
		return callEvent(call, input, objection(r.Stop, readable))
	})
	flaw := flawOf(r.Reply)
	if flaw == nil {
		return append(entries, r.end(ending)...)
	}
	ending.Unusable = true
	ending.Message = flaw.problem
	return append(append(entries, r.end(ending)...), prompt.Note(flaw.note))
}

// End returns only the end of the request, for a reply that clients do not see.
func (r Reply) End() []session.Entry { return r.end(r.ending()) }

func (r Reply) ending() Ending {
	return Ending{
		Ending:   prompt.Ending{Stop: StopOf(r.Reply)},
		Refusal:  r.Refusal,
		Unusable: r.Stop == model.CutShort,
		Window:   r.Window,
		Warned:   r.Warning != "",
	}
}

func (r Reply) end(ending Ending) []session.Entry {
	end := session.NewEvent(session.RequestEnd, session.RequestResult{StartID: r.StartID, Usage: r.Usage})
	end.Private = wire.JSON(ending)
	if !ending.Warned || r.Warned {
		return []session.Entry{end}
	}
	warning := session.Warning(session.ErrorDetail{Type: "model_request_failed_error", Message: r.Warning})
	return []session.Entry{end, warning}
}

// CallInput returns a call's input, or an empty one if it cannot be read.
func CallInput(raw json.RawMessage) (input json.RawMessage, readable bool) {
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

var knownStops = []model.StopReason{model.EndTurn, model.CallTools, model.CutShort, model.Paused, model.Refused, model.Silent}

// StopOf returns why a reply ended. Any reason that the harness does not know is [model.Malformed].
func StopOf(reply *model.Reply) model.StopReason {
	stop := cmp.Or(reply.Stop, model.EndTurn)
	if !slices.Contains(knownStops, stop) {
		return model.Malformed
	}
	return stop
}

// A flaw is why a reply leaves its turn unfinished, although it has no call to run.
type flaw struct {
	problem string // for the session's clients, should it keep happening
	note    string // for the model, which is asked again
}

// flawOf returns what is wrong with a reply that must not end its turn, or nil.
func flawOf(reply *model.Reply) *flaw {
	stop := StopOf(reply)
	hasCall := slices.ContainsFunc(reply.Content, func(b model.Block) bool { return b.Type == model.ToolUse })
	hasAnswer := !prompt.Blank(model.TextBlock(modeltext.Plain(reply.Content)))
	switch {
	case stop == model.Malformed:
		return &flaw{
			problem: cmp.Or(reply.Problem, fmt.Sprintf("It ended for the unknown reason %.100q.", reply.Stop)),
			note:    "your last reply could not be read, so it was dropped and nothing ran. Try again: make a well-formed tool call, or answer in plain text.",
		}
	case hasCall:
		return nil
	case stop == model.CutShort:
		return &flaw{
			problem: "It was cut off at the output limit.",
			note:    "your reply was cut off at the output limit. Go on from where it stopped.",
		}
	case stop == model.CallTools:
		return &flaw{
			problem: "It announced a tool call and held none.",
			note:    "your last reply announced a tool call, but none arrived. Make the call again, or answer in plain text.",
		}
	case stop == model.EndTurn && !hasAnswer:
		return &flaw{
			problem: "It held neither an answer nor a tool call.",
			note:    "your last reply held neither an answer nor a tool call. Go on with the task or, if it is done, say so.",
		}
	}
	return nil
}
