package workflows

import (
	"testing"

	"github.com/wakeful/wakeful/harness/internal/async"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func TestAScriptsResultIsNoSubmission(t *testing.T) {
	call := new(tools.Call)
	call.Builtin = true
	call.Name = async.ListTool
	call.Input = []byte(`{"result":"unchecked"}`)
	var task Task
	for _, isError := range []bool{true, false} {
		task.Apply(session.NewEvent(session.AgentToolResult, session.ToolResult{IsError: isError}), call)
	}
	if task.Misses != 0 || task.Value != nil {
		t.Errorf("the task has %d misses, and the value %s", task.Misses, task.Value)
	}
}

func TestAnAnswerLeavesOutTheWaitForAScript(t *testing.T) {
	say := func(text string) session.Entry {
		return session.NewEvent(session.AgentMessage, session.Message{Content: []model.Block{model.TextBlock(text)}})
	}
	var task Task
	task.Apply(say("I will wait."), nil)
	task.Apply(session.NewPrivate(session.Note, map[string]string{"script": "script_1"}), nil)
	task.Apply(say("42"), nil)
	if answer, _ := task.Answer(); string(answer.Value) != `"42"` {
		t.Errorf("the answer is %s", answer.Value)
	}
}
