package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func TestEarlierTasksDoNotFillTheWindow(t *testing.T) {
	p := newPlanner(harness.Setup{}).(*planner)
	p.Apply(session.Entry{Type: session.StatusRunning})
	p.Apply(session.Entry{Type: session.ThreadRunning})
	for i := range 20 {
		task := fmt.Sprint("task ", i, strings.Repeat(".", 3000))
		p.Apply(session.Entry{Type: session.UserMessage, Body: json.RawMessage(`{"content":[{"type":"text","text":"` + task + `"}]}`)})
		for _, e := range p.Next().Emit {
			p.Apply(e)
		}
	}
	if brief := p.brief(); len(brief) > 2*maxEarlier || !strings.HasPrefix(brief, "task 19") || !strings.Contains(brief, "task 18") {
		t.Errorf("the brief has %d bytes, and begins %.20q", len(brief), brief)
	}
}

func TestOnlyFinishedWorkIsGraded(t *testing.T) {
	p, seq := newPlanner(harness.Setup{}).(*planner), 0
	apply := func(entries ...session.Entry) {
		for _, e := range entries {
			seq++
			e.ID = cmp.Or(e.ID, fmt.Sprint("e", seq))
			p.Apply(e)
		}
	}
	message := session.NewEvent(session.UserMessage, session.Message{Content: []model.Block{model.TextBlock("Write it.")}})
	message.ID = "message"
	apply(session.NewPrivate(session.Created, wire.Created{ThreadID: "main"}), session.Queue(message),
		wire.Goal{Description: "Write it.", Rubric: &session.Rubric{Type: "text", Content: "It rhymes."}}.Define("outcome"))

	var asked []string
	for verdicts := []string{session.NeedsRevision, session.Satisfied}; len(verdicts) > 0 && seq < 1000; {
		step := p.Next()
		apply(step.Emit...)
		if len(step.Emit) > 0 {
			continue
		}
		a, who, block := step.Do[0], p.Stage, model.TextBlock("1. Do it.")
		if a.Thread == session.GraderThread {
			who = "grader"
			block = model.Block{Type: model.ToolUse, ID: "call", Name: "verdict", Input: wire.JSON(map[string]string{"result": verdicts[0], "explanation": "So."})}
			verdicts = verdicts[1:]
		}
		asked = append(asked, who)
		if !strings.Contains(string(wire.JSON(a.Generate.Request.Messages)), "It rhymes.") {
			t.Errorf("the last of %v lacks the rubric", asked)
		}
		apply(p.Record(harness.Outcome{ID: a.ID, Reply: &model.Reply{Stop: model.EndTurn, Content: []model.Block{block}}})...)
	}
	if got, round := strings.Join(asked, " "), "planning working answering grader"; got != round+" "+round {
		t.Errorf("the requests were for: %s", got)
	}
}
