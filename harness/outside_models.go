package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/request"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// maxOpenRequests is how many of an outside loop's model calls run at once. It also bounds how
// many requests can overshoot a budget.
const maxOpenRequests = 8

// A modelCall is an outside loop's request for a reply, through all its attempts.
type modelCall struct {
	ID      string // of its effect
	Request *model.Request
	Quiet   bool
	Attempt request.State

	Problem   string // why it cannot be sent at all
	Withdrawn bool   // nobody waits for its answer any more
}

// attemptStart is the private data of the [session.RequestStart] event of a model call.
type attemptStart struct {
	Effect string `json:"effect"`
}

func (m *modelCall) isOpen() bool { return m.Attempt.ID != "" }

func (m *modelCall) start() session.Entry {
	return session.NewEvent(session.RequestStart, nil).WithPrivate(attemptStart{Effect: m.ID})
}

func (m *modelCall) fail(kind model.ErrorKind, message string) session.Entry {
	return answerEntry(outside.Answer{Effect: m.ID, Failure: &outside.Failure{Kind: kind, Message: message}})
}

func (w *wake) findModel(match func(*modelCall) bool) *modelCall {
	if i := slices.IndexFunc(w.Models, match); i >= 0 {
		return w.Models[i]
	}
	return nil
}

func (w *wake) model(effectID string) *modelCall {
	return w.findModel(func(m *modelCall) bool { return m.ID == effectID })
}

func (l *outsideLoop) applyModels(e session.Entry) {
	w := l.Wake
	switch {
	case e.Type == session.ModelAsked:
		l.addModel(e)
	case w == nil:
	case e.Type == session.RequestStart:
		if m := w.model(wire.As[attemptStart](e.Private).Effect); m != nil {
			m.Attempt.Apply(e)
		}
	case e.Type == session.RequestEnd:
		startID := wire.As[session.RequestResult](e.Body).StartID
		if m := w.findModel(func(m *modelCall) bool { return m.Attempt.ID == startID }); m != nil {
			m.endAttempt(e)
		}
	case e.Type == session.EffectAnswered:
		answered := gjson.GetBytes(e.Private, "effect").Str
		w.Models = slices.DeleteFunc(w.Models, func(m *modelCall) bool { return m.ID == answered })
	case e.Type == session.Resumed:
		for _, m := range w.Models {
			m.Attempt.Orphaned = true
		}
	}
}

// addModel expands every request, even one that comes too late to be answered, since the next may build on it.
func (l *outsideLoop) addModel(e session.Entry) {
	asked := wire.As[outside.Effect](e.Private)
	if asked.Model == nil {
		return
	}
	whole, err := l.Recent.Expand(&asked.Model.Request)
	l.Recent = l.Recent.Add(e.ID, &asked.Model.Request, whole)
	if l.Wake == nil || l.Wake.ID != asked.Wake || l.Wake.Ending {
		return
	}
	m := &modelCall{ID: e.ID, Quiet: asked.Model.Quiet}
	if err != nil {
		m.Problem = err.Error()
	} else {
		m.Request = l.withAgent(*whole)
	}
	l.Wake.Models = append(l.Wake.Models, m)
}

// withAgent gives a request the agent's model and settings, so that a loop reaches no other.
// A program does not know the agent's system prompt, so that is added wherever the model has tools.
func (l *outsideLoop) withAgent(r model.Request) *model.Request {
	prefix := cmp.Or(l.thread().Conversation.Prompt.Prefix(), new(prompt.Prefix))
	r.Model = prefix.Model
	r.Effort = prefix.Effort
	r.InferenceGeo = prefix.InferenceGeo
	r.Speed = prefix.Speed
	if l.Program != nil && len(r.Tools) > 0 {
		r.System = strings.TrimSpace(r.System + "\n\n" + prefix.System)
	}
	return &r
}

func (m *modelCall) endAttempt(e session.Entry) {
	m.Attempt.Apply(e)
	if m.Attempt.Last.Failure == model.StaleThinking {
		m.Request = withoutThinking(*m.Request)
		m.Attempt.ThinkingDropped = true
	}
}

func withoutThinking(r model.Request) *model.Request {
	isThinking := func(block json.RawMessage) bool {
		blockType := model.BlockType(gjson.GetBytes(block, "type").Str)
		return blockType == model.Thinking || blockType == model.RedactedThinking
	}
	r.Messages = slices.Clone(r.Messages)
	for i, m := range r.Messages {
		r.Messages[i].Content = slices.DeleteFunc(slices.Clone(m.Content), isThinking)
	}
	r.Messages = slices.DeleteFunc(r.Messages, func(m model.Message) bool { return len(m.Content) == 0 })
	return &r
}

// awaitsBudget reports whether a model call cannot start until the budget is raised.
func (l *outsideLoop) awaitsBudget() bool { return len(l.Wake.Models) > 0 && l.s.Log.Capped() }

// mayStartRequest reports whether one more attempt may begin now. None does while the thread
// waits to go idle for the client, or the session might never get there.
func (l *outsideLoop) mayStartRequest() bool {
	open := 0
	for _, m := range l.Wake.Models {
		if m.isOpen() {
			open++
		}
	}
	return open < maxOpenRequests && !l.s.Log.Capped() && !l.awaitsClient() && !l.isStopping() && !l.Program.isCatchingUp()
}

func (l *outsideLoop) stepModels() (all Step) {
	mayStart := l.mayStartRequest()
	for _, m := range l.Wake.Models {
		switch {
		case m.isOpen() && m.Attempt.Orphaned:
			return emit(m.Attempt.Abandon())
		case m.isOpen():
			generate := l.thread().Conversation.generate()
			generate.Request = m.Request
			generate.Quiet = m.Quiet
			generate.Interrupt = m.Withdrawn || l.isStopping()
			all.Do = append(all.Do, Action{ID: m.Attempt.ID, Generate: generate})
		case m.Withdrawn, l.Program.isOver():
			return emit(m.fail(model.Unavailable, "The request was withdrawn."))
		case m.Problem != "":
			return emit(m.fail(model.Rejected, m.Problem))
		case !mayStart:
		case m.Attempt.Last.RetryMS > 0:
			all.Do = append(all.Do, Action{ID: m.Attempt.RetryID, Wait: &Wait{Until: m.Attempt.RetryAt}})
		default:
			return emit(m.start())
		}
	}
	return all
}

func (l *outsideLoop) recordModel(o Outcome) []session.Entry {
	for _, m := range l.Wake.Models {
		switch {
		case !m.isOpen() && o.ID == m.Attempt.RetryID && l.mayStartRequest():
			return []session.Entry{m.start()}
		case o.ID != m.Attempt.ID:
		case errors.Is(o.Err, context.Canceled) && (m.Withdrawn || l.isStopping()):
			return []session.Entry{m.Attempt.Failed(request.Classify(o.Err).Usage, request.Ending{})}
		case o.Err != nil:
			return m.recordFailure(request.Classify(o.Err))
		case request.StopOf(o.Reply) == model.Malformed:
			problem := cmp.Or(o.Reply.Problem, "The model's reply could not be read.")
			return m.recordFailure(&model.Error{Kind: model.Rejected, Message: problem, Usage: o.Reply.Usage})
		default:
			return m.recordReply(o)
		}
	}
	return nil
}

func (m *modelCall) recordReply(o Outcome) (entries []session.Entry) {
	if !m.Quiet {
		noEvent := func(model.Block) session.Entry { return session.Entry{} } // a call is logged when the loop asks for it
		entries = prompt.ReplyEvents(o.Reply.Content, o.Previews, noEvent)
	}
	reply := &outside.Reply{Model: m.Request.Model, Content: slices.Clone(o.Reply.Content), Stop: request.StopOf(o.Reply), Usage: o.Reply.Usage}
	for i, block := range reply.Content {
		if block.Type == model.ToolUse {
			reply.Content[i].Input, _ = request.CallInput(block.Input)
		}
	}
	entries = append(entries, request.Reply{Reply: o.Reply, StartID: o.ID}.End()...)
	return append(entries, answerEntry(outside.Answer{Effect: m.ID, Reply: reply}))
}

// recordFailure closes an attempt, and decides whether to make another. If not, the loop gets
// the failure, and decides what becomes of the turn.
func (m *modelCall) recordFailure(failure *model.Error) []session.Entry {
	end := request.Ending{Ending: prompt.Ending{Failure: failure.Kind}}
	delay, retries := m.Attempt.RetryDelay(failure)
	end.RetryMS = delay.Milliseconds()
	entries := []session.Entry{m.Attempt.Failed(failure.Usage, end)}
	if failure.Kind != model.Overflow { // which is a loop's usual cue to compact
		entries = append(entries, request.FailureEvent(failure, "", session.Retrying))
	}
	if retries || failure.Kind == model.StaleThinking && !m.Attempt.ThinkingDropped {
		return entries
	}
	return append(entries, m.fail(failure.Kind, failure.Message))
}
