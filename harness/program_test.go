package harness_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Seeds of worlds with a known agent.
const (
	budgetedAgent = 0
	askingAgent   = 1
	allowedAgent  = 3
)

// endActions ends actions until all that remain wait for the program, the client or the time.
func (w *world) endActions() {
	w.decide()
	for w.endAction() {
		w.decide()
	}
}

// prompt sends a message, and returns the program once it has that as its prompt.
func (w *world) prompt(text string) *simProgram {
	w.queue(session.NewEvent(session.UserMessage, session.Message{Content: []model.Block{model.TextBlock(text)}}))
	w.endActions()
	w.process.budget = 0
	return w.process
}

func (w *world) wantStop(reason string) {
	w.t.Helper()
	if w.api.Status != session.Idle || w.lastStop() != reason {
		w.fail("the session is %s, and last stopped for %q; want %s", w.api.Status, w.lastStop(), reason)
	}
}

func TestAProgramThatNeverResumesIsToldTheWholeSession(t *testing.T) {
	t.Parallel()
	w := newWorld(t, allowedAgent)
	w.forgetful = true
	var p *simProgram
	for _, text := range []string{"first", "second", "third"} {
		w.process = nil
		p = w.prompt(text)
		p.finish("end_turn")
		w.endActions()
	}
	if strings.Count(p.told, "User: first") != 1 || strings.Count(p.told, "User: second") != 1 {
		t.Errorf("the last prompt is %s", p.told)
	}
}

func TestAnInterruptEndsTheTurnOfAProgramThatCannotBeKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t, allowedAgent)
	p := w.prompt("Go.")
	p.frozen = true
	p.deaf = true
	w.queue(session.NewEvent(session.UserInterrupt, session.Interrupt{}))
	w.decide()
	w.settle()
	w.wantStop(session.EndTurn)
}

func TestACallThatGotNoDecisionIsNotShownAsAllowed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, askingAgent)
	p := w.prompt("Go.")
	for _, id := range []string{"a", "b"} {
		p.say(`{"id":%[1]q,"method":"session/request_permission","params":{"toolCall":{"toolCallId":%[1]q,"kind":"execute"}}}`, id)
	}
	p.update(`"sessionUpdate":"tool_call_update","toolCallId":"b","status":"failed"`)
	w.endActions()
	w.settle()
	calls := 0
	for _, e := range w.log {
		if e.Type == session.AgentToolUse {
			calls++
		}
		if gjson.GetBytes(e.Body, "evaluated_permission").Str == session.Allow {
			w.fail("%s reads as allowed", e.ID)
		}
	}
	if calls != 2 {
		w.fail("%d calls are logged", calls)
	}
}

func TestATurnFailsIfTheGatewayRefusedItsLastModelRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t, allowedAgent)
	p := w.prompt("Go.")
	p.add(program.Item{Request: &program.Request{Method: "POST", Path: "/v1/messages", Body: `{"tools":[{"name":"t"}],"messages":7}`}})
	p.finish("end_turn")
	w.endActions()
	w.wantStop(session.RetriesExhausted)
}

func TestAFinishedTurnDoesNotWaitForTheBudgetOfAnErrand(t *testing.T) {
	t.Parallel()
	w := newWorld(t, budgetedAgent)
	p := w.prompt("Go.")
	w.append(session.NewEvent(session.Updated, session.Update{Budget: []byte(`{"type":"limit","max_list_cost":{"currency":"USD","amount":"0"}}`)}))
	p.add(program.Item{Request: &program.Request{Method: "POST", Path: "/v1/messages", Body: `{"model":"m","max_tokens":1,"messages":[{"role":"user","content":"A title?"}]}`}})
	p.finish("end_turn")
	p.whole = true
	w.endActions()
	w.wantStop(session.EndTurn)
}
