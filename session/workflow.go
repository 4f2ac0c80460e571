package session

// Run is the body of a workflow run's status events, or the first part of another event's.
type Run struct {
	RunID string `json:"workflow_run_id" is:"required"`
}

// NewRun is the body of workflow_run.created.
type NewRun struct {
	Run
	Name        string  `json:"name" is:"required"`
	Description *string `json:"description"`
	Phases      []Phase `json:"phases"` // never null
}

// A Phase is a part of a run's plan.
type Phase struct {
	ID          string  `json:"id" is:"required"`
	Name        string  `json:"name" is:"required"`
	Description *string `json:"description"`
}

// PhaseChange is the body of workflow_run.phase_started and workflow_run.phase_ended.
type PhaseChange struct {
	Run
	PhaseID string `json:"workflow_run_phase_id" is:"required"`
	StartID string `json:"phase_started_id,omitempty"` // in the latter, the id of the former
}

// The types of [RunResult].
const (
	RunCompleted = "completed" // its script returned, whatever came of the work
	RunStopped   = "stopped"
	RunErred     = "error"
)

// RunEnd is the body of workflow_run.status_ended.
type RunEnd struct {
	Run
	Result RunResult `json:"result" is:"required"`
}

// RunResult says how a run ended.
type RunResult struct {
	Type  string    `json:"type" is:"required,oneof=completed|stopped|error"`
	Error *RunError `json:"error,omitempty" is:"only=error,required"`
}

// RunFailure is the body of workflow_run.error.
type RunFailure struct {
	RunID *string  `json:"workflow_run_id"` // null if a start was refused
	Error RunError `json:"error" is:"required"`
}

// A RunError says what went wrong with a run. Its message holds nothing from the run itself.
type RunError struct {
	Type    string `json:"type" is:"required,oneof=timeout_error|program_error|thread_limit_error|max_workflow_runs_error|unknown_error"`
	Message string `json:"message" is:"required"`
}
