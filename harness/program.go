package harness

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A program is given up when it has been lost maxLosses times, each within lossMemory of the last.
const (
	maxLosses  = 3
	lossMemory = 10 * time.Minute
)

// maxTranscript bounds what a program that has lost its state is told of the session, in bytes.
const maxTranscript = 40_000

// An agentProgram is the outside loop that runs in the session's sandbox. Each wake is one
// prompt in the Agent Client Protocol:
//
//  1. A call on the sandbox starts the program, unless it still runs. See this file.
//  2. It is greeted, and given the prompt. See program_process.go.
//  3. Exchanges with the guest bring what it says, which is logged. Folding that gives the
//     events to append, the effects to perform and the lines to send. See program_exchange.go
//     and program_calls.go.
//
// The process belongs to the guest, and our side of the conversation is a fold of the log. So
// another brain carries on where this one stopped, and the program notices nothing.
type agentProgram struct {
	loop *outsideLoop `snapshot:"-"`

	Process   *process // nil if none is known to run
	SessionID string   // the program's own name for the session, by which it resumes

	Input      []model.Block // for the next prompt
	Notes      []model.Block // which go ahead of it
	Transcript string        // the session's messages, shortened
	NeedsRecap bool          // the program has lost its state, so the next prompt begins with Transcript

	Turn programTurn
}

// A programTurn is what is remembered for one wake.
type programTurn struct {
	Started bool          // the process is known to have been running in this wake
	Prompt  []model.Block // what this wake has sent, for a process that has to take over
	Over    bool          // the prompt has ended, or will not be sent
	Stopped bool          // the program has been told to stop

	SandboxCall string // the id of the one that is under way
	StartConfig string // if that call starts the program, the digest of how
	NeedsSync   bool   // the program may have changed files since the last such call began

	Losses   int
	LastLoss time.Time

	Events      eventQueue
	Calls       map[string]*programCall // by the program's id; those that have not ended
	ModelFailed string                  // why the last model call with tools got no reply, if it got none
}

// programLoss is the data of a [session.ProgramLost] entry.
type programLoss struct {
	Cause string `json:"cause"`
}

func (p *agentProgram) apply(e session.Entry) {
	if e.Thread == "" {
		p.applyInput(e)
	}
	switch {
	case e.Type == session.Forked:
		p.Process = nil
		p.Turn = programTurn{}
	case e.Type == session.WakeBegun:
		p.Turn = programTurn{Events: eventQueue{Wake: e.ID}}
	case p.loop.Wake == nil && p.Process != nil && p.Process.isPrompted():
		p.Process = nil // the driver gave the turn up, so the next wake replaces the process
	case p.loop.Wake == nil:
		p.Turn = programTurn{}
	default:
		p.applyInWake(e)
	}
}

func (p *agentProgram) applyInput(e session.Entry) {
	switch e.Type {
	case session.UserMessage, session.SystemMessage, session.Note, session.OutcomeBegun:
		p.Input = append(p.Input, prompt.Content(e)...)
	case session.AgentMessage:
		p.transcribe("You", wire.As[session.Message](e.Body).Content)
	}
}

func (p *agentProgram) transcribe(speaker string, content []model.Block) {
	p.Transcript = modeltext.Shorten(p.Transcript+speaker+": "+modeltext.Plain(content)+"\n\n", maxTranscript)
}

func (p *agentProgram) applyInWake(e session.Entry) {
	p.Turn.Events.apply(e)
	switch e.Type {
	case session.ProgramCall:
		p.applyCall(e)
	case session.ProgramResult:
		p.applyResult(e)
	case session.ProgramHeard:
		p.applyHeard(e)
	case session.ProgramOverdue:
		p.Process.kill(e.Time)
	case session.ProgramLost:
		p.lose(e.Time, wire.As[programLoss](e.Private).Cause)
	case session.EffectAnswered:
		p.applyAnswer(wire.As[outside.Answer](e.Private))
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		p.applyCallResult(e)
	case session.UserToolConfirmation:
		p.applyConfirmation(wire.As[session.Confirmation](e.Body))
	case session.ThreadIdle:
		p.Turn.Losses = 0 // its sandbox may well be stopped while it waits
	}
	if p.loop.isStopping() && !p.Turn.Stopped {
		p.stop(e.Time)
	}
	p.sendDue(e.Time)
}

// isCatchingUp reports whether the log has yet to show what the program has done. It is false for nil.
func (p *agentProgram) isCatchingUp() bool {
	return p != nil && (p.Turn.NeedsSync || p.Turn.SandboxCall != "" || len(p.Turn.Events.Due) > 0)
}

// isAtWork reports whether the program has a prompt to finish, or a call that has no result. It is false for nil.
func (p *agentProgram) isAtWork() bool {
	return p != nil && (p.Process.isPrompted() || len(p.Turn.Events.Open) > 0)
}

// isOver reports whether the wake's prompt has ended. It is false for nil.
func (p *agentProgram) isOver() bool { return p != nil && p.Turn.Over }

// step keeps the log up with the program. A call's result is logged only after the files have
// been synced, as with any call, so that a fork at that event has its changes.
func (p *agentProgram) step() Step {
	turn := &p.Turn
	isSettled := p.loop.thread().Phase == ready || p.loop.isStopping()
	switch {
	case turn.SandboxCall != "":
	case turn.NeedsSync:
		return emit(programCallEntry(program.Input{}))
	case p.loop.thread().Phase == reviewing: // a call's event is held back, and its result must not overtake it
	case len(turn.Events.Due) > 0:
		return emit(turn.Events.Due...)
	case !p.Process.isPrompted() && len(turn.Events.Open) > 0:
		return emit(turn.Events.abandonCalls()...)
	case !turn.Started && !turn.Over && isSettled:
		return emit(programCallEntry(p.startInput()))
	}
	if p.Process == nil || !turn.Started {
		return Step{}
	}
	return do(p.Process.actions()...)
}

func programCallEntry(input program.Input) session.Entry {
	e := session.NewPrivate(session.ProgramCall, wire.OperatorCall{Name: program.Tool, Input: wire.JSON(input)})
	e.Thread = session.ProgramThread
	return e
}

// startInput keeps a process only if nothing has changed that it read at its start.
func (p *agentProgram) startInput() program.Input {
	input := program.Input{Script: p.loop.s.recipe.Script, Env: p.variables()}
	if p.Process != nil && p.Process.Config == p.configOf(input) {
		input.Keep = p.Process.ID
	}
	return input
}

// variables returns what a recipe is told of the session.
func (p *agentProgram) variables() map[string]string {
	c := p.loop.thread().Conversation
	env := map[string]string{"WAKEFUL_MODEL": c.Agent.Model.ID}
	if policy, enabled := c.Agent.Tools.Standard("bash"); enabled {
		env["WAKEFUL_BASH_POLICY"] = policy
	}
	if c.Options.Window > 0 {
		env["WAKEFUL_CONTEXT_WINDOW"] = fmt.Sprint(c.Options.Window)
	}
	return env
}

func (p *agentProgram) configOf(input program.Input) string {
	return fmt.Sprintf("%x", sha256.Sum256(wire.JSON([]any{input.Script, input.Env, p.serverTools()})))
}

// serverTools returns the tools that the program reaches through the gateway's MCP server.
func (p *agentProgram) serverTools() (tools []model.Tool) {
	for _, o := range p.loop.offers() {
		tools = append(tools, o.Shown())
	}
	return tools
}

func (p *agentProgram) applyCall(e session.Entry) {
	p.Turn.SandboxCall = e.ID
	p.Turn.NeedsSync = false
	p.Turn.StartConfig = ""
	if input := wire.As[program.Input](wire.As[wire.OperatorCall](e.Private).Input); input.Script != "" {
		p.Turn.StartConfig = p.configOf(input)
	}
}

// applyResult takes in the end of a call on the sandbox. What the sandbox has to tell a model,
// such as that it was rebuilt, waits for the next prompt.
func (p *agentProgram) applyResult(e session.Entry) {
	result := wire.As[wire.OperatorResult](e.Private)
	p.Turn.SandboxCall = ""
	if !result.IsError && len(result.Content) > 0 {
		p.addNotes(result.Content[1:])
	}
	if p.Turn.StartConfig == "" || p.Turn.Over {
		return
	}
	var started program.Output
	if !result.IsError && len(result.Content) > 0 {
		started = wire.As[program.Output]([]byte(result.Content[0].Text))
	}
	if started.Process == "" {
		p.Process = nil
		p.lose(e.Time, "could not be started: "+modeltext.Shorten(modeltext.Plain(result.Content), maxCause))
		return
	}
	if p.Process == nil || p.Process.ID != started.Process {
		p.Process = &process{ID: started.Process, Instance: result.Instance, Config: p.Turn.StartConfig, Place: started}
	}
	p.Turn.Started = true
	p.Process.Deadline = e.Time.Add(handshakeLimit)
}

// maxNotes bounds the notes that wait for the next prompt, since a sandbox may repeat a note at each sync.
const maxNotes = 50

func (p *agentProgram) addNotes(notes []model.Block) {
	for _, note := range notes {
		if note.Type == model.Text && !prompt.Blank(note) && len(p.Notes) < maxNotes {
			p.Notes = append(p.Notes, note)
		}
	}
}

// lose notes that the process is gone. Unless that keeps happening, the next step starts another.
// The cause is a phrase that has the program as its subject.
func (p *agentProgram) lose(now time.Time, cause string) {
	p.dropRequests()
	p.Process = nil
	turn := &p.Turn
	turn.Started = false
	turn.Calls = nil
	turn.Events.flush()
	if now.Sub(turn.LastLoss) > lossMemory {
		turn.Losses = 0
	}
	turn.Losses++
	turn.LastLoss = now
	switch {
	case turn.Over || turn.Stopped:
		turn.Over = true
	case turn.Losses >= maxLosses:
		p.end(fmt.Sprintf("The agent program failed %d times in a row, so the turn stops. The last time, it %s", maxLosses, cause))
	case turn.Prompt != nil:
		turn.Events.add(session.Warning(session.ErrorDetail{Type: "unknown_error", Message: "The agent program is started again from its saved state, because it " + cause}))
	}
}

// end has the wake end, with an error unless that is empty.
func (p *agentProgram) end(failure string) *effect {
	p.Turn.Over = true
	p.Turn.Events.flush()
	w := p.loop.Wake
	ending := &effect{ID: outside.DerivedID(w.ID, "end"), Effect: outside.Effect{End: &outside.End{Error: failure}}}
	w.add(ending)
	return ending
}

// stop cuts the program's work short, at an interrupt or a failure of the turn.
func (p *agentProgram) stop(now time.Time) {
	p.Turn.Stopped = true
	p.loop.s.Sandboxes.Interrupt(session.ProgramThread)
	if !p.Process.isPrompted() {
		p.Turn.Over = true
		return
	}
	p.Process.cancel(p.SessionID, now)
	p.dropRequests()
}
