package scripts

import (
	"cmp"
	"strings"

	"github.com/wakeful/wakeful/internal/wire/script"
)

// A position says which script an interpreter holds, and how far it has got.
type position struct {
	kind   script.Kind
	source string
	steps  int
}

// canContinue reports whether an evaluation needs no replay. An interpreter that is ahead of
// the log cannot serve, since the log has lost what those steps did.
func (p position) canContinue(e script.Evaluation) bool {
	return p.steps == e.Logged && p.kind == e.Kind && p.source == e.Source
}

// answerAfter returns the answer for the step that follows so many. The first step has none.
func answerAfter(e script.Evaluation, steps int) script.Answer {
	if steps == 0 {
		return script.Answer{}
	}
	return e.Answers[steps-1]
}

// A result joins the steps that the log does not have.
type result struct {
	joined script.Progress
	logged int
	output strings.Builder
}

func newResult(e script.Evaluation) *result {
	return &result{joined: script.Progress{Steps: e.Logged}, logged: e.Logged}
}

func (r *result) add(step script.Progress) {
	if step.Steps <= r.logged {
		if step.End != nil {
			r.joined.End = &script.End{Error: "the script could not be replayed to where it was: " + cmp.Or(step.End.Error, "it ended earlier")}
		}
		return
	}
	r.joined.Steps = step.Steps
	r.joined.Requests = append(r.joined.Requests, step.Requests...)
	r.joined.End = step.End
	r.output.WriteString(step.Output)
}

func (r *result) progress() script.Progress {
	r.joined.Output = r.output.String()
	return r.joined
}
