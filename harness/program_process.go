package harness

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/wakeful/wakeful/harness/internal/acp"
	"github.com/wakeful/wakeful/harness/internal/gateway"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// How long a program may take before it is killed.
const (
	handshakeLimit = 2 * time.Minute  // to answer each request that comes before the prompt
	cancelLimit    = 10 * time.Second // to end a prompt that has been cancelled
)

// killLimit is how long a sandbox may take to report the exit of a killed program. The turn then ends without that.
const killLimit = 30 * time.Second

// maxOutbox bounds the sends that a guest has not taken. An honest guest is at most a few batches behind.
const maxOutbox = 8 * program.MaxBatchItems

// A process is one run of an agent program, and our side of the conversation with it.
type process struct {
	ID       string
	Instance string // of its sandbox
	Config   string // the digest of how it was started
	Place    program.Output

	Heard   int64          // the number of its last item in the log
	Sent    int64          // the number of the last send
	Outbox  []program.Send // the sends that the guest may not have yet
	Waiting []*waiter      // its requests that have no answer yet

	Can     acp.Capabilities
	Ready   bool   // the handshake is over
	Method  string // of our open request, if there is one
	Request int64  // that request's id

	Deadline  time.Time // for the exit if Killed, or else for the answer, unless that is to a prompt that has not been cancelled
	Cancelled bool
	Killed    bool
}

// isPrompted is false for nil.
func (pr *process) isPrompted() bool { return pr != nil && pr.Method == acp.Prompt }

func (pr *process) send(s program.Send) {
	pr.Sent++
	s.Seq = pr.Sent
	pr.Outbox = append(pr.Outbox, s)
}

func (pr *process) respond(to int64, response program.Response) {
	response.To = to
	pr.send(program.Send{Response: &response})
}

func (pr *process) request(method string, params acp.Object, now time.Time) {
	pr.Method = method
	pr.Request = pr.Sent + 1
	pr.Deadline = now.Add(handshakeLimit)
	pr.Cancelled = false
	pr.send(program.Send{Line: acp.Request(pr.Request, method, params)})
}

func (pr *process) cancel(sessionID string, now time.Time) {
	pr.Cancelled = true
	pr.Deadline = now.Add(cancelLimit)
	pr.send(program.Send{Line: acp.Cancel(sessionID)})
}

// kill does nothing for nil.
func (pr *process) kill(now time.Time) {
	if pr != nil && !pr.Killed {
		pr.Killed = true
		pr.Deadline = now.Add(killLimit)
		pr.send(program.Send{Kill: true})
	}
}

// exchangeID begins the id of any exchange that can bring the next items.
func (pr *process) exchangeID() string { return fmt.Sprintf("exchange %s %d ", pr.ID, pr.Heard) }

func (pr *process) deadlineID() string {
	return fmt.Sprint("deadline ", pr.ID, " ", pr.Request, " ", pr.Killed)
}

// actions returns the exchange, whose id changes with each send so that the driver begins it anew.
func (pr *process) actions() []Action {
	exchange := &Exchange{Instance: pr.Instance, Exchange: program.Exchange{Process: pr.ID, After: pr.Heard, Sends: slices.Clone(pr.Outbox)}}
	actions := []Action{{ID: fmt.Sprint(pr.exchangeID(), pr.Sent), Exchange: exchange}}
	hasDeadline := pr.Method != "" && (!pr.isPrompted() || pr.Cancelled)
	if hasDeadline || pr.Killed {
		actions = append(actions, Action{ID: pr.deadlineID(), Wait: &Wait{Until: pr.Deadline}})
	}
	return actions
}

// sendDue greets a new process, and gives a ready one the wake's prompt.
func (p *agentProgram) sendDue(now time.Time) {
	pr := p.Process
	switch {
	case pr == nil || pr.Method != "" || pr.Killed || !p.Turn.Started || p.Turn.Over:
	case pr.Ready:
		pr.request(acp.Prompt, acp.Object{"sessionId": p.SessionID, "prompt": acp.PromptBlocks(p.nextPrompt(), pr.Can)}, now)
	default:
		pr.request(acp.Initialize, acp.InitializeParams(), now)
	}
}

// nextPrompt takes up the input. A process that takes over in mid-turn gets the wake's prompt
// again, since its saved state may be from before that.
func (p *agentProgram) nextPrompt() []model.Block {
	const takeover = "you were restarted while you worked on the message that follows. A call that had no result may have run in full, in part or not at all. " +
		"Check what is done, and carry on from there."
	notes := p.Notes
	p.Notes = nil
	if p.NeedsRecap {
		past := modeltext.Aside("your own record of this session is lost, and its files are kept. These were its messages:\n\n" + p.Transcript)
		notes = append([]model.Block{past}, notes...)
		p.NeedsRecap = false
	}
	if p.Turn.Prompt != nil {
		return slices.Concat(notes, []model.Block{modeltext.Aside(takeover)}, p.Turn.Prompt)
	}
	p.Turn.Prompt = p.Input
	p.Input = nil
	if len(p.Turn.Prompt) == 0 {
		p.Turn.Prompt = []model.Block{modeltext.Aside("continue")}
	}
	p.transcribe("User", p.Turn.Prompt)
	return slices.Concat(notes, p.Turn.Prompt)
}

// applyResponse takes in the answer to our open request, and makes the next one of the handshake.
func (p *agentProgram) applyResponse(r *acp.Response, now time.Time) {
	pr := p.Process
	method := pr.Method
	if method == "" || r.ID != pr.Request {
		return
	}
	pr.Method = ""
	recipe := p.loop.s.recipe
	resuming := method == acp.ResumeSession || method == acp.LoadSession
	switch {
	case method == acp.Prompt:
		p.endPrompt(r)
	case r.Error != "" && resuming:
		p.openNewSession(r.Error, now)
	case r.Error != "":
		p.giveUp(fmt.Sprintf("The agent program refused %s: %s", method, r.Error))
	case method == acp.Initialize && r.Version != acp.Version:
		p.giveUp(fmt.Sprintf("The agent program speaks version %d of the Agent Client Protocol, and Wakeful speaks version %d.", r.Version, acp.Version))
	case method == acp.Initialize && recipe.AuthMethod != "":
		pr.Can = r.Capabilities
		pr.request(acp.Authenticate, acp.Object{"methodId": recipe.AuthMethod}, now)
	case method == acp.Initialize:
		pr.Can = r.Capabilities
		p.openSession(now)
	case method == acp.Authenticate:
		p.openSession(now)
	case method != acp.SetMode && recipe.Mode != "":
		p.SessionID = cmp.Or(r.SessionID, p.SessionID)
		pr.request(acp.SetMode, acp.Object{"sessionId": p.SessionID, "modeId": recipe.Mode}, now)
	default:
		p.SessionID = cmp.Or(r.SessionID, p.SessionID)
		pr.Ready = true
	}
}

// giveUp ends the wake over a process that is of no use.
func (p *agentProgram) giveUp(message string) {
	p.Process.Config = "" // so that the next wake replaces it
	p.end(message)
}

// openSession resumes the program's session, if it has had one.
func (p *agentProgram) openSession(now time.Time) {
	pr := p.Process
	if len(p.serverTools()) > 0 && !pr.Can.HTTPMCP {
		p.warn("The agent program cannot use MCP over HTTP, so it gets none of the agent's MCP, web and custom tools.")
	}
	params := p.sessionParams()
	params["sessionId"] = p.SessionID
	switch {
	case p.SessionID != "" && pr.Can.Resume:
		pr.request(acp.ResumeSession, params, now)
	case p.SessionID != "" && pr.Can.Load:
		pr.request(acp.LoadSession, params, now)
	default:
		p.openNewSession("it offers no way to do that", now)
	}
}

// openNewSession starts the program afresh. If the session has a past, the program and the client are told of the loss.
func (p *agentProgram) openNewSession(whyNotResumed string, now time.Time) {
	if p.Transcript != "" {
		p.warn("The agent program could not resume its saved state, so it starts afresh with the text of the session's messages. The cause: " + whyNotResumed)
		p.NeedsRecap = true
	}
	p.SessionID = ""
	p.Process.request(acp.NewSession, p.sessionParams(), now)
}

func (p *agentProgram) sessionParams() acp.Object {
	place := p.Process.Place
	params := acp.Object{"cwd": place.Workdir, "mcpServers": []acp.Object{}}
	if len(p.serverTools()) > 0 && p.Process.Can.HTTPMCP {
		params["mcpServers"] = []acp.Object{acp.HTTPServer(place.Gateway+gateway.MCPPath, place.Key)}
	}
	if meta := p.loop.s.recipe.SessionMeta; meta != nil {
		params["_meta"] = meta
	}
	return params
}

func (p *agentProgram) warn(message string) {
	p.Turn.Events.add(session.Warning(session.ErrorDetail{Type: "unknown_error", Message: message}))
}

// endPrompt ends the wake. Only a prompt that the program has really finished reads as finished.
func (p *agentProgram) endPrompt(r *acp.Response) {
	p.Turn.NeedsSync = true
	p.dropCalls()
	switch {
	case r.Error != "":
		p.end("The agent program failed: " + r.Error)
	case r.StopReason == "refusal":
		p.end("").Refused = true
	case r.StopReason != "end_turn":
		p.end(fmt.Sprintf("The agent program stopped before it had finished, for the reason %q.", r.StopReason))
	case p.Turn.ModelFailed != "":
		p.end("The agent program stopped after a request to the model had failed: " + p.Turn.ModelFailed)
	default:
		p.end("")
	}
}

// applyExit notes the end of the process. One that ends in its handshake would only do so again.
func (p *agentProgram) applyExit(exit *program.Exit, now time.Time) {
	pr := p.Process
	cause := modeltext.Shorten(exit.Cause, maxCause)
	if pr.Killed {
		cause = "did not answer " + pr.Method + " in time, and was stopped"
	}
	if exit.Output != "" {
		cause += ". Its standard error ends:\n" + modeltext.Shorten(exit.Output, maxCause)
	}
	if !pr.Ready && !p.Turn.Over {
		p.end("The agent program " + cause)
	}
	p.Turn.NeedsSync = pr.isPrompted()
	p.lose(now, cause)
}
