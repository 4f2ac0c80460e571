package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Grader is the thread, as in an entry, that grades an outcome. Its events are not among the session's.
const Grader = session.GraderThread

const (
	// DefaultIterations is how often an outcome is graded at most, unless it says.
	DefaultIterations = 3
	// MaxIterations is the most that it may say.
	MaxIterations = 20
	// MaxDescription is in characters.
	MaxDescription = 100_000
	// MaxRubric is in characters.
	MaxRubric = 262_144

	maxShownOutcomes = 100
)

// The results of an evaluation. All but the first end the outcome.
const (
	NeedsRevision        = "needs_revision"
	Satisfied            = "satisfied"
	MaxIterationsReached = "max_iterations_reached"
	Failed               = "failed"
	Interrupted          = "interrupted"
)

// A Goal is the fields of a user.define_outcome that a client sends.
type Goal struct {
	Description   string  `json:"description,omitempty" is:"only=user.define_outcome,required,min=1,max=100000"`
	Rubric        *Rubric `json:"rubric,omitempty" is:"only=user.define_outcome,required"`
	MaxIterations *int    `json:"max_iterations,omitempty" is:"only=user.define_outcome,min=1,max=20"`
}

// A Rubric says how to grade. In the log it is always text.
type Rubric struct {
	Type    string `json:"type" is:"required,oneof=text|file"`
	Content string `json:"content,omitempty" is:"only=text,required,min=1,max=262144"`
	FileID  string `json:"file_id,omitempty" is:"only=file,required,min=1,max=128"`
}

func (r *Rubric) finish() error {
	if r.Type == "text" && strings.TrimSpace(r.Content) == "" {
		return Invalid("content", "must say how to grade")
	}
	return nil
}

// Defined is the body of user.define_outcome.
type Defined struct {
	OutcomeID     string `json:"outcome_id" is:"required,min=1,max=128"`
	Description   string `json:"description" is:"required,min=1,max=100000"`
	Rubric        Rubric `json:"rubric" is:"required"`
	MaxIterations int    `json:"max_iterations" is:"required,min=1,max=20"`
}

// Define returns the event of a goal whose rubric is text.
func (g Goal) Define(id string) session.Entry {
	return Event(session.UserDefineOutcome, Defined{id, g.Description, *g.Rubric, *cmp.Or(g.MaxIterations, new(DefaultIterations))})
}

// Round is the body of span.outcome_evaluation_start and _ongoing.
type Round struct {
	OutcomeID string `json:"outcome_id"`
	Iteration int    `json:"iteration"`
}

// Verdict is the body of span.outcome_evaluation_end.
type Verdict struct {
	Round
	StartID     string      `json:"outcome_evaluation_start_id"` // empty if grading had not begun
	Result      string      `json:"result"`
	Explanation string      `json:"explanation"`
	Usage       model.Usage `json:"usage"`
}

func (v *Verdict) recheck() error {
	return oneOf("result", v.Result, NeedsRevision, Satisfied, MaxIterationsReached, Failed, Interrupted)
}

// An OutcomeEvaluation is where an outcome stands.
type OutcomeEvaluation struct {
	Type string `json:"type"`
	Round
	Description string  `json:"description"`
	Result      string  `json:"result"`
	CompletedAt *Time   `json:"completed_at"`
	Explanation *string `json:"explanation"`
}

// OutcomeEvaluations are a session's latest, the oldest first.
type OutcomeEvaluations []OutcomeEvaluation

// MarshalJSON gives no null.
func (all OutcomeEvaluations) MarshalJSON() ([]byte, error) {
	return JSON(append([]OutcomeEvaluation{}, all...)), nil
}

// MovesOutcome reports whether [OutcomeEvaluations.Apply] has a use for an entry.
func MovesOutcome(e session.Entry) bool {
	return e.Type == session.UserDefineOutcome || e.Type == session.OutcomeBegun || e.Type == session.EvaluationStart || e.Type == session.EvaluationEnd
}

// Apply folds in an entry.
func (all *OutcomeEvaluations) Apply(e session.Entry) {
	if e.Type == session.UserDefineOutcome {
		d := As[Defined](e.Body)
		*all = append((*all)[max(len(*all)+1-maxShownOutcomes, 0):],
			OutcomeEvaluation{Type: "outcome_evaluation", Round: Round{OutcomeID: d.OutcomeID}, Description: d.Description, Result: "pending"})
		return
	}
	v := As[Verdict](e.Body)
	if e.Type == session.OutcomeBegun {
		v = As[Verdict](e.Private)
	}
	i := slices.IndexFunc(*all, func(o OutcomeEvaluation) bool { return o.OutcomeID == v.OutcomeID })
	if i < 0 {
		return
	}
	switch o := &(*all)[i]; {
	case e.Type == session.OutcomeBegun:
		o.Result = "running"
	case e.Type == session.EvaluationStart:
		o.Result = "evaluating"
	case v.Result == NeedsRevision:
		o.Result = "running"
		o.Iteration = v.Iteration + 1
		o.Explanation = &v.Explanation
	default:
		o.Result = v.Result
		o.Explanation = &v.Explanation
		o.CompletedAt = &Time{e.Time}
	}
}
