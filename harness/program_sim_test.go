package harness_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/testing/testsize"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// A seed decides the order of all that happens around the harness of an agent program: what the
// program says, what the client sends, which action ends next, and when the brain or the sandbox dies.
func TestAnAgentProgramUnderAnyOrderOfEvents(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for seed := range testsize.Pick(80, 3000) {
		w := newWorld(t, uint64(seed))
		for range 150 {
			w.move(true)
		}
		w.settle()
		w.check()
		for _, e := range w.log {
			seen[e.Type+gjson.GetBytes(e.Body, "stop_reason.type").Str]++
		}
	}
	for _, wanted := range []string{
		session.ProgramLost, session.ProgramOverdue, session.Resumed, session.CallJudged, session.UserCustomToolResult, session.UserInterrupt,
		session.StatusIdle + session.BudgetReached, session.StatusIdle + session.RequiresAction, session.StatusIdle + session.EndTurn,
	} {
		if seen[wanted] == 0 {
			t.Errorf("no seed led to %s", wanted)
		}
	}
}

type world struct {
	t    *testing.T
	seed uint64
	rand *rand.Rand

	log     []session.Entry
	api     projection.State
	state   harness.State
	actions []harness.Action

	instance  int
	processes int
	process   *simProgram
	forgetful bool     // no process can resume
	ran       []string // the commands that the program was allowed to run
	said      []string // the messages of prompts that it finished
}

func newProgramState() harness.State {
	return harness.Program(harness.Recipe{Script: "exec agent"})(harness.Setup{Tools: handTools})
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), state: newProgramState()}
	policy := []string{"allows", "asks", "judged"}[seed%3]
	created := wire.Created{ThreadID: "main", Agent: (&play{t: t}).agentWith(`{toolset,"default_config":{` + policy + `}},{custom,"name":"lookup"}`)}
	if seed%4 == 0 {
		created.Budget = budgetOf(3)
	}
	w.append(session.NewPrivate(session.Created, created))
	return w
}

func budgetOf(cents int64) *session.Budget {
	return &session.Budget{Type: "limit", MaxListCost: session.Money{Currency: "USD", Amount: fmt.Sprint(cents)}}
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	var trace strings.Builder
	for _, e := range w.log[max(len(w.log)-30, 0):] {
		fmt.Fprintf(&trace, "%s %s %.200s%.300s\n", e.ID, e.Type, e.Body, e.Private)
	}
	w.t.Fatalf("%sseed %d: %s", &trace, w.seed, fmt.Sprintf(format, args...))
}

func (w *world) append(entries ...session.Entry) {
	for _, e := range entries {
		e.Seq = int64(len(w.log) + 1)
		e.Time = time.Unix(e.Seq, 0).UTC()
		if e.ID == "" {
			e.ID = fmt.Sprint("e", e.Seq)
		}
		w.log = append(w.log, e)
		w.api.Apply(e)
		w.state.Apply(e)
	}
}

func (w *world) decide() {
	for range 1000 {
		step := w.state.Next()
		w.actions = step.Do
		if len(step.Emit) == 0 {
			return
		}
		w.append(step.Emit...)
	}
	w.fail("the harness emits without end")
}

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

// move lets one thing happen. It reports whether there was anything to do.
func (w *world) move(troubled bool) bool {
	moves := []func() bool{w.endAction, w.endAction, w.moveProgram, w.answerClient}
	if troubled && w.oneIn(8) {
		moves = []func() bool{w.disturb}
	}
	w.rand.Shuffle(len(moves), func(i, j int) { moves[i], moves[j] = moves[j], moves[i] })
	moved := slices.ContainsFunc(moves, func(move func() bool) bool { return move() })
	if !moved {
		moved = w.endWait()
	}
	w.decide()
	return moved
}

func (w *world) settle() {
	for moves := 0; w.move(false); moves++ {
		if moves == 5000 {
			w.fail("the session does not settle")
		}
	}
}

func (w *world) queue(event session.Entry) {
	event.ID = fmt.Sprint("in", len(w.log))
	w.append(session.Queue(event))
}

func (w *world) disturb() bool {
	switch w.rand.IntN(10) {
	case 0:
		w.queue(session.NewEvent(session.UserInterrupt, session.Interrupt{}))
	case 1:
		w.instance++
		w.process = nil
	case 2:
		w.process.exit()
	case 3, 4:
		w.crash()
	default:
		if len(w.api.Asks) == 0 && len(w.api.Queue) == 0 {
			w.queue(session.NewEvent(session.UserMessage, session.Message{Content: []model.Block{model.TextBlock("Go.")}}))
		}
	}
	return true
}

// crash replaces the brain. A snapshot and a fold of the whole log must decide alike.
func (w *world) crash() {
	restored := newProgramState()
	if err := restored.(harness.Snapshotter).Restore(w.state.(harness.Snapshotter).Snapshot()); err != nil {
		w.fail("restoring: %v", err)
	}
	folded := newProgramState()
	for _, e := range w.log {
		folded.Apply(e)
	}
	if diff := gocmp.Diff(folded.Next(), restored.Next(), cmpopts.EquateEmpty()); diff != "" {
		w.fail("a snapshot decides otherwise:\n%s", diff)
	}
	w.state = restored
	if w.api.MidTurn() {
		w.append(session.NewPrivate(session.Resumed, struct{}{}))
	}
}

func (w *world) answerClient() bool {
	switch {
	case len(w.api.Asks) > 0 && w.api.Asks[0].Confirmation:
		verdict := []string{session.Allow, session.Deny}[w.rand.IntN(2)]
		w.append(session.NewEvent(session.UserToolConfirmation, session.Confirmation{ToolUseID: w.api.Asks[0].ID, Result: verdict}))
	case len(w.api.Asks) > 0:
		w.append(session.NewEvent(session.UserCustomToolResult, session.ToolResult{CustomToolUseID: w.api.Asks[0].ID}))
	case w.api.Capped() && w.api.Status == session.Idle:
		w.append(session.NewEvent(session.Updated, session.Update{Budget: wire.JSON(budgetOf(w.api.Cost/10_000_000 + 5))}))
	default:
		return false
	}
	return true
}

func (w *world) record(o harness.Outcome) {
	entries := w.state.Record(o)
	if charge, used := o.Charge(); used && len(entries) > 0 {
		w.append(charge)
	}
	w.append(entries...)
}

// endWait lets time pass, which happens only when nothing else can.
func (w *world) endWait() bool {
	i := slices.IndexFunc(w.actions, func(a harness.Action) bool { return a.Wait != nil })
	if i >= 0 {
		w.record(harness.Outcome{ID: w.actions[i].ID})
	}
	return i >= 0
}

func (w *world) endAction() bool {
	for _, i := range w.rand.Perm(len(w.actions)) {
		if o, ended := w.perform(w.actions[i]); ended {
			o.ID = w.actions[i].ID
			w.record(o)
			return true
		}
	}
	return false
}

func (w *world) perform(a harness.Action) (o harness.Outcome, ended bool) {
	o.Instance = harness.Instance{ID: fmt.Sprint("instance", w.instance), Files: "disk"}
	switch {
	case a.Wait != nil:
		return o, false
	case a.Generate != nil && a.Generate.Interrupt:
		o.Err = context.Canceled
	case a.Generate != nil && w.oneIn(10):
		o.Err = &model.Error{Kind: []model.ErrorKind{model.Overloaded, model.Rejected}[w.rand.IntN(2)], Message: "no"}
	case a.Generate != nil:
		verdict := model.TextBlock([]string{"SAFE", "UNSURE", "DANGEROUS"}[w.rand.IntN(3)])
		o.Reply = &model.Reply{Content: []model.Block{verdict}, Stop: model.EndTurn, Usage: model.Usage{Input: 1}, Cost: new(int64(10_000_000))}
	case a.Execute != nil && a.Execute.Instance != o.Instance.ID:
	case a.Execute != nil && w.oneIn(40):
		o.Err = errors.New("it died")
		w.instance++
		w.process = nil
	case a.Execute != nil:
		o.Result = w.startProgram(wire.As[program.Input](a.Execute.Input))
	case a.Exchange != nil && (w.process == nil || w.process.id != a.Exchange.Process):
		o.Batch.Gone = true
	case a.Exchange != nil:
		progressed := w.process.delivered
		o.Batch = w.process.exchange(a.Exchange.Exchange)
		return o, len(o.Batch.Items) > 0 || w.process.delivered > progressed
	}
	return o, true
}

func (w *world) startProgram(in program.Input) *sandbox.Result {
	kept := w.process != nil && w.process.id == in.Keep && !w.process.exited
	if in.Script != "" && !kept {
		w.processes++
		w.process = &simProgram{w: w, id: fmt.Sprint("process", w.processes), waiting: map[string]func(gjson.Result){}}
	}
	var out program.Output
	if w.process != nil {
		out.Process = w.process.id
	}
	return &sandbox.Result{Content: []model.Block{model.TextBlock(string(wire.JSON(out)))}}
}

func (w *world) moveProgram() bool { return w.process != nil && w.process.move() }

func (w *world) check() {
	if w.api.Status != session.Idle || len(w.actions) > 0 || len(w.api.Queue) > 0 && w.lastStop() != session.RetriesExhausted {
		w.fail("the session is stuck: %s, with %+v", w.api.Status, w.actions)
	}
	ids := map[string]bool{}
	open := map[string]bool{} // calls and spans
	allowed := map[string]bool{}
	commands := map[string]string{}
	var texts []string
	var status projection.State
	for _, e := range w.log {
		status.Apply(e)
		if ids[e.ID] {
			w.fail("%s is in the log twice", e.ID)
		}
		ids[e.ID] = true
		body := gjson.ParseBytes(e.Body)
		if status.Status != session.Running && (strings.HasPrefix(e.Type, "agent.") || strings.HasPrefix(e.Type, "span.")) {
			w.fail("%s is logged while the session is %s", e.ID, status.Status)
		}
		switch e.Type {
		case session.AgentMessage:
			texts = append(texts, body.Get("content.0.text").Str)
		case session.RequestStart, session.AgentToolUse, session.AgentCustomToolUse:
			open[e.ID] = true
			commands[e.ID] = body.Get("input.command").Str
			if body.Get("evaluated_permission").Str == session.Allow && body.Get("evaluation").Exists() {
				allowed[commands[e.ID]] = true
			}
		case session.UserToolConfirmation:
			allowed[commands[body.Get("tool_use_id").Str]] = body.Get("result").Str == session.Allow
		case session.RequestEnd, session.AgentToolResult, session.UserCustomToolResult:
			closed := body.Get("model_request_start_id").Str + projection.AnsweredCall(e)
			if !open[closed] {
				w.fail("%s closes %s, which is not open", e.ID, closed)
			}
			delete(open, closed)
		case session.StatusIdle:
			if reason := body.Get("stop_reason.type").Str; len(open) > 0 && reason != session.RequiresAction && reason != session.BudgetReached {
				w.fail("the turn ends at %s with %v open", e.ID, open)
			}
		}
	}
	for _, command := range w.ran {
		if !allowed[command] {
			w.fail("%s ran without permission", command)
		}
	}
	all := strings.Join(texts, "")
	for _, text := range w.said {
		if n := strings.Count(all, text); n != 1 {
			w.fail("%q is logged %d times", text, n)
		}
	}
}

func (w *world) lastStop() string {
	for _, e := range slices.Backward(w.log) {
		if e.Type == session.StatusIdle {
			return gjson.GetBytes(e.Body, "stop_reason.type").Str
		}
	}
	return ""
}
