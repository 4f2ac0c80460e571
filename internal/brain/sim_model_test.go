package brain

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A simModel judges each request as the strict stand-in does, and answers with
// anything that a model service might.
type simModel struct {
	last    []byte // the newest request
	lastSeq int    // the position of its start
}

var simFaults = []model.ErrorKind{
	model.Unavailable, model.Overloaded, model.RateLimited, model.Billing, model.Overflow, model.StaleThinking, model.Rejected,
	model.BlockedOutput,
}

func (w *world) ask(a harness.Action) func() harness.Outcome {
	if w.models[a.Thread] == nil {
		w.models[a.Thread] = &simModel{}
	}
	m, log := w.models[a.Thread], w.threadLog(a.Thread)
	start := slices.IndexFunc(log, func(e session.Entry) bool { return e.ID == a.ID })
	request, err := standin.Rules{Paused: pausedBefore(log[:max(start, 0)])}.CheckRequest(a.Generate.Request)
	if err != nil {
		w.violate("request %s would be refused: %v", a.ID, err)
		return func() harness.Outcome { return harness.Outcome{Err: err} }
	}
	w.checkUnread(a, request)
	if start >= 0 && bytes.Contains(log[start].Private, []byte(`"piece"`)) {
		w.note("summary in pieces")
	}
	if start > m.lastSeq && !a.Generate.Quiet {
		var flat []byte
		for _, message := range a.Generate.Request.Messages {
			for _, block := range message.Content {
				flat = append(append(flat, message.Role...), block...)
			}
		}
		rewritten := slices.ContainsFunc(log[m.lastSeq:start], func(e session.Entry) bool {
			return strings.HasPrefix(e.Type, "prompt.") && e.Type != session.Note && e.Type != session.Unlisted || e.Type == session.AgentCompacted
		})
		if !rewritten && !bytes.HasPrefix(flat, m.last) {
			w.violate("request %s does not extend the one before", a.ID)
		}
		m.last = flat
		m.lastSeq = start
	}
	return func() harness.Outcome {
		if w.fails(6) {
			w.note("model fault")
			return harness.Outcome{Err: &model.Error{Kind: simFaults[w.IntN(len(simFaults))], Message: "fault"}}
		}
		reply := w.reply(request)
		reply.Cost = new(int64(cent))
		return harness.Outcome{Reply: reply}
	}
}

func pausedBefore(log []session.Entry) bool {
	for _, e := range slices.Backward(log) {
		if e.Type == session.RequestEnd {
			return bytes.Contains(e.Private, []byte(model.Paused))
		}
	}
	return false
}

const (
	lastWord = "All done."
	cent     = 10_000_000 // what each reply costs
)

func (w *world) call(coordinates bool) (name, input string) {
	if coordinates && w.IntN(2) == 0 {
		agent, hands := w.oneOf("a", "helper", "helper", "new"), w.oneOf("null", "null", "null", `["main"]`, `["other"]`)
		switch name := w.oneOf("create_agent", "create_agent", "create_agent", "send_to_agent", "send_to_agent", "list_agents", "advisor"); name {
		case "create_agent":
			return name, fmt.Sprintf(`{"agent_name":%q,"message":%q,"hands":%s}`, agent, w.newID("task "), hands)
		case "send_to_agent":
			return name, fmt.Sprintf(`{"agent":%q,"message":%q}`, agent, w.newID("task "))
		default:
			return name, "{}"
		}
	}
	name = w.oneOf("bash", "bash", "bash", "bash", "bash", "read", "write", "lookup", "pay", "no such", "mcp__site__post")
	if w.IntN(2) == 0 && w.favours(onOutsideCalls) {
		name = "mcp__site__post"
	}
	if w.IntN(6) == 0 || w.IntN(3) == 0 && (w.favours(onOutsideCalls) || w.favours(onScripts)) {
		return w.oneOf("edit", "ship"), fmt.Sprintf(`{"n":%q}`, w.newID("n"))
	}
	if len(w.boxes) > 1 {
		return name, w.oneOf("{}", `{"hand":"main"}`, `{"hand":"other"}`)
	}
	return name, "{}"
}

func (w *world) oneOf(words ...string) string { return words[w.IntN(len(words))] }

func (w *world) reply(request *standin.Request) *model.Reply {
	if slices.Contains(request.Tools, "verdict") && w.IntN(2) == 0 {
		return w.verdict()
	}
	if reply := w.workflowReply(request); reply != nil {
		return reply
	}
	if w.calm {
		return &model.Reply{Content: []model.Block{model.TextBlock(lastWord)}, Stop: model.EndTurn}
	}
	reply := &model.Reply{Stop: model.EndTurn}
	if w.IntN(2) == 0 {
		thought := "hm"
		reply.Content = append(reply.Content, model.Block{Type: model.Thinking, Thinking: &thought, Signature: request.Sign(thought)[0]})
	}
	reply.Content = append(reply.Content, model.TextBlock([]string{"Well.", " ", ""}[w.IntN(3)]))
	calls, pick := w.IntN(4), w.call
	switch {
	case w.favours(onGradings) && !slices.Contains(request.Tools, "verdict"):
		calls = 0 // so that the work is graded
	case w.IntN(5) == 0, w.favours(onReads):
		calls, pick = 2+w.IntN(4)*w.IntN(4), w.mostlyReads
	}
	for range calls * min(len(request.Tools), 1) {
		name, input := pick(slices.Contains(request.Tools, "create_agent"))
		name, input = w.scripted(request, name, input)
		if w.fails(20) {
			input = `{"cut`
		}
		reply.Content = append(reply.Content, model.Block{Type: model.ToolUse, ID: w.newID("toolu_"), Name: name, Input: []byte(input)})
		reply.Stop = model.CallTools
	}
	if w.fails(8) {
		reply.Stop = []model.StopReason{model.CutShort, model.Paused, model.Refused, model.Malformed}[w.IntN(4)]
	}
	return reply
}
