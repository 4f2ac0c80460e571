package wire

import (
	"cmp"
	"slices"

	"github.com/wakeful/wakeful/session"
)

const (
	// DefaultIterations is the most times that an outcome is graded, unless it sets
	// max_iterations.
	DefaultIterations = 3
	// MaxIterations is the largest max_iterations that an outcome may set.
	MaxIterations = 20
	// MaxDescription is in characters.
	MaxDescription = 100_000
	// MaxRubric is in characters.
	MaxRubric = 262_144

	maxShownOutcomes = 100
)

// A Goal is the fields of a user.define_outcome that a client sends.
type Goal struct {
	Description   string          `json:"description,omitempty" is:"only=user.define_outcome,required,min=1,max=100000"`
	Rubric        *session.Rubric `json:"rubric,omitempty" is:"only=user.define_outcome,required"`
	MaxIterations *int            `json:"max_iterations,omitempty" is:"only=user.define_outcome,min=1,max=20"`
}

// Define returns the event of a goal whose rubric is text.
func (g Goal) Define(id string) session.Entry {
	iterations := cmp.Or(g.MaxIterations, new(DefaultIterations))
	return session.NewEvent(session.UserDefineOutcome, session.OutcomeDefinition{OutcomeID: id, Description: g.Description, Rubric: *g.Rubric, MaxIterations: *iterations})
}

// An OutcomeEvaluation is where an outcome stands.
type OutcomeEvaluation struct {
	Type string `json:"type"`
	session.Round
	Description string  `json:"description"`
	Result      string  `json:"result"`
	CompletedAt *Time   `json:"completed_at"`
	Explanation *string `json:"explanation"`
}

// OutcomeEvaluations are a session's latest evaluations, the oldest first.
type OutcomeEvaluations []OutcomeEvaluation

// MarshalJSON encodes an empty list as [], and not as null.
func (all OutcomeEvaluations) MarshalJSON() ([]byte, error) {
	return JSON(append([]OutcomeEvaluation{}, all...)), nil
}

// MovesOutcome reports whether an entry matters to [OutcomeEvaluations.Apply].
func MovesOutcome(e session.Entry) bool {
	return e.Type == session.UserDefineOutcome || e.Type == session.OutcomeBegun || e.Type == session.EvaluationStart || e.Type == session.EvaluationEnd
}

// Apply folds in an entry.
func (all *OutcomeEvaluations) Apply(e session.Entry) {
	if e.Type == session.UserDefineOutcome {
		d := As[session.OutcomeDefinition](e.Body)
		*all = append((*all)[max(len(*all)+1-maxShownOutcomes, 0):],
			OutcomeEvaluation{Type: "outcome_evaluation", Round: session.Round{OutcomeID: d.OutcomeID}, Description: d.Description, Result: "pending"})
		return
	}
	v := As[session.Verdict](e.Body)
	if e.Type == session.OutcomeBegun {
		v = As[session.Verdict](e.Private)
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
	case v.Result == session.NeedsRevision:
		o.Result = "running"
		o.Iteration = v.Iteration + 1
		o.Explanation = &v.Explanation
	default:
		o.Result = v.Result
		o.Explanation = &v.Explanation
		o.CompletedAt = &Time{e.Time}
	}
}
