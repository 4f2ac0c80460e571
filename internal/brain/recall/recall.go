// Package recall runs the get_events tool, with which an agent reads its own log.
//
// It shows the public events of one thread and nothing else. The size of a result and the work
// behind it are bounded whatever the log holds, and a result that stops early says which input
// continues from there.
package recall

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// Limits on the bytes of text in a result. Below the minimum, the result's notes would leave
// no room for content.
const maxResultBytes, minResultBytes = 20_000, 300

// Tool returns get_events.
func Tool() sandbox.Tool {
	return sandbox.Tool{ReadOnly: true, Parallel: true, Outside: true, Tool: model.Tool{
		Name: session.GetEvents,
		Description: "Read this session's log, which keeps all that has left your context. With event_id: that event whole, in pages. " +
			"Otherwise: a list of messages, calls and results, the latest unless after is given.",
		InputSchema: json.RawMessage(`{"type":"object","properties":{` +
			`"event_id":{"type":"string"},` +
			`"offset":{"type":"integer","description":"Where to start in that event."},` +
			`"search":{"type":"string","description":"Plain text, in any case."},` +
			`"after":{"type":"string","description":"A position or an event id; 0 is the start."},` +
			`"before":{"type":"string","description":"Likewise."},` +
			`"types":{"type":"array","items":{"type":"string"},"description":"Such as user.message, agent.tool_result."},` +
			`"limit":{"type":"integer"}` +
			`},"additionalProperties":false}`),
	}}
}

// conversation holds the types that are listed unless a call names others.
var conversation = []string{
	session.UserMessage, session.SystemMessage, session.AgentMessage, session.UserDefineOutcome, session.EvaluationEnd,
	session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse,
	session.AgentToolResult, session.AgentMCPToolResult, session.UserCustomToolResult, session.UserToolResult,
	session.AgentSent, session.AgentReceived,
	session.UserInterrupt, session.UserToolConfirmation, session.Error,
}

var otherTypes = []string{
	session.AgentThinking, session.AgentCompacted, session.RequestStart, session.RequestEnd, session.Updated, session.Usage,
	session.StatusRunning, session.StatusIdle, session.StatusRescheduled, session.StatusTerminated,
	session.ThreadCreated, session.ThreadRunning, session.ThreadIdle, session.ThreadRescheduled, session.ThreadTerminated,
	session.RunCreated, session.RunRunning, session.RunIdle, session.RunEnded, session.RunFailed, session.PhaseStarted, session.PhaseEnded,
}

// An input treats a zero value as an absent field, since some models fill in every field.
type input struct {
	EventID string   `json:"event_id" is:"max=200"`
	Offset  int      `json:"offset"`
	Search  string   `json:"search" is:"max=500"`
	After   string   `json:"after" is:"max=200"`
	Before  string   `json:"before" is:"max=200"`
	Types   []string `json:"types" is:"max=50"`
	Limit   int      `json:"limit"`
}

func parse(raw json.RawMessage) (in input, err error) {
	err = wire.Decode(toolspec.Coerce(Tool().InputSchema, raw), &in)
	switch {
	case err != nil:
		return in, err
	case in.Offset < 0:
		return in, wire.Invalid("offset", "must not be negative")
	case in.Limit < 0:
		return in, wire.Invalid("limit", "must not be negative")
	case in.EventID == "" && in.Offset > 0:
		return in, wire.Invalid("offset", "is a place in one event; add its event_id, or page a list with after or before")
	case in.EventID != "" && (in.After != "" || in.Before != ""):
		return in, wire.Invalid("event_id", "reads one event; leave it out to list those after or before another")
	}
	for _, t := range in.Types {
		if !slices.Contains(conversation, t) && !slices.Contains(otherTypes, t) {
			return in, wire.Invalid("types", "%s is not a type of event; the usual ones are %s", wire.Quote(t), strings.Join(conversation, ", "))
		}
	}
	return in, nil
}

// A reader serves one call.
type reader struct {
	input
	view store.View
	head *store.Head
	from wire.Viewpoint
	room int
}

// Run answers a call in at most room bytes of text, unless room is zero. Bad input gets a
// result that says what to fix. An error always comes from the store.
func Run(v store.View, sessionID string, from wire.Viewpoint, raw json.RawMessage, room int) (sandbox.Result, error) {
	r := &reader{view: v, from: from, room: min(max(cmp.Or(room, maxResultBytes), minResultBytes), maxResultBytes)}
	content, err := r.run(sessionID, raw)
	if bad, ok := errors.AsType[*wire.FieldError](err); ok {
		return sandbox.Result{Content: []model.Block{model.TextBlock(shorten(bad.Error(), r.room))}, IsError: true}, nil
	}
	return sandbox.Result{Content: content}, err
}

func (r *reader) run(sessionID string, raw json.RawMessage) (_ []model.Block, err error) {
	if r.input, err = parse(raw); err != nil {
		return nil, err
	}
	if r.head, err = r.view.Head(sessionID); err != nil {
		return nil, err
	}
	if r.EventID != "" {
		return r.page()
	}
	return r.list()
}

// position reads a field that holds a position or an event's id.
func (r *reader) position(field, ref string) (int64, error) {
	if n, err := strconv.ParseUint(strings.TrimPrefix(ref, "#"), 10, 63); err == nil {
		return min(int64(n), r.head.Seq+1), nil
	}
	if strings.ContainsRune(ref, 0) { // which PostgreSQL would refuse
		return 0, noEvent(field, ref)
	}
	e, err := r.view.Entry(r.head.ID, ref)
	if errors.Is(err, store.ErrNotFound) || err == nil && !r.from.Sees(e) {
		return 0, noEvent(field, ref)
	}
	return e.Seq, err
}

func noEvent(field, ref string) error {
	return wire.Invalid(field, "this session has no event %s; list or search to find its id or position", wire.Quote(ref))
}
