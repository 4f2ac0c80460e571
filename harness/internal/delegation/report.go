package delegation

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A Report is what a child owes the primary thread when its turn ends: what it has
// submitted with a tool, or else its last message.
type Report struct {
	Due       bool
	Content   []model.Block
	Submitted bool   // by a call of the latest reply, which is therefore the turn's last
	Failure   string // why the turn was given up, if it was

	FailedCalls int // of the reply that submitted it, whose results the child never reads
}

// A Child is what a report depends on, apart from the entries.
type Child struct {
	IsAdvisor bool
	HasCalls  bool // without a result
}

// Apply folds in one of a child's entries. For a tool-use event, call is its call.
func (r *Report) Apply(e session.Entry, call *tools.Call, child Child) {
	switch e.Type {
	case session.AgentReceived:
		r.Due = true
	case session.RequestStart:
		r.Submitted = false
	case session.AgentMessage:
		r.Due = true
		if !r.Submitted {
			r.Content = wire.As[session.Message](e.Body).Content
		}
	case session.AgentToolUse:
		r.applyCall(call)
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		if r.Submitted && tools.IsError(e) {
			r.FailedCalls++
		}
	case session.Error:
		detail := wire.As[session.ErrorEvent](e.Body).Error
		if detail.RetryStatus.Type == session.Exhausted {
			r.Failure = detail.Message
			r.Due = !child.IsAdvisor // the result of the advisor's call says that it failed
		}
	case session.AgentSent:
		if !child.HasCalls { // or else a call has sent this message, and the report is still to come
			*r = Report{}
		}
	case session.UserInterrupt:
		*r = Report{}
	}
}

// applyCall takes a call's message as the report, if the call submits one. It is
// sent when the turn ends, so that the reply's other calls have run by then.
func (r *Report) applyCall(c *tools.Call) {
	if !c.Builtin || c.Refusal != "" || c.Name != wire.SendToParentTool && c.Name != wire.SubmitResultTool {
		return
	}
	message, keepWorking := ParentMessage(c.Input)
	switch {
	case keepWorking:
		return
	case message != "" && r.Submitted:
		r.Content = append(r.Content, model.TextBlock(message))
	case message != "":
		r.Content = []model.Block{model.TextBlock(message)}
	case len(r.Content) == 0:
		return
	}
	r.Submitted = true
	r.Due = true
}

// ParentMessage reads the input of send_to_parent or submit_result. Prompts that
// were written for the hosted service dictate shapes of their own, so any input
// is a message: a lone string as it is, and anything else as JSON.
func ParentMessage(input json.RawMessage) (message string, keepWorking bool) {
	fields := wire.As[tools.Object](input)
	keepWorking = fields["keep_working"] == true || fields["keep_working"] == "true"
	delete(fields, "keep_working")
	if len(fields) == 0 {
		return "", keepWorking
	}
	for _, name := range []string{"message", "result", "content", "text"} {
		text, isText := fields[name].(string)
		if isText && len(fields) == 1 {
			return strings.TrimSpace(text), keepWorking
		}
	}
	return string(input), keepWorking
}

// Message returns the report as the parent is to read it. If cutShort is set, the
// child's turn is being ended before its model has finished.
func (r *Report) Message(cutShort bool) []model.Block {
	content := append([]model.Block{}, r.Content...)
	switch {
	case r.Failure != "":
		content = append(content, modeltext.Aside("this agent stopped before it had finished: "+r.Failure))
	case cutShort:
		content = append(content, modeltext.Aside("this agent stopped before it had finished, because its model refused to go on."))
	case r.FailedCalls > 0:
		const text = "this agent wrote its report along with other calls, of which %d then failed or did not run. It has not seen that, so the report may be wrong."
		content = append(content, modeltext.Aside(fmt.Sprintf(text, r.FailedCalls)))
	case len(content) == 0:
		content = append(content, modeltext.Aside("this agent has finished, and said nothing."))
	}
	return content
}
