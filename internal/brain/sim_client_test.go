package brain

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// simAgent has tools that run at once, ask first, are judged, or are the client's or an MCP server's.
func simAgent(description string) wire.SessionAgent {
	const ask, auto = `"permission_policy":{"type":"always_ask"}`, `"permission_policy":{"type":"auto"}`
	custom := fmt.Sprintf(`"type":"custom","description":%q,"input_schema":{"type":"object"}`, description)
	var params wire.CreateAgent
	err := wire.Decode([]byte(`{"name":"a","model":"claude-opus-5-6","tools":[
		{"type":"agent_toolset_20260401","configs":[{"name":"write",`+ask+`},{"name":"edit",`+auto+`}]},
		{`+custom+`,"name":"lookup"}, {`+custom+`,"name":"pay",`+ask+`}, {`+custom+`,"name":"ship",`+auto+`},
		{"type":"mcp_toolset","mcp_server_name":"site","default_config":{"permission_policy":{"type":"always_allow"}}}],
		"mcp_servers":[{"type":"url","name":"site","url":"https://mcp.example.com"}]}`), &params)
	if err != nil {
		panic(err)
	}
	agent, _ := params.Agent("agent", wire.Time{})
	return agent.SessionAgent
}

var loneAgents = []wire.SessionAgent{simAgent("One."), simAgent("Another.")}

// coordinators are the same, with a copy of themselves, a helper, inline agents and an advisor.
var coordinators = func() (agents []wire.SessionAgent) {
	helper := loneAgents[0]
	helper.ID = "helper"
	helper.Name = "helper"
	for _, agent := range loneAgents {
		agent.Multiagent = wire.As[*session.Multiagent](fmt.Appendf(nil, `{"type":"multiagent_20261001","advisor":{"type":"enabled","model":"claude-opus-5-6"},
			"subagents":{"type":"enabled","inline_agents":{"type":"enabled"},"predefined_agents":[%s,%s]}}`, wire.JSON(agent), wire.JSON(helper)))
		agents = append(agents, agent)
	}
	return agents
}()

func (w *world) createSession() {
	w.agents = [][]wire.SessionAgent{loneAgents, coordinators, planners}[w.IntN(3)]
	switch {
	case w.focus == onRuns:
		w.agents = planners
	case w.focus != onAnything && w.IntN(4) > 0:
		w.agents = loneAgents
	}
	w.pursues = w.focus == onGradings || w.IntN(3) == 0
	created := wire.Created{ThreadID: "main", Agent: w.agents[0], AsyncTools: w.focus == onScripts || w.IntN(4) == 0}
	w.addBox(wire.Hand{Name: wire.MainHand})
	w.boxes[0].hasRepository = w.IntN(3) == 0
	if w.boxes[0].hasRepository {
		created.Resources = []wire.Resource{{Type: wire.RepositoryResource, ID: "repository"}}
	}
	if w.IntN(4) == 0 || w.favours(onGradings) || w.IntN(2) == 0 && (w.favours(onScripts) || w.favours(onRuns)) {
		created.Budget = w.nextBudget()
	}
	w.tell(session.NewPrivate(session.Created, created))
	if kind := w.IntN(6); kind < 3 || w.favours(onReads) || w.focus == onOutsideCalls {
		w.addBox(wire.Hand{Name: "other", Sandbox: "sbx_other", Worker: kind == 0 || w.favours(onOutsideCalls)})
		w.tell(session.NewPrivate(session.HandAttached, w.boxes[1].Hand))
	}
}

func (w *world) nextBudget() *session.Budget {
	return &session.Budget{MaxListCost: session.MoneyOf(w.head.Cost + int64(1+w.IntN(6))*cent)}
}

func (w *world) setBudget(budget *session.Budget) {
	w.send(session.NewEvent(session.Updated, session.Update{Budget: wire.JSON(budget)}), false)
}

// act has the client do something that the API would accept.
func (w *world) act() {
	blocked := w.head.Status == session.Idle && len(w.head.Asks) > 0 && w.head.Interrupt() < 0
	thread, box := &w.head.Threads[w.IntN(len(w.head.Threads))], w.boxes[w.IntN(len(w.boxes))]
	switch n := w.IntN(40); {
	case n < 3:
		w.send(session.NewEvent(session.UserInterrupt, nil), true)
	case n < 5 && thread.Run == "":
		w.interrupt(thread)
	case n < 8 && !w.needsBrain && len(w.head.Runs) == 0:
		w.tell(session.NewEvent(session.Updated, session.Update{Agent: &w.agents[w.IntN(2)]}))
	case n < 10:
		w.tell(session.NewEvent(session.Updated, session.Update{Title: json.RawMessage(`"t"`)}))
	case n < 12 && !box.Worker:
		w.note("operator's call")
		w.send(session.NewPrivate(session.OperatorCall, wire.OperatorCall{Hand: box.Name, Name: "bash", Input: []byte("{}")}), false)
	case n == 12 && box.Sandbox != "" && !box.Worker && !box.detached:
		w.note("hand taken back")
		box.kill(w, true)
		box.detached = true
		w.tell(session.NewPrivate(session.HandDetached, box.Hand))
	case n < 15 && thread.ID != "main" && thread.Run == "" && thread.Status == session.Idle:
		w.note("child archived")
		w.send(w.head.Termination(thread), false)
	case n < 28 && w.head.Capped():
		w.setBudget(w.nextBudget())
	case w.answer():
	case blocked || w.head.Capped():
	case w.pursues && w.head.Pursued() == "":
		goal := wire.Goal{Description: "Do it.", Rubric: &session.Rubric{Type: "text", Content: "It is done."}, MaxIterations: new(1 + w.IntN(3))}
		w.send(goal.Define(w.newID("outc")), false)
	default:
		w.sendMessage()
	}
}

func (w *world) interrupt(thread *projection.Thread) {
	event := session.NewEvent(session.UserInterrupt, session.Interrupt{ThreadID: thread.ID})
	if thread.ID != "main" {
		event.Thread = thread.ID
		event.Surfaced = true
	}
	w.send(event, true)
}

const userWords = "Go on."

func (w *world) sendMessage() {
	w.send(session.NewEvent(session.UserMessage, session.Message{Content: []model.Block{model.TextBlock(userWords)}}), true)
}

// answer answers any one of the calls that wait for the client or the worker.
func (w *world) answer() bool {
	if len(w.head.Asks) == 0 || w.violation != "" {
		return false
	}
	if w.head.AsyncTools && w.head.Status == session.Idle && !w.head.Capped() && w.IntN(3) == 0 {
		w.sendMessage() // which such a session takes in place of an answer
		return true
	}
	ask := w.head.Asks[w.IntN(len(w.head.Asks))]
	event := session.NewEvent(session.UserCustomToolResult, session.ToolResult{CustomToolUseID: ask.ID})
	switch {
	case ask.Confirmation:
		event = session.NewEvent(session.UserToolConfirmation, session.Confirmation{ToolUseID: ask.ID, Result: w.oneOf(session.Allow, session.Allow, session.Deny)})
	case ask.Worker && w.effects[ask.ID] == 0 && !w.calm:
		w.note("worker's call")
		w.begin(ask.ID)
		return true // it takes a while
	case ask.Worker && w.fails(2):
		w.note("worker lost")
		event = session.NewEvent(session.AgentToolResult, session.ToolResult{ToolUseID: ask.ID, Content: []model.Block{model.TextBlock(unknown)}})
	case ask.Worker:
		event = session.NewEvent(session.UserToolResult, session.ToolResult{ToolUseID: ask.ID})
	}
	event.Thread = ask.Thread
	event.Surfaced = ask.Thread != ""
	if event.Surfaced {
		w.note("child asks")
	}
	w.send(event, false)
	return true
}

// send appends input, which a brain must look at.
func (w *world) send(event session.Entry, queued bool) {
	event.ID = w.newID("in")
	w.acked = append(w.acked, event)
	if queued {
		event = session.Queue(event)
	}
	w.needsBrain = true
	w.tell(event)
}

// tell appends an entry that only a brain at work hears of.
func (w *world) tell(e session.Entry) {
	w.append(w.stamp(e, 0, w.now))
	for _, b := range w.brains {
		b.stirred = true
	}
}

func (w *world) threadLog(thread string) []session.Entry {
	return slices.DeleteFunc(slices.Clone(w.log), func(e session.Entry) bool { return e.Thread != thread })
}
