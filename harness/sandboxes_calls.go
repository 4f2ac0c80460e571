package harness

import (
	"cmp"
	"errors"
	"slices"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A lane holds one thread's calls on the sandboxes, and what its model has yet to hear of them.
type lane struct {
	Thread string
	Calls  []*sandboxCall // those without a result

	// Held says that the driver has given up the turn, so the calls wait for the next one.
	Held bool

	HadBackground bool // it has had a call that is [SandboxCall.Background]

	Failures    int // of sandboxes, in a row
	LastFailure string

	Spills     []spill         // those not yet written
	News       map[string]news // by sandbox
	CloneNotes []model.Block
	SpillNotes []model.Block
}

// A sandboxCall is a call on its way through a sandbox: a model's, an operator's or a setup call.
//
// It begins with no Target, and waits for setup calls, a due checkpoint and a running
// instance. Once the log names that instance, the call has its Target and is sent. The log
// does not say when. So from then on, an interrupt or a takeover must assume that it was.
type sandboxCall struct {
	SandboxCall
	Setup    *setupCall
	List     []MCPServer // set for a listing
	Operator bool
	Program  bool   // it starts an agent program, or syncs that program's files
	Refusal  string // why an operator's call must not run
	Slot     int    // as in [Execute]

	// Target is the one instance that the call may be sent to. It stays when other calls
	// find that instance gone, since only this call's outcome can say whether it ran there.
	Target string

	Stopping  bool // it has been interrupted
	MaybeSent bool // it had a target at an interrupt or a takeover
	Inherited bool // at a takeover, so only the sandbox can say whether it ran
}

func (l *ledger) findLane(thread string) *lane {
	if i := slices.IndexFunc(l.Lanes, func(ln *lane) bool { return ln.Thread == thread }); i >= 0 {
		return l.Lanes[i]
	}
	return nil
}

// lane returns a thread's lane, which it adds if there is none.
func (l *ledger) lane(thread string) *lane {
	ln := l.findLane(thread)
	if ln == nil {
		ln = &lane{Thread: thread, News: map[string]news{}}
		l.Lanes = append(l.Lanes, ln)
	}
	return ln
}

func (l *ledger) dropLane(thread string) {
	if thread != "" {
		l.Lanes = slices.DeleteFunc(l.Lanes, func(ln *lane) bool { return ln.Thread == thread })
	}
}

func (l *ledger) applyLanes(e session.Entry) {
	switch e.Type {
	case session.ThreadCreated:
		l.lane(wire.As[session.Thread](e.Body).ThreadID)
	case session.ThreadTerminated:
		l.dropLane(e.Thread)
	case session.EvaluationStart:
		l.lane(session.GraderThread)
	case session.EvaluationEnd:
		l.dropLane(session.GraderThread)
	case session.Forked:
		l.dropLane(session.GraderThread)
		for _, ln := range l.Lanes {
			*ln = lane{Thread: ln.Thread, News: map[string]news{"": {Forked: true}}}
		}
	case session.Resumed:
		for _, ln := range l.Lanes {
			ln.inherit()
		}
	case session.ThreadRunning:
		for _, ln := range l.Lanes {
			movesWithPrimary := ln.Thread == session.GraderThread || ln.Thread == session.ProgramThread
			if ln.Thread == e.Thread || movesWithPrimary && e.Thread == "" {
				ln.Held = false
			}
		}
	case session.ProgramCall:
		asked := wire.As[wire.OperatorCall](e.Private)
		ln := l.lane(session.ProgramThread)
		ln.Held = false
		ln.Calls = append(ln.Calls, &sandboxCall{SandboxCall: SandboxCall{ID: e.ID, Name: asked.Name, Input: asked.Input}, Program: true})
	case session.StatusIdle:
		for _, ln := range l.Lanes {
			ln.Held = ln.Thread != Operator
			ln.endTurn(e)
		}
	default:
		if ln := l.findLane(e.Thread); ln != nil {
			ln.apply(e)
		}
	}
}

func (ln *lane) apply(e session.Entry) {
	switch e.Type {
	case session.AgentToolResult:
		ln.close(projection.AnsweredCall(e))
	case session.ProgramResult:
		ln.close(wire.As[wire.OperatorResult](e.Private).ID)
	case session.AgentMCPToolResult:
		ln.close(projection.AnsweredCall(e))
		ln.noteSpill(e)
	case session.Queued:
		if _, ok := queuedInterrupt(e); ok {
			ln.interrupt()
		}
	case session.ThreadIdle:
		ln.endTurn(e)
	}
}

func (ln *lane) endTurn(idle session.Entry) {
	if ln.Failures > 0 && !pausesTurn(stopReasonOf(idle)) {
		ln.Failures = 0
		ln.LastFailure = ""
	}
}

func (ln *lane) call(id string) *sandboxCall {
	if i := slices.IndexFunc(ln.Calls, func(c *sandboxCall) bool { return c.ID == id }); i >= 0 {
		return ln.Calls[i]
	}
	return nil
}

func (ln *lane) close(id string) {
	ln.Calls = slices.DeleteFunc(ln.Calls, func(c *sandboxCall) bool { return c.ID == id })
	ln.passTurn(id)
}

func (ln *lane) interrupt() {
	for _, c := range ln.Calls {
		c.interrupt()
	}
}

func (c *sandboxCall) interrupt() {
	if !c.Stopping && c.Target != "" {
		c.MaybeSent = true
	}
	c.Stopping = true
}

// inherit notes that an earlier brain may have sent any call that has a target.
func (ln *lane) inherit() {
	for _, c := range ln.Calls {
		if c.Target != "" {
			c.MaybeSent = true
			c.Inherited = true
		}
	}
}

// assignInstances gives each call its target, once nothing else has to happen in its sandbox first.
func (l *ledger) assignInstances() {
	for _, ln := range l.Lanes {
		for _, c := range ln.Calls {
			b := l.box(c.Sandbox)
			if b == nil || ln.Held || c.Target != "" || c.Refusal != "" {
				continue
			}
			if !c.awaitsSave(b) && !c.awaitsSetup(ln) && l.dueSetup(ln, c, b) == nil {
				c.Target = b.Instance.ID
			}
		}
	}
}

// awaitsSave reports whether a checkpoint must be taken first. A survey or a listing changes
// nothing, so it need not wait.
func (c *sandboxCall) awaitsSave(b *box) bool {
	isSurvey := c.Setup != nil && c.Setup.Survey
	return b.Saves.due() && !isSurvey && !c.isListing()
}

// awaitsSetup reports whether a setup call is under way ahead of this one.
func (c *sandboxCall) awaitsSetup(ln *lane) bool {
	return c.Setup == nil && slices.ContainsFunc(ln.Calls, func(other *sandboxCall) bool { return other.Setup != nil })
}

const provisionPrefix = "provision "

// stepCall moves a call on: past setup calls and a due checkpoint, to a running instance.
func (l *ledger) stepCall(ln *lane, c *sandboxCall) Step {
	b := l.box(c.Sandbox)
	switch {
	case c.awaitsSetup(ln) && c.Target == "", ln.Held && !c.Stopping:
		return Step{}
	case c.isEarly() && (b == nil || c.Stopping && !c.MaybeSent):
		return Step{} // it fails in its turn
	case c.Refusal != "":
		return emit(c.notRun(c.Refusal))
	case c.isListing() && c.Target == "" && ln.Failures >= maxSandboxFailures:
		return emit(c.notRun(ln.LastFailure)) // or it would wait for ever for setup calls that keep failing
	case c.Stopping && !c.MaybeSent:
		return emit(c.notRun(userInterrupted))
	case b == nil && c.Target != "":
		return emit(c.fail("its hand was detached. " + modeltext.OutcomeUnknown))
	case b == nil:
		return emit(c.notRun("its hand was detached."))
	case c.Target != "":
		return do(Action{ID: c.ID, Thread: ln.Thread, Early: c.isEarly(), Execute: l.execute(ln, c)})
	}
	if setup := l.dueSetup(ln, c, b); setup != nil {
		return l.startSetup(setup)
	}
	if c.awaitsSave(b) || ln.isProvisionedAhead(c) {
		return Step{}
	}
	return do(Action{ID: provisionPrefix + c.ID, Thread: ln.Thread, Early: c.isEarly(), Provision: &Provision{Sandbox: c.Sandbox}})
}

func (l *ledger) execute(ln *lane, c *sandboxCall) *Execute {
	execute := &Execute{
		Sandbox:   c.Sandbox,
		Name:      c.Name,
		Input:     c.Input,
		Server:    c.Server,
		List:      c.List,
		Instance:  c.Target,
		Inherited: c.Inherited,
		Interrupt: c.Stopping,
		Setup:     c.Setup != nil,
		Reply:     cmp.Or(c.Reply, c.ID),
		Slot:      ln.slotOf(c),
	}
	if c.Setup != nil {
		execute.Name, execute.Input = l.setupInput(ln, c.Setup)
	}
	return execute
}

func (l *ledger) recordProvision(c *sandboxCall, o Outcome) []session.Entry {
	b := l.box(c.Sandbox)
	switch {
	case b == nil || c.Target != "":
		return nil // another call has found an instance meanwhile
	case o.Err != nil:
		return c.unreachable(o.Err)
	case o.Instance.ID == b.Instance.ID:
		return nil // it is in the log already
	}
	return []session.Entry{c.found(o.Instance)}
}

func (s *Sandboxes) recordExecute(ln *lane, c *sandboxCall, o Outcome) []session.Entry {
	l := &s.ledger
	b := l.box(c.Sandbox)
	switch {
	case o.Result != nil && c.Setup != nil:
		return l.recordSetup(c, o)
	case o.Result != nil:
		o, warnings := c.withFault(o)
		return append(warnings, l.recordResult(ln, c, o))
	case b == nil:
		return nil
	case o.Err != nil && o.Instance.ID != "":
		return c.lost(o.Err.Error(), false)
	case errors.Is(o.Err, ErrInterrupted) && !c.Inherited:
		return []session.Entry{c.notRun(userInterrupted)}
	case o.Err != nil:
		return c.unreachable(o.Err)
	case o.Instance.ID == c.Target, c.Target == "" && o.Instance.ID == b.Instance.ID:
		return nil // it is in the log already, from a commit that seemed to fail
	case c.Inherited && !s.isRepeatable(c, b):
		return c.lost("it was no longer running", true)
	}
	return []session.Entry{c.found(o.Instance)}
}

// isRepeatable reports whether a call that may have run can be sent again. An MCP server's own
// word for that is not trusted.
func (s *Sandboxes) isRepeatable(c *sandboxCall, b *box) bool {
	return c.isHidden() || c.Program || c.Server.Name == "" && tools.ReadOnly(s.catalog.Of(b.Hand), c.Name)
}

// recordResult adds to a call's result what the model has yet to hear of its sandbox.
func (l *ledger) recordResult(ln *lane, c *sandboxCall, o Outcome) session.Entry {
	b := l.box(c.Sandbox)
	content := o.Result.Content
	if b != nil && b.Instance.ID == o.Instance.ID { // or else the news is of a later instance
		content = slices.Concat(content, ln.News[c.Sandbox].notes(b), ln.CloneNotes, ln.SpillNotes)
	}
	from := origin{Sandbox: c.Sandbox, Instance: o.Instance.ID, Workdir: b.effectOf(o)}
	return c.result(from, content, o.Result.IsError)
}

// found logs an instance that is not the call's target. The call was not sent.
func (c *sandboxCall) found(instance Instance) session.Entry {
	return session.NewPrivate(session.SandboxStarted, sandboxStart{Instance: instance, Sandbox: c.Sandbox, Call: c.ID})
}

func (c *sandboxCall) unreachable(err error) []session.Entry {
	failed := session.NewPrivate(session.SandboxFailed, sandboxFailure{Sandbox: c.Sandbox, Cause: err.Error(), Sent: c.Inherited})
	if c.Inherited {
		return []session.Entry{failed, c.fail("the sandbox cannot be reached (" + err.Error() + "). " + modeltext.OutcomeUnknown)}
	}
	return []session.Entry{failed, c.notRun("the sandbox could not be started: " + err.Error())}
}

func (c *sandboxCall) lost(cause string, replaced bool) []session.Entry {
	failure := sandboxFailure{Sandbox: c.Sandbox, Cause: cause, Lost: c.Target, Sent: true, Unseen: c.isHidden(), Replaced: replaced}
	return []session.Entry{
		session.NewPrivate(session.SandboxFailed, failure),
		c.fail("the sandbox was lost (" + cause + "). " + modeltext.OutcomeUnknown + " " + shellIsLost + " The next call starts a new sandbox with the workspace."),
	}
}

func (c *sandboxCall) notRun(why string) session.Entry { return c.fail(tools.NotRunPrefix + why) }

func (c *sandboxCall) fail(text string) session.Entry {
	return c.result(origin{}, []model.Block{modeltext.Aside(text)}, true)
}

// result returns the entry that closes the call. The origin is set if a sandbox gave the content.
func (c *sandboxCall) result(from origin, content []model.Block, isError bool) session.Entry {
	content = tools.Presentable(content)
	switch {
	case c.isHidden():
		return session.NewPrivate(session.SetupFinished, setupEnd{ID: c.ID})
	case c.Operator, c.Program:
		entryType := session.OperatorResult
		if c.Program {
			entryType = session.ProgramResult
		}
		return session.NewPrivate(entryType, wire.OperatorResult{
			ID:       c.ID,
			Content:  content,
			IsError:  isError,
			Instance: from.Instance,
			Sandbox:  from.Sandbox,
			Workdir:  from.Workdir,
		})
	}
	e := session.NewEvent(session.AgentToolResult, session.ToolResult{ToolUseID: c.ID, Content: content, IsError: isError})
	if c.Server.Name != "" {
		e = session.NewEvent(session.AgentMCPToolResult, session.ToolResult{MCPToolUseID: c.ID, Content: content, IsError: isError})
	}
	e.Surfaced = c.Surfaced
	if from.Instance != "" {
		e.Private = wire.JSON(from)
	}
	if c.Spill {
		return Spill(e)
	}
	return e
}
