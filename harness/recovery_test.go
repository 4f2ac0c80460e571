package harness_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

func newPlay(t *testing.T, lines ...string) *play {
	p := &play{t: t, tools: handTools}
	for _, line := range lines {
		p.run(line)
	}
	return p
}

// finishTurn answers as a service with a window does, and gives every summary in one
// word. It returns how many requests overflowed.
func (p *play) finishTurn(window int) (refused int) {
	for range 100 {
		step := p.state.Next()
		switch {
		case len(step.Do) == 0 || step.Do[0].Generate == nil:
			if last := p.lastOf(session.StatusIdle); !strings.Contains(string(last.Body), session.EndTurn) {
				p.t.Fatalf("the turn ended with %s:\n%s", last.Body, &p.out)
			}
			return refused
		case p.request.Tokens > window:
			refused++
			p.run(fmt.Sprint("overflow ", window))
		default:
			p.run("reply end_turn say Stuff.")
		}
	}
	p.t.Fatalf("the turn does not end:\n%s", &p.out)
	return refused
}

// sent returns the messages of the last request.
func (p *play) sent() string {
	var text strings.Builder
	for _, m := range p.request.Messages {
		for _, b := range m.Blocks {
			text.WriteString(b.Text + "\n")
		}
	}
	return text.String()
}

// chat adds turns of about a thousand tokens each.
func (p *play) chat(turns, window int) (refused int) {
	for range turns {
		p.run("send text:4000")
		refused += p.finishTurn(window)
	}
	return refused
}

func TestAWindowThatAnOverflowNamesIsBelievedAtOnce(t *testing.T) {
	p := newPlay(t, "window 200000 & agent {toolset}") // as the provider goes on saying
	p.chat(33, 200_000)
	if refused := p.chat(10, 8000); refused != 1 {
		t.Errorf("%d requests were refused, want 1", refused)
	}

	p.run("window 400000") // the server has been given a larger one
	p.chat(1, 8000)
	before := strings.Count(p.out.String(), session.AgentCompacted)
	p.chat(12, 400_000)
	if after := strings.Count(p.out.String(), session.AgentCompacted); after != before {
		t.Errorf("%d compactions in the larger window", after-before)
	}
}

func TestTheUsersMessagesOutlastPoorSummaries(t *testing.T) {
	const task = "Tidy the project, but never delete the backups."
	p := newPlay(t, "window 8000 & agent {toolset}", "message "+task, "reply end_turn say Yes.", "message rude words", "fail bad_content")
	p.chat(30, 8000)
	if summaries := strings.Count(p.out.String(), session.AgentCompacted); summaries < 3 {
		t.Fatalf("only %d summaries were made", summaries)
	}
	if sent := p.sent(); strings.Count(sent, task) != 1 || strings.Contains(sent, "rude") {
		t.Errorf("the model should have the task once, and not what was refused:\n%.3000s", sent)
	}
}

func TestLongInstructionsGiveWayToASmallWindow(t *testing.T) {
	p := inProject(t, "the task", "Use tabs. "+strings.Repeat("Blah. ", 10_000))
	if refused := p.finishTurn(4000); refused != 1 {
		t.Errorf("%d requests were refused, want 1", refused)
	}
	p.chat(10, 4000)
	if sent := p.sent(); strings.Count(sent, "Use tabs.") != 1 || !strings.Contains(sent, "only the start") {
		t.Errorf("the model should have the start of the instructions once:\n%.3000s", sent)
	}
}

func TestAnInterruptedRequestCountsWhatItReported(t *testing.T) {
	p := newPlay(t, "agent {toolset}", "message go")
	p.queue(session.NewEvent(session.UserInterrupt, session.Interrupt{}))
	step := p.state.Next()
	if len(step.Do) != 1 || !step.Do[0].Generate.Interrupt {
		t.Fatalf("the request is not interrupted: %+v", step)
	}
	p.report(harness.Outcome{ID: step.Do[0].ID, Err: errors.Join(context.Canceled, brokenAfter(150_000))})
	p.decide()
	if log := p.out.String(); !strings.Contains(log, "session.usage 150000") || strings.Contains(log, session.Error) {
		t.Errorf("the tokens should count, with no error:\n%s", log)
	}
}

// inProject returns a play whose first request holds a message and a project's instructions.
func inProject(t *testing.T, message, instructions string) *play {
	found := clone.Output{Instructions: []clone.Instructions{{Path: "/workspace/AGENTS.md", Text: instructions}}}
	return newPlay(t, `surroundings {"date":"1970-01-01","system":"Linux"} & agent {toolset}`,
		"operate main bash", "operator: instance A", "operator: wrote unpacked", "saved",
		"message "+message, "output "+string(wire.JSON(found)))
}

// refuse answers each request that holds a word with a refusal, until the turn ends.
func (p *play) refuse(word, refusal string) (stopReason string) {
	for step := p.state.Next(); len(step.Do) > 0 && step.Do[0].Generate != nil; step = p.state.Next() {
		if strings.Contains(p.sent(), word) {
			p.run(refusal)
		} else {
			p.run("reply end_turn say Fine.")
		}
	}
	return wire.As[session.Stop](p.lastOf(session.StatusIdle).Body).Reason.Type
}

func TestARefusalTellsAProjectsInstructionsFromTheTask(t *testing.T) {
	for _, c := range []struct{ message, instructions, refusal, want string }{
		{"rude", "Use tabs.", "filtered [0,0]", session.RetriesExhausted},
		{"rude", "Use tabs.", "fail bad_content", session.RetriesExhausted},
		{"polite", "rude", "fail bad_content", session.EndTurn},
	} {
		p := inProject(t, c.message, c.instructions)
		if got := p.refuse("rude", c.refusal); got != c.want {
			t.Errorf("%v: the turn ended with %s", c, got)
		}
		p.run("message again")
		if sent := p.sent(); strings.Contains(sent, "rude") || strings.Contains(sent, "Use tabs.") != (c.message == "rude") {
			t.Errorf("%v: the next turn should have only what is innocent:\n%s", c, sent)
		}
	}
}

func TestAnOldMessageThatComesToBeRefusedDoesNotRuinTheSession(t *testing.T) {
	for name, c := range map[string]struct {
		turns   int
		refusal string
	}{
		"while it is summarized":   {6, "fail bad_content"},
		"as a part of the summary": {10, "filtered [0,0]"},
	} {
		p := newPlay(t, "window 8000 & agent {toolset}", "message rude", "reply end_turn say Yes.")
		p.chat(c.turns, 8000)
		p.run("send text:4000")
		if got := p.refuse("rude", c.refusal); got != session.EndTurn {
			t.Errorf("%s: the turn ended with %s", name, got)
		}
		p.chat(10, 8000)
		if strings.Contains(p.sent(), "rude") {
			t.Errorf("%s: it is back after the next summary", name)
		}
	}
}

func TestRepeatsMayDifferInTheirNumbers(t *testing.T) {
	p := newPlay(t, "agent {toolset}", "message go", "reply tool_use bash {}", "instance A")
	for i := range 5 {
		p.run(fmt.Sprintf("refuses FAIL 0.0%ds, saved in output-%d.txt", i, i*7919))
		p.run("reply tool_use bash {}")
	}
	p.run("refuses FAIL 1.5s, saved in output-1.txt")
	if failure := p.lastOf(session.Error).Body; !strings.Contains(string(failure), "6 times") {
		t.Errorf("the turn ended with %s", failure)
	}
}
