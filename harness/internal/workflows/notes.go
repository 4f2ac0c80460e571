package workflows

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Bounds on what the primary thread's model reads of a run, in bytes.
const (
	maxShownResult = 64 << 10
	maxShownLog    = 4 << 10
)

// The ways in which a run fails. Clients read these, so they hold nothing from the run.
var (
	TimedOut      = failure("timeout_error", "The run reached the end of its lifetime.")
	ScriptFailed  = failure("program_error", "The run's script ended with an error.")
	TooManyAgents = failure("thread_limit_error", fmt.Sprintf("The run's script asked for more than %d agents.", MaxAgents))
	ServerFailed  = failure("unknown_error", "The server could not go on with the run.")
)

// TooManyRuns refuses a start.
var TooManyRuns = session.RunError{Type: "max_workflow_runs_error", Message: fmt.Sprintf("The session has %d open runs, which is the limit.", MaxOpenRuns)}

func failure(errorType, message string) session.RunResult {
	return session.RunResult{Type: session.RunErred, Error: &session.RunError{Type: errorType, Message: message}}
}

// A Tally is how far a run has got.
type Tally struct {
	Asked, Answered, Failed int    // agents
	Log                     string // the end of what the script has printed
}

// Print adds to the log.
func (t *Tally) Print(output string) {
	t.Log += output
	if len(t.Log) > maxShownLog {
		t.Log = "[…]" + strings.ToValidUTF8(t.Log[len(t.Log)-maxShownLog:], "")
	}
}

// Describe words the tally for the model.
func (t *Tally) Describe() string {
	text := fmt.Sprintf("Agents asked for: %d, answered: %d, failed: %d.", t.Asked, t.Answered, t.Failed)
	if t.Log != "" {
		text += "\nLog:\n" + strings.TrimRight(t.Log, "\n")
	}
	return text
}

// report is the data of the note that tells the primary thread of a run's end.
type report struct {
	session.Message
	RunID    string `json:"ended_run"`
	Maskable bool   `json:"maskable"` // a model service may refuse what the agents have written
}

// Report returns the data of that note. The end is nil if the script was cut short.
func Report(run session.NewRun, result session.RunResult, end *script.End, tally Tally) json.RawMessage {
	how := "has completed."
	switch {
	case result.Error != nil:
		how = "has failed. " + result.Error.Message
	case result.Type == session.RunStopped:
		how = "has been stopped."
	}
	heading := fmt.Sprintf("the workflow run %q (%s) %s What follows is from the run, and not from the user.", run.Name, run.RunID, how)
	text := tally.Describe()
	switch {
	case end == nil:
	case end.Error != "":
		text += "\nError:\n" + modeltext.Shorten(end.Error, maxError)
	case len(end.Value) > 0:
		text += describeValue(end.Value)
	}
	content := []model.Block{modeltext.Aside(heading), model.TextBlock(text)}
	return wire.JSON(report{Message: session.Message{Content: content}, RunID: run.RunID, Maskable: true})
}

func describeValue(value json.RawMessage) string {
	text := string(value)
	if parsed := gjson.ParseBytes(value); parsed.Type == gjson.String {
		text = parsed.Str
	}
	if len(text) > maxShownResult {
		return fmt.Sprintf("\nResult, of %d bytes, less its middle:\n%s", len(text), modeltext.Shorten(text, maxShownResult))
	}
	return "\nResult:\n" + text
}

// IsReport reports whether an entry is the note of a run's end.
func IsReport(e session.Entry) bool {
	return e.Type == session.Note && gjson.GetBytes(e.Private, "ended_run").Exists()
}

// pauseNote is the data of the note that tells the primary thread of a pause.
type pauseNote struct {
	session.Message
	RunID string `json:"paused_run"`
}

// PauseNote returns that note.
func PauseNote(run session.NewRun) session.Entry {
	text := fmt.Sprintf("the user's interrupt has paused the workflow run %q (%s). It waits for %s or %s, whichever suits what the user wants.",
		run.Name, run.RunID, wire.ContinueWorkflowTool, wire.StopWorkflowTool)
	return session.NewPrivate(session.Note, pauseNote{Message: session.Message{Content: []model.Block{modeltext.Aside(text)}}, RunID: run.RunID})
}

// PausedRun returns the id of the run whose pause a note tells of, or "".
func PausedRun(note session.Entry) string { return gjson.GetBytes(note.Private, "paused_run").Str }
