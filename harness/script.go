package harness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/session"
)

// A runningScript is what the log says of one script: its source, the answers that it has been
// given, and how far it has got. Workflows and async tools both run theirs through it.
//
// Its owner passes it every entry, takes the requests out of each progress that comes back,
// and gives it their answers as it folds the entries that hold them.
type runningScript struct {
	script.Evaluation
	AnswerBytes int
	End         *script.End // nil while its code runs
}

// scriptProgress is the data of a [session.ScriptAdvanced] entry.
type scriptProgress struct {
	Script string `json:"script"`
	script.Progress
}

func newScript(id string, kind script.Kind, source string) runningScript {
	return runningScript{Evaluation: script.Evaluation{ID: id, Kind: kind, Source: source}}
}

// apply returns the script's progress if the entry holds that, or else nil.
func (r *runningScript) apply(e session.Entry) *script.Progress {
	if e.Type != session.ScriptAdvanced || gjson.GetBytes(e.Private, "script").Str != r.ID {
		return nil
	}
	progress := wire.As[scriptProgress](e.Private).Progress
	r.Logged = progress.Steps
	r.End = progress.End
	if r.End != nil {
		r.Answers = nil
	}
	return &progress
}

// answer queues an answer for the script's next steps. It belongs in a fold.
func (r *runningScript) answer(a script.Answer) {
	if r.End != nil {
		return
	}
	if size := len(a.Value) + len(a.Error); r.AnswerBytes+size <= script.MaxAnswerBytes {
		r.AnswerBytes += size
	} else {
		a.Value = nil
		a.Error = fmt.Sprintf("the call has ended and may have had its effects, but its result would take this script past %d MiB of results, which is the limit", script.MaxAnswerBytes>>20)
	}
	r.Answers = append(r.Answers, a)
}

// isDue reports whether the script has a step to take.
func (r *runningScript) isDue() bool { return r.End == nil && r.Logged <= len(r.Answers) }

// actionID stays the same while further answers arrive, so that they do not cut an evaluation short.
func (r *runningScript) actionID() string { return fmt.Sprint("script ", r.ID, " ", r.Logged) }

// step returns the action that takes the script's next steps, if it has any.
func (r *runningScript) step() Step {
	if !r.isDue() {
		return Step{}
	}
	evaluation := r.Evaluation
	evaluation.Answers = slices.Clip(r.Answers)
	return do(Action{ID: r.actionID(), Evaluate: &evaluation})
}

// record returns the entry for an outcome, if the script waits for it.
func (r *runningScript) record(o Outcome) []session.Entry {
	if !r.isDue() || o.ID != r.actionID() {
		return nil
	}
	progress := o.Progress
	if o.Err != nil {
		progress = script.Progress{Steps: r.Logged, End: &script.End{Error: "the server could not run the script: " + strings.ToValidUTF8(o.Err.Error(), "")}}
	}
	return []session.Entry{session.NewPrivate(session.ScriptAdvanced, scriptProgress{Script: r.ID, Progress: progress})}
}
