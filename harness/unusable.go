package harness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/model"
)

// A flaw is why a reply leaves its turn unfinished, although it has no call to run.
type flaw struct {
	problem string // for the session's clients, should it keep happening
	note    string // for the model, which is asked again
}

var knownStops = []model.StopReason{model.EndTurn, model.CallTools, model.CutShort, model.Paused, model.Refused, model.Silent}

// stopOf returns why a reply ended. Any reason that the harness does not know is [model.Malformed].
func stopOf(reply *model.Reply) model.StopReason {
	stop := cmp.Or(reply.Stop, model.EndTurn)
	if !slices.Contains(knownStops, stop) {
		return model.Malformed
	}
	return stop
}

// flawOf returns what is wrong with a reply that must not end its turn, or nil.
func flawOf(reply *model.Reply) *flaw {
	stop := stopOf(reply)
	hasCall := slices.ContainsFunc(reply.Content, func(b model.Block) bool { return b.Type == model.ToolUse })
	hasAnswer := !prompt.Blank(model.TextBlock(textOf(reply.Content)))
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
