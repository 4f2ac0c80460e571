package session

import "github.com/wakeful/wakeful/model"

// OutcomeDefinition is the body of user.define_outcome. An outcome is a goal that a
// grader checks the agent's work against.
type OutcomeDefinition struct {
	OutcomeID     string `json:"outcome_id" is:"required,min=1,max=128"`
	Description   string `json:"description" is:"required,min=1,max=100000"`
	Rubric        Rubric `json:"rubric" is:"required"`
	MaxIterations int    `json:"max_iterations" is:"required,min=1,max=20"`
}

// A Rubric says how to grade. In the log it is always text.
type Rubric struct {
	Type    string `json:"type" is:"required,oneof=text|file"`
	Content string `json:"content,omitempty" is:"only=text,required,min=1,max=262144"`
	FileID  string `json:"file_id,omitempty" is:"only=file,required,min=1,max=128"`
}

// Round is the body of span.outcome_evaluation_start and _ongoing.
type Round struct {
	OutcomeID string `json:"outcome_id"`
	Iteration int    `json:"iteration"`
}

// The results of a [Verdict]. All but the first end the outcome.
const (
	NeedsRevision        = "needs_revision"
	Satisfied            = "satisfied"
	MaxIterationsReached = "max_iterations_reached"
	OutcomeFailed        = "failed"
	OutcomeInterrupted   = "interrupted"
)

// Verdict is the body of span.outcome_evaluation_end.
type Verdict struct {
	Round
	StartID     string      `json:"outcome_evaluation_start_id"` // empty if grading had not begun
	Result      string      `json:"result" is:"required,oneof=needs_revision|satisfied|max_iterations_reached|failed|interrupted"`
	Explanation string      `json:"explanation"`
	Usage       model.Usage `json:"usage"`
}
