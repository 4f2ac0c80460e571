package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A planner has the model write a plan with no tools, carry out each step in a
// context that holds only the task, the plan and the earlier steps' reports,
// and then answer from those reports.
//
// It decides what the model is asked. Status events, running each call once,
// retries, interrupts and budgets are the embedded state's.
type planner struct {
	harness.State
	progress

	heard []string // what the user has said since the plan was made
	said  string   // the model's last words in the present context
}

// progress is all that a planner knows, and the data of its own kind of entry.
// Being in the log is what lets it survive a crash.
type progress struct {
	Stage   string   `json:"stage"`
	Task    string   `json:"task"`
	Plan    []string `json:"plan,omitempty"`
	Reports []string `json:"reports,omitempty"`
}

const (
	progressEntry = "planner.progress"

	planning, working, answering = "planning", "working", "answering"

	maxSteps = 20

	// Each task holds those before it, cut to so many characters, since no fold
	// can shrink the message that a context begins with.
	maxEarlier = 8000
)

func newPlanner(setup harness.Setup) harness.State { return &planner{State: harness.Default(setup)} }

func (p *planner) Apply(e session.Entry) {
	p.State.Apply(e)
	if e.Thread != "" {
		return // a subagent's
	}
	switch e.Type {
	case session.UserMessage:
		p.heard = append(p.heard, textOf(e))
	case session.AgentMessage:
		p.said = textOf(e)
	case session.EvaluationEnd:
		var verdict struct{ Result, Explanation string }
		_ = json.Unmarshal(e.Body, &verdict)
		if verdict.Result == "needs_revision" {
			p.heard = append(p.heard, "A grader wants the work revised: "+verdict.Explanation)
		}
	case progressEntry:
		p.progress = progress{}
		p.heard = nil
		p.said = ""
		_ = json.Unmarshal(e.Private, &p.progress) // a fold must get past any entry
	}
}

func (p *planner) Next() harness.Step {
	step, next := p.State.Next(), p.progress
	switch {
	case step.Intent != "" && len(p.heard) > 0: // a new task, or a change of the present one
		next = progress{Stage: planning, Task: strings.Join(p.heard, "\n\n")}
		if earlier := p.progress; earlier.Task != "" {
			earlier.Task = fmt.Sprintf("%.*s", maxEarlier, earlier.Task)
			next.Task += "\n\nBefore that, the task was:\n" + earlier.brief()
		}
	case step.Intent != harness.Finish || p.Stage == answering || p.Stage == "":
		return step
	case p.Stage == planning:
		next.Stage = working
		next.Plan = stepsIn(p.said)
		if len(next.Plan) == 0 {
			return step // it has answered at once, or asked something
		}
	default:
		next.Reports = append(slices.Clip(next.Reports), p.said)
		if len(next.Reports) >= len(next.Plan) {
			next.Stage = answering
		}
	}
	data, _ := json.Marshal(next) // strings cannot fail
	return harness.Step{Emit: []session.Entry{{Type: progressEntry, Private: data}, harness.NewContext(next.context())}}
}

func (p progress) context() harness.Context {
	switch p.Stage {
	case planning:
		system := fmt.Sprintf("You plan, and others act. Reply with at most %d steps, one to a line and numbered like \"1. \". "+
			"Each will be done by someone with tools who knows only the task, the plan and the reports on earlier steps. "+
			"If the task needs no steps, just answer it.", maxSteps)
		return harness.Context{System: system, Message: p.brief(), NoTools: true}
	case working:
		return harness.Context{
			System:  "Do the one step that you are given, and end with a short report for those who do the rest.",
			Message: fmt.Sprintf("%s\n\nYour step: %s", p.brief(), p.Plan[len(p.Reports)]),
		}
	}
	return harness.Context{System: "The plan has been carried out. Tell the user the outcome.", Message: p.brief(), NoTools: true}
}

func (p progress) brief() string {
	lines := []string{p.Task}
	for i, step := range p.Plan {
		lines = append(lines, fmt.Sprintf("\nStep %d: %s", i+1, step))
		if i < len(p.Reports) {
			lines = append(lines, "Report: "+p.Reports[i])
		}
	}
	return strings.Join(lines, "\n")
}

var numbered = regexp.MustCompile(`(?m)^\d+\. +(\S.*)$`)

func stepsIn(plan string) (steps []string) {
	for _, match := range numbered.FindAllStringSubmatch(plan, maxSteps) {
		steps = append(steps, match[1])
	}
	return steps
}

func textOf(e session.Entry) (text string) {
	var message struct{ Content []model.Block }
	_ = json.Unmarshal(e.Body, &message)
	for _, block := range message.Content {
		text += block.Text
	}
	return text
}
