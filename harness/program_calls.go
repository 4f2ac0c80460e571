package harness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/acp"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

const (
	maxProgramCalls = 256     // that a program has begun and not ended; it is stopped at more
	maxMessageBytes = 1 << 20 // a longer message is logged in parts
)

// A programCall is a call of one of the program's own tools.
//
// Its event must carry the decision on it, and a program reports a call before it asks for
// permission. So the event waits for that request, unless the policy would allow the call
// anyway, or the call ends first.
type programCall struct {
	acp.Call
	UseID string // of its event, once that is due
	Asked bool   // that event is left to a request for permission
}

// trackCall applies an update. It returns nil for a call on the gateway's MCP server, whose
// events come from the gateway.
func (p *agentProgram) trackCall(update acp.Call) *programCall {
	if p.Turn.Calls == nil {
		p.Turn.Calls = map[string]*programCall{}
	}
	c := p.Turn.Calls[update.ID]
	if c == nil {
		c = new(programCall)
		p.Turn.Calls[update.ID] = c
		p.Turn.Events.flush()
	}
	c.Merge(update)
	if c.IsOver() {
		delete(p.Turn.Calls, update.ID)
	}
	var names []string
	for _, o := range p.loop.offers() {
		names = append(names, o.Name)
	}
	if c.UseID == "" && c.IsOnServer(names) {
		return nil
	}
	return c
}

func (p *agentProgram) policyFor(c *programCall) string {
	return c.Policy(p.loop.thread().Conversation.Agent.Tools)
}

func (p *agentProgram) applyCallUpdate(update acp.Call) {
	if !update.New && p.Turn.Calls[update.ID] == nil {
		return // it has ended already, as when it was denied
	}
	c := p.trackCall(update)
	events := &p.Turn.Events
	switch {
	case c == nil:
	case c.IsOver():
		p.endCall(c)
	case c.UseID == "" && c.Status == acp.InProgress && c.Input != nil && p.policyFor(c) == session.AlwaysAllow:
		c.UseID = events.add(tools.ProgramCallEvent(c.EventName(), c.EventInput(), session.AlwaysAllow))
	}
}

func (p *agentProgram) endCall(c *programCall) {
	// A program may give up on its request for permission, whose event is then never logged.
	p.withdraw(func(w *waiter) bool { return w.Permission != nil && w.Permission.Call.ID == c.ID })
	events := &p.Turn.Events
	isUnderWay := slices.ContainsFunc(p.loop.Wake.Effects, func(ef *effect) bool { return ef.UseID == c.UseID })
	hasNoEvent := c.UseID == "" || c.Asked && !isUnderWay && !slices.Contains(events.Open, c.UseID)
	switch {
	case hasNoEvent && c.Asked && c.Status == acp.Failed:
		c.UseID = events.add(tools.UndecidedCallEvent(c.EventName(), c.EventInput()))
	case hasNoEvent:
		c.UseID = events.add(tools.UnaskedCallEvent(c.EventName(), c.EventInput()))
	}
	result := session.ToolResult{ToolUseID: c.UseID, Content: tools.Presentable(c.Result()), IsError: c.Status == acp.Failed}
	events.add(session.NewEvent(session.AgentToolResult, result))
	p.Turn.NeedsSync = true
}

func (p *agentProgram) applyPermission(seq int64, permission *acp.Permission) {
	w := p.newWaiter(seq)
	w.Permission = permission
	c := p.trackCall(permission.Call)
	if c == nil { // the gateway applies the policy when the call arrives there
		p.Process.send(program.Send{Line: acp.Choose(permission.ID, permission.Allow)})
		return
	}
	if !p.admit(w) {
		c.Asked = c.Asked || c.UseID == ""
		return
	}
	policy := p.policyFor(c)
	use := tools.ProgramCallEvent(c.EventName(), c.EventInput(), policy)
	request := &effect{ID: w.Effect, Permission: &use}
	if c.UseID != "" && policy == session.AlwaysAllow {
		request.UseID = c.UseID
		request.Begun = true
	}
	p.loop.Wake.add(request)
	if c.UseID != "" && !request.Begun {
		// The program asks once more about one call, perhaps for more than before. That gets its own decision.
		p.closeEarlierUse(c)
	}
	c.UseID = request.UseID
	c.Asked = c.Asked || !request.Begun
}

func (p *agentProgram) closeEarlierUse(c *programCall) {
	if slices.Contains(p.Turn.Events.Open, c.UseID) && p.loop.thread().Calls.Get(c.UseID) == nil {
		note := []model.Block{modeltext.Aside("the program asks again before it runs this call.")}
		p.Turn.Events.add(session.NewEvent(session.AgentToolResult, session.ToolResult{ToolUseID: c.UseID, Content: note}))
	}
}

// applyConfirmation keeps the reason for a denial for the next prompt, since the protocol has no place for one.
func (p *agentProgram) applyConfirmation(c session.Confirmation) {
	if c.Result == session.Deny && c.DenyMessage != "" && slices.Contains(p.Turn.Events.Open, c.ToolUseID) {
		p.addNotes([]model.Block{modeltext.Aside("the user denied one of your calls, saying: " + c.DenyMessage)})
	}
}

// An eventQueue turns what a program says into events. Each waits in Due until it is in the log.
type eventQueue struct {
	Wake  string
	Count int // of its events so far, from which their ids come
	Due   []session.Entry

	Open []string // the ids of the program's calls that are in the log without a result

	// The message or the thought that chunks are being added to.
	Text     string
	Thinking bool
}

// add queues an event, and returns its id.
func (q *eventQueue) add(e session.Entry) string {
	q.flush()
	q.Count++
	e.ID = outside.DerivedID(q.Wake, fmt.Sprint("event ", q.Count))
	q.Due = append(q.Due, e)
	return e.ID
}

func (q *eventQueue) addChunk(chunk *acp.Chunk) {
	if chunk.Thought != q.Thinking || len(q.Text) > maxMessageBytes {
		q.flush()
	}
	q.Thinking = chunk.Thought
	q.Text += chunk.Text
}

// flush ends the message or the thought.
func (q *eventQueue) flush() {
	text := q.Text
	thinking := q.Thinking
	q.Text = ""
	q.Thinking = false
	if thinking {
		q.add(session.NewEvent(session.AgentThinking, nil))
	} else if strings.TrimSpace(text) != "" {
		q.add(session.NewEvent(session.AgentMessage, session.Message{Content: []model.Block{model.TextBlock(text)}}))
	}
}

func (q *eventQueue) apply(e session.Entry) {
	q.Due = slices.DeleteFunc(slices.Clone(q.Due), func(due session.Entry) bool { return due.ID == e.ID })
	switch {
	case e.Type == session.AgentToolUse && gjson.GetBytes(e.Private, "program").Bool():
		q.Open = append(q.Open, e.ID)
	case e.Type == session.AgentToolResult:
		// A call has one result, so the program's gives way to a denial or an interrupt.
		useID := projection.AnsweredCall(e)
		q.Open = slices.DeleteFunc(q.Open, func(open string) bool { return open == useID })
		q.Due = slices.DeleteFunc(q.Due, func(due session.Entry) bool { return projection.AnsweredCall(due) == useID })
	}
}

// abandonCalls closes the calls that the program will never report the end of.
func (q *eventQueue) abandonCalls() (entries []session.Entry) {
	note := []model.Block{modeltext.Aside("the agent program stopped before it reported this call's end. " + modeltext.OutcomeUnknown)}
	for _, useID := range q.Open {
		entries = append(entries, session.NewEvent(session.AgentToolResult, session.ToolResult{ToolUseID: useID, Content: note, IsError: true}))
	}
	return entries
}
