package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/async"
	"github.com/wakeful/wakeful/harness/internal/request"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// usesScripts reports whether the model calls its tools by way of scripts.
func (c *conversation) usesScripts() bool {
	return c.s.Log.AsyncTools && c.s.Outside == nil && c.Role != asGrader && c.Role != asAdvisor && !c.Context.NoTools
}

// shown returns the tools that the model is offered, given all that the thread has.
func (c *conversation) shown(offers []tools.Offer) []tools.Offer {
	if c.usesScripts() {
		offers, _ = async.Split(offers)
	}
	return offers
}

// callEvent returns what makes the events of a reply's calls. With async tools, a call of a
// tool that only scripts have is refused, and clients do not see it.
func (c *conversation) callEvent() request.CallEvent {
	if !c.usesScripts() {
		return c.toolset(c.offers()).CallEvent
	}
	direct, scripted := async.Split(c.offers())
	return func(call model.Block, input json.RawMessage, refusal string) session.Entry {
		isCalled := func(o tools.Offer) bool { return o.Name == call.Name }
		if slices.ContainsFunc(direct, isCalled) || !slices.ContainsFunc(scripted, isCalled) {
			return c.toolset(direct).CallEvent(call, input, refusal)
		}
		hidden := []tools.Offer{{Tool: model.Tool{Name: call.Name}, Unlisted: true}}
		advice := fmt.Sprintf("only a script can call this tool. Use %s, with await tools[%q](input).", async.RunTool, call.Name)
		return c.toolset(hidden).CallEvent(call, input, cmp.Or(refusal, advice))
	}
}

// attendScripts is what a ready thread does first: it reads its scripts' news, and sleeps if
// it has scripts and nothing else to do.
func (t *thread) attendScripts() (_ Step, due bool) {
	if sc := t.Scripts.find((*asyncScript).hasNews); sc != nil {
		return emit(t.reportNote(sc)), true
	}
	mayAsk := t.Turn.ReplyOwed && !t.s.Log.Capped()
	hasSubmitted := t.Report.Submitted || t.Task != nil && t.Task.Value != nil
	if len(t.Scripts.Open) == 0 || len(t.Inbox.Entries) > 0 || mayAsk || hasSubmitted || t.limitReached() != "" {
		return Step{}, false
	}
	return t.sleep(), true
}

// sleep waits for the scripts. If they all wait for the client, so does the thread.
func (t *thread) sleep() Step {
	if t.Scripts.canMove() {
		return Step{}
	}
	return t.awaitClient()
}

// scriptsResume reports whether a thread whose scripts awaited the client has work again.
func (t *thread) scriptsResume() bool {
	budgetRaised := len(t.Calls) == 0 && t.Turn.ReplyOwed && !t.s.Log.Capped()
	return t.Scripts.canMove() || t.Scripts.hasNews() || len(t.Inbox.Entries) > 0 || budgetRaised
}

// closeScripts returns the next step in ending a turn's scripts and telling the model so. The
// notes wait for the thread's own calls, whose results must come first.
func (t *thread) closeScripts() (_ Step, due bool) {
	for _, sc := range t.Scripts.Open {
		if sc.Stopped == "" && !sc.isOver() {
			return emit(sc.stopEntry(turnEnded)), true
		}
	}
	for _, sc := range t.Scripts.Open {
		switch c := t.Calls.Get(sc.Run.ID); {
		case !sc.isOver():
			return Step{}, true
		case c != nil:
			return emit(t.reportResult(sc, c)), true
		case len(t.Calls) == 0:
			return emit(t.reportNote(sc)), true
		}
	}
	return Step{}, false
}

const turnEnded = "the turn ended first"

func (sc *asyncScript) stopEntry(why string) session.Entry {
	return sc.entry(scriptStopped, wire.JSON(tools.Object{"why": why}))
}

// answerRun gives run_script its result once the model has something to read. So a quick script
// takes one request, as a direct call does.
func (t *thread) answerRun(c *tools.Call) Step {
	sc := t.Scripts.startedBy(c.ID)
	if sc == nil {
		if _, err := async.Source(c.Input); err != nil {
			return emit(c.NotRun(err.Error() + "."))
		}
		return emit(c.NotRun(fmt.Sprintf("you have %d open scripts, which is the limit. Wait for one, or use %s.", async.MaxScripts, async.EndTool)))
	}
	holdsUpCalls := slices.ContainsFunc(t.Calls, func(other *tools.Call) bool { return !isRunScript(other) })
	hasOtherNews := len(t.Inbox.Entries) > 0 || t.Scripts.Reported || t.Scripts.hasNews()
	// A step that is due ends in a moment, and may well be the script's last.
	if sc.hasNews() || (holdsUpCalls || hasOtherNews) && !sc.isDue() {
		return emit(t.reportResult(sc, c))
	}
	return t.sleep()
}

// answerEnd ends a script, and answers once its calls have stopped.
func (t *thread) answerEnd(c *tools.Call) Step {
	var in struct {
		ID string `json:"id"`
	}
	if err := tools.Decode(c.Input, &in); err != nil {
		return emit(c.NotRun(err.Error() + "."))
	}
	switch sc := t.Scripts.named(in.ID); {
	case sc == nil:
		return emit(c.NotRun(fmt.Sprintf("you have no open script %s; %s has them.", wire.Quote(in.ID), async.ListTool)))
	case sc.isOver():
		return emit(t.reportResult(sc, c))
	case sc.Stopped == "":
		return emit(sc.stopEntry("the agent called " + async.EndTool))
	}
	return Step{}
}

func (as *asyncScripts) list() string {
	var lines []string
	for _, sc := range as.Open {
		var calls []string
		for _, c := range sc.Calls {
			name := cmp.Or(c.Alias, c.Name)
			if c.Permission == session.Ask {
				name += " (which the user has yet to confirm)"
			}
			calls = append(calls, name)
		}
		status := "running"
		if sc.isOver() {
			status = "over; its report follows"
		} else if len(calls) > 0 {
			status = "waiting for " + strings.Join(calls, ", ")
		}
		lines = append(lines, sc.Name+": "+status)
	}
	return cmp.Or(strings.Join(lines, "\n"), "You have no open scripts.")
}

func (sc *asyncScript) report() async.Report {
	report := async.Report{Name: sc.Name, Output: sc.Output, Notes: sc.Notes}
	if sc.isOver() && sc.Stopped != "" {
		report.Stopped = sc.Stopped
	} else if sc.isOver() {
		report.End = sc.Run.End
	}
	return report
}

// reportRoom returns how many bytes of a script's output one report may hold.
func (t *thread) reportRoom() int {
	room := t.Conversation.compactor().ResultRoom(len(t.Scripts.Open))
	return min(cmp.Or(room, prompt.MaxResultChars), prompt.MaxResultChars)
}

// reportResult tells the model of a script, in the result of one of its own calls.
func (t *thread) reportResult(sc *asyncScript, c *tools.Call) session.Entry {
	report := sc.report()
	result := session.ToolResult{ToolUseID: c.ID, Content: report.Content(t.reportRoom()), IsError: report.Failed()}
	event := session.NewEvent(session.AgentToolResult, result)
	return session.Unlist(event.WithPrivate(scriptReport{Script: sc.Name, Over: sc.isOver()}))
}

// reportNote tells the model of a script in a note, which a mask can hide as it would a result.
func (t *thread) reportNote(sc *asyncScript) session.Entry {
	return session.NewPrivate(session.Note, struct {
		session.Message
		scriptReport
		Maskable bool `json:"maskable"`
	}{
		Message:      session.Message{Content: sc.report().Note(t.reportRoom())},
		scriptReport: scriptReport{Script: sc.Name, Over: sc.isOver()},
		Maskable:     true,
	})
}
