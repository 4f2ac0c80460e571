package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// maxMisses is how often an agent may fail to hand in a value that fits its schema.
const maxMisses = 4

// A Job is one agent() of a script.
type Job struct {
	Number  int             // among the run's agents
	Request int             // among the script's requests
	Input   json.RawMessage // as in [script.Agent]
	IsRetry bool            // one thread has failed at it
}

// Options are those of agent().
type Options struct {
	Agent  string          `json:"agent"`
	System string          `json:"system"`
	Label  string          `json:"label"`
	Schema json.RawMessage `json:"schema"`
}

// Read returns what a job asks for. Its error is worded for the script's author.
func (j Job) Read() (message []model.Block, options Options, err error) {
	text := gjson.GetBytes(j.Input, "prompt").Str
	if strings.TrimSpace(text) == "" {
		return nil, options, errors.New("the prompt must be a text that says what the agent is to do")
	}
	if given := gjson.GetBytes(j.Input, "options"); given.Exists() && tools.Decode([]byte(given.Raw), &options) != nil {
		return nil, options, errors.New("the only options are the texts agent, system and label, and the object schema")
	}
	options.Schema = j.Schema()
	if options.Schema == nil {
		return []model.Block{model.TextBlock(text)}, options, nil
	}
	if _, err := compile(options.Schema); err != nil {
		return nil, options, fmt.Errorf("the schema cannot be used: %w", err)
	}
	aside := modeltext.Aside("for this task, your report is a call of " + wire.SubmitResultTool + ", and not a message.")
	return []model.Block{aside, model.TextBlock(text)}, options, nil
}

// Schema returns the schema of the job's result, or nil if it asks for a text.
func (j Job) Schema() json.RawMessage {
	schema := gjson.GetBytes(j.Input, "options.schema")
	if schema.Type == gjson.Null {
		return nil
	}
	return json.RawMessage(schema.Raw)
}

// Label returns the name by which the job's inline agent, and any error, go.
func (j Job) Label() string {
	if label := Name(gjson.GetBytes(j.Input, "options.label").Str); label != "" {
		return label
	}
	return fmt.Sprint("agent ", j.Number)
}

// Fail returns the answer that makes the job's agent() throw.
func (j Job) Fail(cause string) script.Answer {
	return script.Answer{Request: j.Request, Error: j.Label() + ": " + cause}
}

// A Task is one thread's attempt at a job.
type Task struct {
	RunID string
	Job   Job

	Text   string          // all that the agent has said since its last call, or the last news of a script
	Value  json.RawMessage // what it has handed in, once that fits the schema
	Misses int

	Interrupted bool   // its turn is being cut short, and it may take another
	Finished    bool   // it will take no further turn
	Failure     string // why it has no answer
	Answered    bool   // the script has its answer
}

// reminder is the data of a note that asks for a value.
type reminder struct {
	session.Message
	Miss bool `json:"missed_result"`
}

// Apply folds in one of the thread's entries. For a call or a result, call is the call.
func (t *Task) Apply(e session.Entry, call *tools.Call) {
	if call != nil {
		t.Text = ""
	}
	switch e.Type {
	case session.AgentMessage:
		t.Text = strings.TrimSpace(t.Text + "\n" + modeltext.Plain(wire.As[session.Message](e.Body).Content))
	case session.AgentToolResult:
		if call != nil && call.Builtin && call.Name == wire.SubmitResultTool {
			t.applySubmission(call, tools.IsError(e))
		}
	case session.Note:
		if gjson.GetBytes(e.Private, "missed_result").Bool() {
			t.Misses++
		}
		if isScriptReport := gjson.GetBytes(e.Private, "script").Exists(); isScriptReport {
			t.Text = "" // what the agent said while it waited for its script is no answer
		}
	case session.Error:
		if detail := wire.As[session.ErrorEvent](e.Body).Error; detail.RetryStatus.Type == session.Exhausted {
			t.Failure = detail.Message
		}
	case session.UserInterrupt:
		t.Interrupted = true
		t.Text = ""
	case session.ThreadRunning:
		t.Interrupted = false
	case session.ThreadIdle:
		t.applyIdle(wire.As[session.Stop](e.Body).Reason.Type)
	}
}

func (t *Task) applySubmission(call *tools.Call, rejected bool) {
	if rejected {
		t.Misses++
		return
	}
	t.Value = submitted(call)
}

func (t *Task) applyIdle(reason string) {
	switch reason {
	case session.EndTurn:
		t.Finished = !t.Interrupted || t.Value != nil
	case session.Refusal:
		t.Failure = "Its model refused to go on."
		t.Finished = true
	case session.RetriesExhausted:
		t.Finished = true
	}
}

func submitted(call *tools.Call) json.RawMessage {
	return wire.As[struct {
		Result json.RawMessage `json:"result"`
	}](call.Input).Result
}

// Submit answers a call of submit_result.
func (t *Task) Submit(call *tools.Call) session.Entry {
	value := submitted(call)
	if value == nil {
		return call.Fail(`the input must be {"result": …}. Call it again.`)
	}
	if err := Check(t.Job.Schema(), value); err != nil {
		return call.Fail("the result was not accepted: " + err.Error() + ". Correct it, and call again.")
	}
	return call.Answer("Accepted. Your turn is over.")
}

// Exhausted says why the agent gets no further try at a value, or returns "".
func (t *Task) Exhausted() string {
	if t.Misses < maxMisses {
		return ""
	}
	return fmt.Sprintf("The agent gave no result that fits its schema in %d tries.", maxMisses)
}

// Reminder returns the note for an agent that has stopped without handing in a value.
func Reminder() session.Entry {
	text := modeltext.Aside("nobody reads your messages. Hand in your result by calling " + wire.SubmitResultTool + ".")
	return session.NewPrivate(session.Note, reminder{Message: session.Message{Content: []model.Block{text}}, Miss: true})
}

// Answer returns what the script gets for a finished task. It returns false if another thread is to try first.
func (t *Task) Answer() (_ script.Answer, final bool) {
	switch {
	case t.Value != nil:
		return script.Answer{Request: t.Job.Request, Value: t.Value}, true
	case t.Failure == "":
		return script.Answer{Request: t.Job.Request, Value: wire.JSON(t.Text)}, true
	}
	return t.Job.Fail("it failed twice. " + modeltext.Shorten(t.Failure, maxError)), t.Job.IsRetry
}
