package harness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/async"
	"github.com/wakeful/wakeful/harness/internal/delegation"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// maxUnread is how many messages may wait for one thread.
const maxUnread = 100

// A team is the primary thread and the agents that it has started. It creates their
// threads, and carries messages and interrupts between them.
type team struct {
	s *state `snapshot:"-"`

	Threads []*thread                // the primary first
	Roster  map[string]wire.Metadata // the metadata of each agent that may be started
}

func (tm *team) primary() *thread { return tm.Threads[0] }

// others returns the children, any advisor, and the threads of workflow runs.
func (tm *team) others() []*thread { return tm.Threads[1:] }

func (tm *team) children() []*thread {
	return slices.DeleteFunc(slices.Clone(tm.others()), func(t *thread) bool { return t.Conversation.Role != asChild })
}

func isAdvisor(t *thread) bool { return t.Conversation.Role == asAdvisor }

func (tm *team) anyIn(p phase) bool {
	return slices.ContainsFunc(tm.Threads, func(t *thread) bool { return t.Phase == p })
}

// onlyRetries reports whether every thread that is not idle waits to retry a request.
func (tm *team) onlyRetries() bool {
	isWorking := func(t *thread) bool { return !t.Phase.isIdle() && t.Phase != retrying || t.Scripts.canMove() }
	return tm.anyIn(retrying) && !slices.ContainsFunc(tm.Threads, isWorking)
}

// expectsReport reports whether a message from another thread may still come.
func (tm *team) expectsReport() bool {
	return slices.ContainsFunc(tm.others(), func(t *thread) bool { return t.Task == nil && (t.Phase != idle || t.resumes()) })
}

// holdsBack reports whether a thread must wait while others stop. The primary thread
// does, so that a message behind an interrupt finds them stopped.
func (tm *team) holdsBack(t *thread) bool {
	return t == tm.primary() && slices.ContainsFunc(tm.others(), (*thread).isStopping)
}

// apply folds in what one thread does to another.
func (tm *team) apply(e session.Entry) {
	switch e.Type {
	case session.Created:
		tm.Roster = wire.As[wire.Created](e.Private).RosterMetadata
	case session.ThreadCreated:
		tm.add(e)
	case session.ThreadTerminated:
		if t := tm.s.thread(e.Thread); t != nil && t != tm.primary() {
			tm.s.Idling = tm.s.Idling || t.Phase != idle // the session may have been waiting on this thread
			tm.Threads = slices.DeleteFunc(tm.Threads, func(other *thread) bool { return other == t })
		}
	case session.AgentSent:
		tm.deliver(e)
	case session.AgentToolResult:
		if e.Thread == "" && wire.As[waitResult](e.Private).Waits {
			tm.primary().Turn.ReplyOwed = false // until a message wakes it
		}
	case session.Queued:
		if interrupt, ok := queuedInterrupt(e); ok && e.Thread == "" {
			tm.spreadInterrupt(interrupt.ThreadID == "")
		}
	case session.Forked:
		tm.Threads = slices.DeleteFunc(tm.Threads, isAdvisor)
	}
}

func (tm *team) add(created session.Entry) {
	body := wire.As[session.NewThread](created.Body)
	ref := body.Thread
	spawned := wire.As[wire.Spawned](created.Private)
	if tm.s.thread(ref.ThreadID) != nil || tm.s.Log.Thread(ref.ThreadID) == nil {
		return
	}
	t := newThread(ref.ThreadID, asChild)
	t.Ref = ref
	c := &t.Conversation
	c.Agent = spawned.Agent
	c.Hands = spawned.Hands
	if c.Agent.Type == session.AdvisorAgent {
		c.Role = asAdvisor
	}
	if body.WorkflowRunID != nil {
		tm.s.Runs.assign(t, *body.WorkflowRunID)
	}
	primary := tm.primary()
	if c.Agent.ID == primary.Conversation.Agent.ID || c.Agent.Type == session.InlineAgent {
		c.Options = primary.Conversation.Options
	} else {
		c.Options, _ = wire.MemberMetadata(tm.Roster, &c.Agent).Options() // the API has checked them
	}
	for _, call := range primary.Calls {
		call.Consulting = call.Consulting || delegation.ThreadID(call) == t.ID
	}
	tm.Threads = append(tm.Threads, t)
	tm.s.link()
}

func (tm *team) deliver(e session.Entry) {
	sent := wire.As[session.MessageSent](e.Body)
	from := tm.s.thread(e.Thread)
	to := tm.s.thread(sent.To)
	if from == nil || to == nil {
		return
	}
	received := session.MessageReceived{From: from.Ref.ThreadID, Content: sent.Content}
	if from != tm.primary() {
		received.AgentName = from.Ref.AgentName
	}
	to.receive(session.NewEvent(session.AgentReceived, received))
}

// spreadInterrupt passes an interrupt of the primary thread on to its advisor or, if
// it is for the whole session, to every thread. A workflow run stops its own.
func (tm *team) spreadInterrupt(wholeSession bool) {
	for _, t := range tm.others() {
		if t.inTurn() && t.Task == nil && (wholeSession || isAdvisor(t)) {
			t.receive(session.NewEvent(session.UserInterrupt, session.Interrupt{ThreadID: t.ID}))
		}
	}
}

// answer runs a call by which a thread turns to others.
func (tm *team) answer(caller *thread, c *tools.Call) Step {
	var entries []session.Entry
	var err error
	switch c.Name {
	case wire.AdvisorTool:
		return tm.consult(caller, c)
	case async.RunTool:
		return caller.answerRun(c)
	case async.EndTool:
		return caller.answerEnd(c)
	case async.ListTool:
		return emit(c.Answer(caller.Scripts.list()))
	case wire.WaitTool:
		return emit(tm.wait(c))
	case wire.StartWorkflowTool:
		return tm.s.Runs.start(c)
	case wire.CheckWorkflowTool, wire.StopWorkflowTool, wire.ContinueWorkflowTool:
		entries, err = tm.s.Runs.manage(c)
	case wire.SendToParentTool, wire.SubmitResultTool:
		if caller.Task != nil {
			return emit(caller.Task.Submit(c))
		}
		entries, err = tm.sendToParent(caller, c)
	case wire.CreateAgentTool:
		entries, err = tm.createAgent(caller, c)
	case wire.SendToAgentTool:
		entries, err = tm.sendToAgent(c)
	default:
		return emit(c.Answer(tm.listAgents()))
	}
	if err != nil {
		return emit(c.NotRun(err.Error() + "."))
	}
	return emit(entries...)
}

func (tm *team) createAgent(caller *thread, c *tools.Call) ([]session.Entry, error) {
	var in delegation.CreateInput
	if err := tools.Decode(c.Input, &in); err != nil {
		return nil, err
	}
	if strings.TrimSpace(in.Message) == "" {
		return nil, delegation.ErrNoMessage
	}
	if len(tm.children()) >= wire.MaxThreads {
		return nil, fmt.Errorf("the session has %d agents, which is the limit; give the work to an idle one with %s", wire.MaxThreads, wire.SendToAgentTool)
	}
	coordinator := delegation.Coordinator{Agent: &caller.Conversation.Agent, Offers: caller.Conversation.offers(), Hands: tm.s.Log.Hands}
	spawned, err := coordinator.Define(in)
	if err != nil {
		return nil, err
	}
	ref, created := delegation.Spawn(c, spawned)
	return []session.Entry{
		created,
		delegation.Mail(ref, []model.Block{model.TextBlock(in.Message)}),
		c.Answer(fmt.Sprintf("%q is at work as %s. Its report will come as a message.", ref.AgentName, ref.ThreadID)),
	}, nil
}

func (tm *team) sendToAgent(c *tools.Call) ([]session.Entry, error) {
	var in struct {
		Agent   string `json:"agent"`
		Message string `json:"message"`
	}
	if err := tools.Decode(c.Input, &in); err != nil {
		return nil, err
	}
	named := slices.DeleteFunc(tm.children(), func(child *thread) bool { return child.ID != in.Agent && child.Ref.AgentName != in.Agent })
	switch {
	case strings.TrimSpace(in.Message) == "":
		return nil, delegation.ErrNoMessage
	case len(named) != 1:
		return nil, fmt.Errorf("agent must be the id of one of your agents, or a name that only one has, unlike %s; %s has them", wire.Quote(in.Agent), wire.ListAgentsTool)
	case len(named[0].Inbox.Entries) >= maxUnread:
		return nil, fmt.Errorf("that agent has %d messages that it has yet to read; wait for its report", maxUnread)
	}
	return []session.Entry{
		delegation.Mail(named[0].Ref, []model.Block{model.TextBlock(in.Message)}),
		c.Answer("Sent. Its report will come as a message."),
	}, nil
}

// sendToParent answers a call of send_to_parent or submit_result.
func (tm *team) sendToParent(child *thread, c *tools.Call) ([]session.Entry, error) {
	message, keepWorking := delegation.ParentMessage(c.Input)
	switch {
	case !keepWorking && child.Report.Submitted:
		return []session.Entry{c.Answer("Sent as your report. Your turn is over.")}, nil
	case message == "":
		return nil, errors.New("it has nothing to send; put all that your parent needs in its input")
	case len(tm.primary().Inbox.Entries) >= maxUnread:
		return nil, fmt.Errorf("your parent has %d messages that it has yet to read; keep this for your report", maxUnread)
	}
	return []session.Entry{
		tm.mailPrimary([]model.Block{model.TextBlock(message)}),
		c.Answer("Sent. Carry on, and report when you are done."),
	}, nil
}

// report sends a child's report to the primary thread.
func (tm *team) report(child *thread) session.Entry {
	return tm.mailPrimary(child.Report.Message(child.Phase == ending))
}

func (tm *team) mailPrimary(content []model.Block) session.Entry {
	return delegation.Mail(session.Thread{ThreadID: tm.primary().Ref.ThreadID}, content)
}

// waitResult is the private data of the result of wait_for_agents.
type waitResult struct {
	Waits bool `json:"waits"`
}

// wait has the primary thread go idle until a message wakes it. If the call were held
// open instead, the session could not stop for a child's call that needs the client.
// The input is not read, since a wait for certain agents ends at any report too.
func (tm *team) wait(c *tools.Call) session.Entry {
	if !tm.expectsReport() && !tm.s.Runs.anyRunning() {
		return c.Answer("No agent is at work, so there is nothing more to wait for.")
	}
	result := c.Answer("The next report follows as a message. Wait again if you need the others too. As the wait began:\n" + tm.listAgents())
	result.Private = wire.JSON(waitResult{Waits: true})
	return result
}

func (tm *team) listAgents() string {
	var lines []string
	for _, t := range tm.children() {
		status := "idle"
		switch {
		case t.Phase == awaitingClient:
			status = "waiting for the result or the confirmation of a call"
		case t.Phase == overBudget:
			status = "waiting for a higher budget"
		case t.Phase != idle || t.resumes():
			status = "at work"
		}
		lines = append(lines, fmt.Sprintf("%s %q: %s", t.ID, t.Ref.AgentName, status))
	}
	return cmp.Or(strings.Join(lines, "\n"), "You have no agents yet.")
}

// consult runs the advisor in a thread of its own, and waits for that thread to end.
// The advice comes as a message, after the call's result.
func (tm *team) consult(caller *thread, c *tools.Call) Step {
	id := delegation.ThreadID(c)
	isAdvice := func(e session.Entry) bool {
		return e.Type == session.AgentReceived && wire.As[session.MessageReceived](e.Body).From == id
	}
	switch {
	case !c.Consulting:
		conversation := &caller.Conversation
		ref, created := delegation.Spawn(c, delegation.Advisor(&conversation.Agent))
		briefing := delegation.Briefing(conversation.prefix(), conversation.Prompt)
		start := inThread(id, []session.Entry{session.NewEvent(session.ThreadRunning, ref), briefing})
		return emit(append([]session.Entry{created}, start...)...)
	case tm.s.thread(id) != nil:
		return Step{}
	case slices.ContainsFunc(caller.Inbox.Entries, isAdvice):
		return emit(c.Result([]model.Block{modeltext.Aside("the advice follows.")}, false))
	}
	return emit(c.Fail("the advisor gave no answer. Carry on without it."))
}
