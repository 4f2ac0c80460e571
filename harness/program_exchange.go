package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/acp"
	"github.com/wakeful/wakeful/harness/internal/gateway"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// maxWaiting is how many of a program's requests may be without an answer.
const maxWaiting = 64

// heard is the data of a [session.ProgramHeard] entry.
type heard struct {
	Through   int64       `json:"through"`   // the number of the last item, which may be among those left out
	Delivered int64       `json:"delivered"` // as in [program.Batch]
	Items     []heardItem `json:"items,omitempty"`
}

// A heardItem is a [program.Item] that has been read.
type heardItem struct {
	Seq       int64            `json:"seq"`
	Message   *acp.Message     `json:"message,omitempty"`
	Request   *gateway.Request `json:"request,omitempty"`
	Withdrawn int64            `json:"withdrawn,omitempty"`
	Exit      *program.Exit    `json:"exit,omitempty"`
}

// A waiter is a request of the program's that waits for an effect's answer. One of Request and Permission is set.
type waiter struct {
	Seq        int64 // of its item
	Effect     string
	Request    *gateway.Request
	Permission *acp.Permission

	UseID    string // of the event of an MCP call
	HasTools bool   // the model call is a step of the agent's work, and not an errand such as finding a title
}

// effectKey returns the key of the effect that an item asks for.
func (pr *process) effectKey(seq int64) string { return fmt.Sprint(pr.ID, " ", seq) }

func (p *agentProgram) record(o Outcome) []session.Entry {
	pr := p.Process
	switch {
	case pr == nil:
	case o.ID == pr.deadlineID() && pr.Killed:
		return []session.Entry{session.NewPrivate(session.ProgramLost, programLoss{Cause: "was to be killed, and its sandbox did not confirm that."})}
	case o.ID == pr.deadlineID() && pr.Method != "":
		return []session.Entry{session.NewPrivate(session.ProgramOverdue, struct{}{})}
	case !strings.HasPrefix(o.ID, pr.exchangeID()):
	case o.Err != nil:
		return []session.Entry{session.NewPrivate(session.ProgramLost, programLoss{Cause: "could not be reached: " + o.Err.Error()})}
	case o.Batch.Gone:
		return []session.Entry{session.NewPrivate(session.ProgramLost, programLoss{Cause: "was lost with its sandbox."})}
	case len(o.Batch.Items) > 0:
		return p.recordBatch(o.Batch)
	}
	return nil
}

// recordBatch returns an entry for each model call, and one for the whole batch.
func (p *agentProgram) recordBatch(batch program.Batch) (entries []session.Entry) {
	all := heard{Through: batch.Items[len(batch.Items)-1].Seq, Delivered: batch.Delivered}
	recent := p.loop.Recent
	for _, item := range batch.Items {
		read := heardItem{Seq: item.Seq, Withdrawn: item.Withdrawn, Exit: item.Exit}
		if item.Line != "" {
			message, useful := acp.Parse(item.Line)
			// A program that loads its session repeats all of it.
			isHistory := p.Process.Method == acp.LoadSession && (message.Chunk != nil || message.Call != nil)
			if !useful || isHistory {
				continue
			}
			read.Message = &message
		}
		if item.Request != nil {
			read.Request = new(gateway.Read(item.Request))
		}
		all.Items = append(all.Items, read)

		switch request := read.Request; {
		case request == nil:
		case request.Problem != "":
			message := "A model request of the agent program was refused: " + request.Problem
			entries = append(entries, session.Warning(session.ErrorDetail{Type: "model_request_failed_error", Message: message}))
		case request.Model != nil:
			call := &outside.ModelCall{Request: recent.Compress(request.Model), Shape: *request.Shape, Quiet: true}
			asked := outside.Effect{Wake: p.loop.Wake.ID, Key: p.Process.effectKey(item.Seq), Model: call}.Entry()
			recent = recent.Add(asked.ID, &call.Request, nil)
			entries = append(entries, asked)
		}
	}
	return append(entries, session.NewPrivate(session.ProgramHeard, all))
}

func (p *agentProgram) applyHeard(e session.Entry) {
	pr := p.Process
	if pr == nil {
		return
	}
	all := wire.As[heard](e.Private)
	pr.Heard = all.Through
	pr.Outbox = slices.DeleteFunc(pr.Outbox, func(s program.Send) bool { return s.Seq <= all.Delivered })
	if len(pr.Outbox) > maxOutbox {
		p.lose(e.Time, "did not take what it was sent.")
		return
	}
	for _, item := range all.Items {
		switch {
		case item.Exit != nil:
			p.applyExit(item.Exit, e.Time)
			return
		case item.Withdrawn != 0:
			p.withdraw(func(w *waiter) bool { return w.Seq == item.Withdrawn })
		case item.Request != nil:
			p.applyRequest(item.Seq, item.Request)
		case item.Message == nil:
		case item.Message.Response != nil:
			p.applyResponse(item.Message.Response, e.Time)
		case item.Message.Permission != nil:
			p.applyPermission(item.Seq, item.Message.Permission)
		case item.Message.Unknown != nil:
			pr.send(program.Send{Line: acp.Decline(item.Message.Unknown)})
		case !pr.isPrompted():
		case item.Message.Chunk != nil:
			p.Turn.Events.addChunk(item.Message.Chunk)
		case item.Message.Call != nil:
			p.applyCallUpdate(*item.Message.Call)
		}
		if len(p.Turn.Calls) > maxProgramCalls && !p.Turn.Over {
			pr.kill(e.Time)
			p.end(fmt.Sprintf("The agent program had more than %d calls under way, and was stopped.", maxProgramCalls))
		}
	}
}

func (p *agentProgram) applyRequest(seq int64, request *gateway.Request) {
	w := p.newWaiter(seq)
	w.Request = request
	switch {
	case request.Response != nil:
		p.Process.respond(seq, *request.Response)
		if request.HasTools {
			p.Turn.ModelFailed = request.Problem
		}
	case request.MCP != nil && request.MCP.Call == nil:
		p.Process.respond(seq, request.MCP.List(p.serverTools()))
	case request.MCP != nil:
		if p.admit(w) {
			p.Turn.Events.flush()
			call := &effect{ID: w.Effect, Effect: outside.Effect{Call: request.MCP.Call}}
			p.loop.Wake.add(call)
			w.UseID = call.UseID
		}
	case request.Shape != nil:
		m := p.loop.Wake.model(w.Effect)
		w.HasTools = m != nil && m.Request != nil && len(m.Request.Tools) > 0
		if p.admit(w) && w.HasTools {
			p.Turn.Events.flush()
		}
	}
}

func (p *agentProgram) newWaiter(seq int64) *waiter {
	return &waiter{Seq: seq, Effect: outside.EffectID(p.loop.Wake.ID, p.Process.effectKey(seq))}
}

// admit has a request wait for its effect, or else refuses it.
func (p *agentProgram) admit(w *waiter) bool {
	switch {
	case p.Turn.Over || p.Turn.Stopped:
		p.refuse(w, "The turn is over.")
	case len(p.Process.Waiting) >= maxWaiting:
		p.refuse(w, fmt.Sprintf("The program has %d requests under way, which is the limit.", maxWaiting))
	default:
		p.Process.Waiting = append(p.Process.Waiting, w)
		return true
	}
	return false
}

// refuse answers a request without its effect, and stops that effect unless it is a call that has begun.
func (p *agentProgram) refuse(w *waiter, why string) {
	switch {
	case w.Permission != nil:
		p.Process.send(program.Send{Line: acp.Choose(w.Permission.ID, "")})
	case w.Request.MCP != nil:
		p.Process.respond(w.Seq, w.Request.MCP.Result([]model.Block{modeltext.Aside(why)}, true))
	default:
		p.Process.respond(w.Seq, gateway.Refusal(*w.Request.Shape, why))
	}
	wake := p.loop.Wake
	if m := wake.model(w.Effect); m != nil {
		m.Withdrawn = true
	}
	i := slices.IndexFunc(wake.Effects, func(ef *effect) bool { return ef.ID == w.Effect })
	hasBegun := i == 0 && (wake.Effects[0].Begun || p.loop.thread().Phase == reviewing)
	if i >= 0 && !hasBegun {
		wake.Effects = slices.Delete(wake.Effects, i, i+1)
	}
}

// withdraw refuses the waiting requests that match.
func (p *agentProgram) withdraw(match func(*waiter) bool) {
	for w := p.take(match); w != nil; w = p.take(match) {
		p.refuse(w, "The request was cancelled. If it was a call, it may have run.")
	}
}

// take removes the first waiting request that matches, or returns nil.
func (p *agentProgram) take(match func(*waiter) bool) *waiter {
	if p.Process == nil {
		return nil
	}
	i := slices.IndexFunc(p.Process.Waiting, match)
	if i < 0 {
		return nil
	}
	w := p.Process.Waiting[i]
	p.Process.Waiting = slices.Delete(p.Process.Waiting, i, i+1)
	return w
}

// dropRequests withdraws all that the program waits for.
func (p *agentProgram) dropRequests() { p.withdraw(func(*waiter) bool { return true }) }

// dropCalls withdraws all but model calls, whose open attempts are paid for anyway. None gets another attempt.
func (p *agentProgram) dropCalls() {
	p.withdraw(func(w *waiter) bool { return w.Permission != nil || w.Request.MCP != nil })
}

func (p *agentProgram) applyAnswer(answer outside.Answer) {
	w := p.take(func(w *waiter) bool { return w.Effect == answer.Effect })
	switch {
	case w == nil:
	case w.Permission != nil && answer.ResultID == "":
		p.Process.send(program.Send{Line: acp.Choose(w.Permission.ID, w.Permission.Allow)})
	case w.Permission != nil: // only a call that was denied has a result before it has run
		p.Process.send(program.Send{Line: acp.Choose(w.Permission.ID, w.Permission.Reject)})
	case w.Request.Shape != nil && (answer.Reply != nil || answer.Failure != nil):
		p.Process.respond(w.Seq, gateway.ModelResponse(answer.Response(*w.Request.Shape)))
		if w.HasTools {
			p.Turn.ModelFailed = cmp.Or(answer.Failure, new(outside.Failure)).Message
		}
	}
}

// applyCallResult passes on the result of a call through the gateway, and forgets a call of the program's own.
func (p *agentProgram) applyCallResult(e session.Entry) {
	useID := projection.AnsweredCall(e)
	if w := p.take(func(w *waiter) bool { return w.UseID != "" && w.UseID == useID }); w != nil {
		p.Process.respond(w.Seq, w.Request.MCP.Result(prompt.Content(e), tools.IsError(e)))
	}
	for id, c := range p.Turn.Calls {
		if c.UseID == useID {
			delete(p.Turn.Calls, id)
		}
	}
}
