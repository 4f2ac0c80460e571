// Package input decides what becomes of the events that clients send to a session.
//
// A message or an interrupt is queued until the harness takes it up. A confirmation or
// a result is logged at once, if its call is still open. A repeat is answered as if it
// had been logged, and changes nothing.
package input

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/threads"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A Sender logs clients' events.
type Sender struct {
	Models model.Provider
}

// maxQueued is how many messages may wait for one session's agent.
const maxQueued = 1000

// Send logs the inputs in a field of a request, and returns their events. Their content
// must have been through a [Fetcher].
func (s *Sender) Send(tx *store.Tx, head *store.Head, field string, inputs []wire.Input) (sent []session.Entry, err error) {
	err = tx.Batch(head, func() (err error) {
		logged := false // the previous input was logged
		for i, input := range inputs {
			var event session.Entry
			before := head.Seq
			if input.Type == session.SystemMessage {
				event, err = s.sendSystem(tx, head, input.Content, logged)
			} else {
				event, err = send(tx, head, input)
				logged = head.Seq > before
			}
			if err != nil {
				return wire.Within(fmt.Sprintf("%s[%d]", field, i), err)
			}
			sent = append(sent, event)
		}
		return nil
	})
	return sent, err
}

// send logs one input and returns its event.
func send(tx *store.Tx, head *store.Head, in wire.Input) (session.Entry, error) {
	switch in.Type {
	case session.UserMessage:
		return sendMessage(tx, head, in.Content)
	case session.UserDefineOutcome:
		return defineOutcome(tx, head, in.Goal)
	case session.UserInterrupt:
		return sendInterrupt(tx, head, in.ThreadID)
	case session.UserToolConfirmation:
		return sendConfirmation(tx, head, in)
	default:
		return sendResult(tx, head, in)
	}
}

// checkTakesWork refuses input that the agent could not turn to. Input that it can read beside open
// calls need not wait for their answers.
func checkTakesWork(head *store.Head, besideCalls bool) error {
	if err := checkUnderCap(head); err != nil {
		return err
	}
	state := &head.State
	if !besideCalls && state.Status == session.Idle && len(state.Asks) > 0 && state.Interrupt() < 0 {
		return wire.Invalid("", "the session is waiting on responses to events [%s]; answer them, or send user.interrupt first",
			strings.Join(state.AskIDs(), ", "))
	}
	if len(state.Queue) >= maxQueued {
		return errQueueFull
	}
	return nil
}

func defineOutcome(tx *store.Tx, head *store.Head, goal wire.Goal) (session.Entry, error) {
	if id := head.State.Pursued(); id != "" {
		return session.Entry{}, wire.Invalid("", "the outcome %s has not ended, and a session has one at a time; wait for it, or send user.interrupt first", id)
	}
	if err := checkTakesWork(head, false); err != nil {
		return session.Entry{}, err
	}
	return first(tx.AppendInput(head, goal.Define(ids.New("outc"))))
}

func sendMessage(tx *store.Tx, head *store.Head, content []wire.InputBlock) (session.Entry, error) {
	if err := checkTakesWork(head, head.State.AsyncTools); err != nil {
		return session.Entry{}, err
	}
	event := session.NewEvent(session.UserMessage, session.Message{Content: wire.Blocks(content)})
	event.Private = wire.ScaledCopies(content)
	return enqueue(tx, head, event)
}

// sendSystem queues a system message behind the event that it goes with. If that
// was a repeated result, so that nothing was logged, it is a repeat too.
func (s *Sender) sendSystem(tx *store.Tx, head *store.Head, content []wire.InputBlock, accompanied bool) (session.Entry, error) {
	event := session.NewEvent(session.SystemMessage, session.Message{Content: wire.Blocks(content)})
	target, err := tx.Session(head.ID)
	if err != nil {
		return event, err
	}
	if info, known := s.Models.Describe(target.Agent.Model.ID); known && !info.SystemMessages {
		return event, refusal.WithCode("model_does_not_support_mid_conversation_system",
			"the model %s does not take a system.message; say it in a user.message, or use a newer model", wire.Quote(target.Agent.Model.ID))
	}
	if !accompanied {
		return unlogged(event), nil
	}
	if err := checkUnderCap(head); err != nil {
		return event, err
	}
	return enqueue(tx, head, event)
}

var errQueueFull = refusal.TooMany("the session has reached the limit of %d queued events; wait for the agent to read them, or send user.interrupt", maxQueued)

func sendInterrupt(tx *store.Tx, head *store.Head, threadID string) (session.Entry, error) {
	event := session.NewEvent(session.UserInterrupt, session.Interrupt{ThreadID: threadID})
	switch t, err := threads.Find(tx.View, head, threadID); {
	case errors.Is(err, store.ErrNotFound):
		return event, wire.Invalid("session_thread_id", "the session has no thread %s", wire.Quote(threadID))
	case err != nil:
		return event, err
	case t.Run != "":
		return event, wire.Invalid("session_thread_id", "the thread %s belongs to the workflow run %s, and cannot be interrupted by itself; "+
			"leave this out to interrupt the whole session", threadID, t.Run)
	case t.Status == session.Terminated:
		return event, wire.Invalid("session_thread_id", "the thread %s is terminated", threadID)
	case t.ID != store.ThreadID(head.ID):
		event = routed(event, t.ID)
	}
	switch state := &head.State; {
	case !head.Busy() && len(state.Asks) == 0 && len(state.Queue) == 0 && state.Operations == 0 && len(state.Outcomes) == 0 && len(state.Runs) == 0:
		// With nothing to stop, the session stays idle and can be deleted at once.
		if _, noRoom := errors.AsType[*store.NoRoomError](tx.Admit(store.Need{})); noRoom {
			return unlogged(event), nil
		}
		return first(tx.Append(head, event))
	case len(state.Queue) >= maxQueued && state.Interrupt() >= 0:
		return session.Entry{}, errQueueFull
	}
	return enqueue(tx, head, event)
}

// routed gives a client's event to a thread. The session shows it too.
func routed(event session.Entry, thread string) session.Entry {
	event.Thread = thread
	event.Surfaced = thread != ""
	return event
}

func enqueue(tx *store.Tx, head *store.Head, event session.Entry) (session.Entry, error) {
	event.ID = ids.New("sevt")
	_, err := tx.AppendInput(head, session.Queue(event))
	return event, err
}

func sendConfirmation(tx *store.Tx, head *store.Head, in wire.Input) (session.Entry, error) {
	answer := session.Confirmation{ToolUseID: in.ToolUseID, Result: in.Result, DenyMessage: in.DenyMessage}
	if ask := head.State.Ask(in.ToolUseID); ask != nil && ask.Confirmation {
		answer.ThreadID = ask.Thread
		return first(tx.AppendInput(head, routed(session.NewEvent(in.Type, answer), ask.Thread)))
	}
	event := session.NewEvent(in.Type, answer)
	call, err := tx.Entry(head.ID, in.ToolUseID)
	if errors.Is(err, store.ErrNotFound) || err == nil && wire.As[session.ToolUse](call.Body).Permission != session.Ask {
		return event, wire.Invalid("tool_use_id", "%s is not a call of this session that asks for confirmation", wire.Quote(in.ToolUseID))
	}
	if err != nil {
		return event, err
	}
	// Whoever denies a call must not be left to think that it will not run.
	later, err := tx.Entries(head.ID, session.Query{After: call.Seq, Types: []string{in.Type}, Limit: 256})
	for _, e := range later {
		if first := wire.As[session.Confirmation](e.Body); first.ToolUseID == call.ID && first.Result != in.Result {
			return event, wire.Invalid("result", "the call was already answered with %q, which stands", first.Result)
		}
	}
	return unlogged(event), err
}

// sendResult logs the client's answer to a custom tool's call, or a worker's.
func sendResult(tx *store.Tx, head *store.Head, in wire.Input) (session.Entry, error) {
	worker := in.Type == session.UserToolResult
	id := in.CustomToolUseID
	field := "custom_tool_use_id"
	callType := session.AgentCustomToolUse
	if worker {
		id = in.ToolUseID
		field = "tool_use_id"
		callType = session.AgentToolUse
	}
	event := func(thread string) session.Entry {
		e := session.NewEvent(in.Type, session.ToolResult{
			ToolUseID: in.ToolUseID, CustomToolUseID: in.CustomToolUseID, Content: wire.Blocks(in.Content), IsError: in.IsError, ThreadID: thread,
		})
		e.Private = wire.ScaledCopies(in.Content)
		return routed(e, thread)
	}
	if ask := head.State.Ask(id); ask != nil && ask.Result && ask.Worker == worker {
		if ask.Confirmation {
			return session.Entry{}, wire.Invalid(field, "the call %s needs a user.tool_confirmation first", id)
		}
		return first(tx.AppendInput(head, event(ask.Thread)))
	}
	switch call, err := tx.Entry(head.ID, id); {
	case errors.Is(err, store.ErrNotFound) || err == nil && call.Type != callType:
		return call, wire.Invalid(field, "%s is not an %s event of this session", wire.Quote(id), callType)
	case err == nil && worker && !projection.ForWorker(call):
		return call, wire.Invalid(field, "the server answers the call %s itself; a user.tool_result is only for a self_hosted environment's calls", id)
	case err == nil && !worker:
		return unlogged(event("")), checkNotTooLate(tx.View, head, call)
	default:
		return unlogged(event("")), err
	}
}

// checkNotTooLate refuses the first result for a custom tool's call if a workflow run has ended
// the call's thread, since no agent will read it. A repeat of a result that was in time passes.
func checkNotTooLate(v store.View, head *store.Head, call session.Entry) error {
	if call.Thread == "" || head.State.Thread(call.Thread) != nil {
		return nil
	}
	t, err := threads.Find(v, head, call.Thread)
	if errors.Is(err, store.ErrNotFound) {
		return nil // a thread that no event creates
	}
	if err != nil || t.Run == "" {
		return err
	}
	later, err := v.Entries(head.ID, session.Query{Thread: call.Thread, After: call.Seq, Types: []string{session.UserCustomToolResult}, Limit: 256, MaxBytes: store.MaxPageBytes})
	if err != nil || slices.ContainsFunc(later, func(e session.Entry) bool { return projection.AnsweredCall(e) == call.ID }) {
		return err
	}
	return wire.Invalid("custom_tool_use_id", "the workflow run %s has archived the thread of the call %s, so no agent can get this result; drop it", t.Run, call.ID)
}

// unlogged echoes an answer to a call that is closed already. It is not
// logged, so it shows as never processed.
func unlogged(event session.Entry) session.Entry {
	event.ID = ids.New("sevt")
	return event
}

func first(entries []session.Entry, err error) (session.Entry, error) {
	if err != nil {
		return session.Entry{}, err
	}
	return entries[0], nil
}

// checkUnderCap refuses input that would ask for more work than is paid for.
func checkUnderCap(head *store.Head) error {
	if head.State.Capped() {
		return wire.Invalid("", "the session has reached its budget, and takes only results, confirmations and interrupts; raise or remove the budget first")
	}
	return nil
}
