package harness

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/delegation"
	"github.com/wakeful/wakeful/harness/internal/outcomes"
	"github.com/wakeful/wakeful/harness/internal/permission"
	"github.com/wakeful/wakeful/harness/internal/repeats"
	"github.com/wakeful/wakeful/harness/internal/request"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/harness/internal/workflows"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A thread is one agent's conversation, and where its turn stands. This file folds
// entries into a thread and records outcomes. turn.go decides its next step.
type thread struct {
	s *state `snapshot:"-"`

	ID  string         // as in an entry, so empty for the primary thread
	Ref session.Thread // as in the API

	Phase        phase
	Turn         turn
	Inbox        inbox
	Conversation conversation
	Calls        tools.Calls
	Scripts      asyncScripts
	Review       *permission.Review // set in the phase reviewing
	Report       delegation.Report  // a child's
	Task         *workflows.Task    // set if it is a workflow run's
}

// A turn is what a thread remembers from one message until it is done.
type turn struct {
	ReplyOwed      bool          // the model has something to answer
	ClientAnswered bool          // since the thread last went idle for the client
	Stop           *session.Stop // set in the phase ending

	Warned   bool   // the client has heard that the model service cuts requests
	Unusable int    // replies in a row that were cut short, empty or unreadable
	Problem  string // with the last of them
	Pauses   int    // replies in a row that only asked to be continued
	Repeats  repeats.Detector
}

func newThread(id string, role role) *thread {
	return &thread{ID: id, Conversation: newConversation(role)}
}

// apply folds in one of the thread's own entries.
func (t *thread) apply(e session.Entry) {
	if isScriptCall := t.applyScripts(e); isScriptCall {
		return
	}
	call := t.Calls.Apply(e)
	t.Conversation.apply(e, call)
	t.Turn.Repeats.Apply(e, call)
	t.s.URLs.Apply(e, call)
	if t.Task != nil {
		t.Task.Apply(e, call)
	} else if t.ID != "" {
		t.Report.Apply(e, call, delegation.Child{IsAdvisor: t.Conversation.Role == asAdvisor, HasCalls: len(t.Calls) > 0})
	}
	t.applyInput(e)
	t.applyReview(e, call)
	t.applyPhase(e)
}

// applyInput follows the inbox, and whether the model owes a reply.
func (t *thread) applyInput(e session.Entry) {
	switch e.Type {
	case session.Created:
		created := wire.As[wire.Created](e.Private)
		t.Ref = session.Thread{ThreadID: created.ThreadID, AgentName: created.Agent.Name}
	case session.Queued:
		if event, ok := session.Unqueue(e); ok {
			t.receive(event)
		}
	case session.UserMessage, session.AgentReceived, session.OutcomeBegun:
		t.Inbox.remove(e)
		t.Inbox.Parked = 0
		t.Turn.ReplyOwed = true
	case session.SystemMessage, session.UserInterrupt:
		t.Inbox.remove(e)
	case session.Note, session.NewContext:
		t.Turn.ReplyOwed = true
	}
	if workflows.IsReport(e) {
		t.Inbox.remove(e)
		t.Inbox.Parked = 0
	}
	if e.Type == session.UserToolConfirmation || tools.IsResult(e.Type) {
		t.Turn.ClientAnswered = true
	}
}

// receive puts an event in the inbox. An interrupt reaches running calls at once.
func (t *thread) receive(event session.Entry) {
	if isInterrupt(event) && !t.Inbox.interrupted() {
		t.s.Sandboxes.Interrupt(t.ID)
		t.stopScripts(userInterrupted)
		for _, c := range t.outsideCalls() {
			c.MaybeSent = true
		}
	}
	t.Inbox.Entries = append(t.Inbox.Entries, event)
}

// applyReview follows what the judges of the auto policy are told, and what they decide.
func (t *thread) applyReview(e session.Entry, call *tools.Call) {
	switch {
	case e.Type == session.UserMessage:
		t.s.Evidence.AddMessage(e)
	case tools.IsUse(e.Type) && t.Conversation.Role != asGrader: // a grader's words come from what it has read
		t.s.Evidence.AddCall(call.ToolUse)
	case e.Type == session.ReplyHeld:
		t.Review = permission.NewReview(e, t.s.Log.Capped())
	case e.Type == session.CallJudged && t.Review != nil:
		t.Review.ApplyJudgement(e)
	case e.Type == session.RequestEnd:
		t.Review = nil
	}
}

// applyPhase makes every change of phase.
func (t *thread) applyPhase(e session.Entry) {
	switch e.Type {
	case session.ThreadRunning:
		t.proceed()
	case session.RequestStart:
		t.Phase = generating
	case session.ReplyHeld:
		t.Phase = reviewing
	case session.RequestEnd:
		t.proceed()
		t.applyReply(wire.As[request.Ending](e.Private))
	case session.ThreadRescheduled:
		t.Phase = retrying
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult,
		session.UserToolConfirmation, session.EvaluationStart, session.EvaluationEnd:
		if t.Phase == ready || t.Phase == calling || t.Phase == grading {
			t.proceed()
		}
	case session.UserInterrupt:
		if t.inTurn() {
			t.end(stop(session.EndTurn))
		}
	case session.Error:
		if wire.As[session.ErrorEvent](e.Body).Error.RetryStatus.Type == session.Exhausted {
			t.end(stop(session.RetriesExhausted))
		}
	case session.ThreadIdle:
		t.rest(stopReasonOf(e))
	}
}

// proceed enters the phase for the work that a running thread has open.
func (t *thread) proceed() {
	switch {
	case t.ID == "" && t.s.Evaluator.Grader != nil:
		t.Phase = grading
	case len(t.Calls) > 0:
		t.Phase = calling
	default:
		t.Phase = ready
	}
}

// end cuts the turn short.
func (t *thread) end(why *session.Stop) {
	t.stopScripts(turnEnded)
	t.Phase = ending
	t.Turn.Stop = why
}

// rest enters the idle phase for a stop reason.
func (t *thread) rest(reason string) {
	switch reason {
	case session.RequiresAction:
		t.Phase = awaitingClient
		t.Turn.ClientAnswered = false
	case session.BudgetReached:
		t.Phase = overBudget
	default:
		t.stopScripts(turnEnded)
		t.Phase = idle
		t.Turn = turn{}
		t.Review = nil
		t.Conversation.Request = request.State{}
		t.Inbox.Parked = 0
		// A child tries again for each message, since nobody else would wake it.
		if reason == session.RetriesExhausted && t.ID == "" && !t.Inbox.interrupted() {
			t.Inbox.Parked = len(t.Inbox.Entries)
		}
	}
}

// applyReply notes how the model's reply ended. A summary is no reply to the conversation.
func (t *thread) applyReply(reply request.Ending) {
	if reply.Failure != "" || reply.Stop == "" || t.Conversation.Prompt.Summarizing() != nil {
		return
	}
	hasCalls := len(t.Calls) > 0
	paused := reply.Stop == model.Paused
	t.Turn.ReplyOwed = (hasCalls || paused) && !t.Report.Submitted
	t.Turn.Warned = t.Turn.Warned || reply.Warned
	if reply.Unusable {
		t.Turn.Unusable++
		t.Turn.Problem = reply.Message
	} else {
		t.Turn.Unusable = 0
	}
	if paused && !hasCalls {
		t.Turn.Pauses++
	} else {
		t.Turn.Pauses = 0
	}
	if reply.Stop == model.Refused {
		t.end(refusal(reply.Refusal))
	}
}

// inherit notes that an earlier brain may or may not have done what was under way.
func (t *thread) inherit() {
	t.Conversation.Request.Orphaned = true
	t.inheritScripts()
	for _, c := range t.outsideCalls() {
		c.MaybeSent = true
		c.Inherited = true
	}
}

// startOver keeps a fork's conversation, and drops all else that was its parent's.
func (t *thread) startOver() {
	*t = thread{s: t.s, ID: t.ID, Ref: t.Ref, Conversation: t.Conversation, Task: t.Task, Scripts: t.Scripts.forked()}
	t.Conversation.Request = request.State{}
	clear(t.Conversation.MCPServers)
}

// dueCalls returns the calls that are to be running now.
func (t *thread) dueCalls() []*tools.Call {
	pausedGrader := t.Conversation.Role == asGrader && t.s.Team.primary().Phase != grading
	if t.Phase != calling || pausedGrader {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.Calls.Runnable()), func(c *tools.Call) bool { return c.Refusal != "" })
}

// outsideCalls returns the due calls that run on an MCP server or on this server.
func (t *thread) outsideCalls() []*tools.Call {
	return slices.DeleteFunc(t.dueCalls(), func(c *tools.Call) bool { return c.Route == nil })
}

// startSandboxCalls hands the due calls that need a sandbox to [Sandboxes].
func (t *thread) startSandboxCalls() {
	for _, c := range t.dueCalls() {
		if c.OnSandbox() && !t.Inbox.interrupted() {
			t.s.Sandboxes.Start(t.ID, t.sandboxCall(c))
		}
	}
}

// inTurn reports whether the thread has a turn that an interrupt would end.
func (t *thread) inTurn() bool { return t.Phase != idle && t.Phase != overBudget }

// isStopping reports whether the thread's turn is being cut short.
func (t *thread) isStopping() bool { return t.Phase == ending || t.inTurn() && t.Inbox.interrupted() }

// isActive reports whether the thread keeps the session from going idle.
func (t *thread) isActive() bool {
	asksAgain := t.Phase == awaitingClient && t.Turn.ClientAnswered
	holdsUpRun := t.Task != nil && t.Inbox.interrupted() // the interrupt came as its turn was ending
	return !t.Phase.isIdle() || t.isStopping() || t.resumes() || asksAgain || holdsUpRun || t.Conversation.Role == asAdvisor
}

// resumes reports whether an idle thread has work that belongs to the session's present
// turn. A user's message would begin the next turn.
func (t *thread) resumes() bool {
	switch {
	case t.Phase == awaitingClient && len(t.Scripts.Open) > 0:
		return t.scriptsResume()
	case t.Phase == awaitingClient:
		return len(t.Calls) == 0 || len(t.Calls.Runnable()) > 0
	case t.s.Evaluator.awaitsBudget(t):
		return false
	case t.s.Evaluator.isDue(t) && t.goal().Deferred:
		return true // no report will come to wake it
	}
	budgetRaised := t.Phase == overBudget && !t.s.Log.Capped()
	return budgetRaised || t.Inbox.hasMail()
}

// goal returns the outcome that the thread works toward, or nil.
func (t *thread) goal() *outcomes.Outcome {
	if t.ID != "" {
		return nil
	}
	return t.s.Evaluator.Outcomes.Current()
}

// own makes a step the thread's. Only the primary thread's steps show their intent.
func (t *thread) own(step Step) Step {
	step.Emit = inThread(t.ID, step.Emit)
	for i := range step.Do {
		step.Do[i].Thread = cmp.Or(step.Do[i].Thread, t.ID)
	}
	if t.ID != "" {
		step.Intent = ""
	}
	return step
}

func (t *thread) judgeID(index int) string {
	return t.Conversation.Request.ID + " " + strconv.Itoa(index)
}

// record returns the entries for an outcome, if the thread waits for it.
func (t *thread) record(o Outcome) []session.Entry {
	if entries := t.recordScripts(o); len(entries) > 0 {
		return entries
	}
	open := &t.Conversation.Request
	if c := t.Calls.Get(o.ID); c != nil && c.Route != nil {
		return recordInvoke(t, c, o)
	}
	if server, ok := strings.CutPrefix(o.ID, discoverID(t.ID, "")); ok {
		return t.Conversation.recordListing(server, o)
	}
	switch {
	case t.Phase == reviewing:
		for _, index := range t.Review.Unjudged {
			if o.ID == t.judgeID(index) {
				return []session.Entry{permission.Judgement(index, o.Reply, o.Err)}
			}
		}
	case t.Phase == retrying && o.ID == open.RetryID:
		return t.wake().Emit
	case o.ID != open.ID:
	case errors.Is(o.Err, context.Canceled) && t.Inbox.interrupted():
		return []session.Entry{open.Failed(request.Classify(o.Err).Usage, request.Ending{})}
	case o.Err != nil:
		return t.Conversation.recordFailure(request.Classify(o.Err), t.Ref)
	default:
		return t.Conversation.recordReply(request.Reply{Reply: o.Reply, StartID: o.ID, Previews: o.Previews, Warned: t.Turn.Warned})
	}
	return nil
}
