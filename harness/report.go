package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A report is what a child owes the primary thread when its turn ends: what it
// has submitted with a tool, or else its last message.
type report struct {
	due       bool
	said      []model.Block
	submitted bool // by a call of the latest reply, which is therefore the turn's last
	failure   string

	failedCalls int // of the reply that submitted it, whose results the child never reads
}

func (t *thread) applyReport(e session.Entry) {
	if t.id == "" {
		return
	}
	r := &t.report
	switch e.Type {
	case session.AgentReceived:
		r.due = true
	case session.RequestStart:
		r.submitted = false
	case session.AgentMessage:
		r.due = true
		if !r.submitted {
			r.said = wire.As[wire.Message](e.Body).Content
		}
	case session.AgentToolUse:
		r.applyCall(t.call(e.ID))
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		if r.submitted && gjson.GetBytes(e.Body, "is_error").Bool() {
			r.failedCalls++
		}
	case session.RequestEnd:
		if r.submitted {
			t.turn.owed = false
		}
	case session.Error:
		detail := wire.As[wire.ErrorEvent](e.Body).Error
		if detail.RetryStatus.Type == wire.Exhausted {
			r.failure = detail.Message
			r.due = !t.advises() // whose call says that it failed
		}
	case session.AgentSent:
		if len(t.calls) == 0 { // or else a call has sent it, and the report is still to come
			*r = report{}
		}
	case session.UserInterrupt:
		*r = report{}
	}
}

// applyCall takes a call's message as the report, if the call submits one. It is
// sent when the turn ends, so that the reply's other calls have run by then.
func (r *report) applyCall(c *call) {
	if !c.Team || c.Refusal != "" || c.Name != wire.SendToParentTool && c.Name != wire.SubmitResultTool {
		return
	}
	message, keepWorking := parentMessage(c.Input)
	switch {
	case keepWorking:
		return
	case message != "" && r.submitted:
		r.said = append(r.said, model.TextBlock(message))
	case message != "":
		r.said = []model.Block{model.TextBlock(message)}
	case len(r.said) == 0:
		return
	}
	r.submitted = true
	r.due = true
}

// parentMessage reads the input of send_to_parent or submit_result. Prompts that
// were written for the hosted service dictate shapes of their own, so any input
// is a message: a lone string as it is, and anything else as JSON.
func parentMessage(input json.RawMessage) (message string, keepWorking bool) {
	fields := wire.As[object](input)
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

// sendToParent answers a call of send_to_parent or submit_result.
func (t *thread) sendToParent(c *call) (_ []session.Entry, said string, _ error) {
	message, keepWorking := parentMessage(c.Input)
	switch {
	case !keepWorking && t.report.submitted:
		return nil, "Sent as your report. Your turn is over.", nil
	case message == "":
		return nil, "", errors.New("it has nothing to send; put all that your parent needs in its input")
	case len(t.s.primary().queue) >= maxUnread:
		return nil, "", fmt.Errorf("your parent has %d messages that it has yet to read; keep this for your report", maxUnread)
	}
	return []session.Entry{t.mailParent([]model.Block{model.TextBlock(message)})}, "Sent. Carry on, and report when you are done.", nil
}

// reportBack sends a child's report to the primary thread.
func (t *thread) reportBack() session.Entry {
	content := append([]model.Block{}, t.report.said...)
	switch {
	case t.report.failure != "":
		content = append(content, modeltext.Aside("this agent stopped before it had finished: "+t.report.failure))
	case t.turn.ending != nil:
		content = append(content, modeltext.Aside("this agent stopped before it had finished, because its model refused to go on."))
	case t.report.failedCalls > 0:
		const text = "this agent wrote its report along with other calls, of which %d then failed or did not run. It has not seen that, so the report may be wrong."
		content = append(content, modeltext.Aside(fmt.Sprintf(text, t.report.failedCalls)))
	case len(content) == 0:
		content = append(content, modeltext.Aside("this agent has finished, and said nothing."))
	}
	return t.mailParent(content)
}

func (t *thread) mailParent(content []model.Block) session.Entry {
	return mail(wire.Thread{ThreadID: t.s.primary().ref.ThreadID}, content)
}
