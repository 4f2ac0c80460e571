package terminal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/session"
)

// A run may have a thousand agents. Only the first few of each phase get a line, and then each
// hundred that have ended. Failures get a few lines of their own.
const (
	agentsNamed   = 5
	failuresNamed = 10
	agentsInTally = 100
)

// A Workflow is a workflow run, as far as the events read so far tell of it.
type Workflow struct {
	ID     string   `json:"id"`
	Name   string   `json:"name"`
	Status string   `json:"status"` // running, paused, or the type of its result
	Error  string   `json:"error,omitempty"`
	Phases []string `json:"phases"`          // their names
	Phase  string   `json:"phase,omitempty"` // the name of the one that is open

	Started int `json:"agents_started"` // a retry counts as one more
	Ended   int `json:"agents_ended"`
	Failed  int `json:"agents_failed"`

	began          time.Time
	phaseIDs       []string
	startedInPhase int
	wasPaused      bool
}

// Workflows follows a session's workflow runs through its events.
type Workflows struct {
	All      []*Workflow          // the oldest first
	byThread map[string]*Workflow // for the threads that have not ended
	latest   *Workflow            // the run of the last event, if it had one
}

// WorkflowEvents are the types that [Workflows.Track] looks at.
var WorkflowEvents = []string{
	session.RunCreated, session.RunRunning, session.RunIdle, session.RunEnded, session.PhaseStarted, session.PhaseEnded,
	session.ThreadCreated, session.ThreadIdle, session.ThreadTerminated,
}

// Track takes a session's next event.
func (ws *Workflows) Track(event gjson.Result) {
	eventType := event.Get("type").Str
	ws.latest = nil
	if !slices.Contains(WorkflowEvents, eventType) {
		return
	}
	runID, thread := event.Get("workflow_run_id").Str, event.Get("session_thread_id").Str
	if eventType == session.RunCreated {
		ws.All = append(ws.All, newWorkflow(event))
	}
	w := ws.byThread[thread]
	if i := slices.IndexFunc(ws.All, func(w *Workflow) bool { return w.ID == runID }); i >= 0 {
		w = ws.All[i]
	}
	if w == nil {
		return
	}
	ws.latest = w
	w.track(event)
	switch eventType {
	case session.ThreadCreated:
		if ws.byThread == nil {
			ws.byThread = map[string]*Workflow{}
		}
		ws.byThread[thread] = w
	case session.ThreadTerminated:
		delete(ws.byThread, thread)
	}
}

func newWorkflow(created gjson.Result) *Workflow {
	w := &Workflow{
		ID: created.Get("workflow_run_id").Str, Name: created.Get("name").Str, Status: "paused",
		Phases: []string{}, began: created.Get("processed_at").Time(),
	}
	for _, phase := range created.Get("phases").Array() {
		w.Phases = append(w.Phases, phase.Get("name").Str)
		w.phaseIDs = append(w.phaseIDs, phase.Get("id").Str)
	}
	return w
}

func (w *Workflow) track(event gjson.Result) {
	switch event.Get("type").Str {
	case session.RunRunning:
		w.Status = "running"
	case session.RunIdle:
		w.Status = "paused"
		w.wasPaused = true
	case session.RunEnded:
		w.Status = event.Get("result.type").Str
		w.Error = event.Get("result.error.message").Str
	case session.PhaseStarted:
		if i := w.phaseOf(event); i >= 0 {
			w.Phase = w.Phases[i]
		}
		w.startedInPhase = 0
	case session.PhaseEnded:
		w.Phase = ""
	case session.ThreadCreated:
		w.Started++
		w.startedInPhase++
	case session.ThreadIdle:
		if hasFailed(event) {
			w.Failed++
		}
	case session.ThreadTerminated:
		w.Ended++
	}
}

func (w *Workflow) phaseOf(event gjson.Result) int {
	return slices.Index(w.phaseIDs, event.Get("workflow_run_phase_id").Str)
}

func hasFailed(idle gjson.Result) bool {
	reason := idle.Get("stop_reason.type").Str
	return reason == session.RetriesExhausted || reason == session.Refusal
}

// tally says how far a run's agents have got.
func (w *Workflow) tally() string {
	text := "agents: " + humanize.Comma(int64(w.Ended)) + " ended"
	if w.Failed > 0 {
		text += fmt.Sprintf(" (%d failed)", w.Failed)
	}
	if open := w.Started - w.Ended; open > 0 {
		text += fmt.Sprintf(", %d under way", open)
	}
	return text
}

// Summary returns what the status line says of the newest run that is running, or "".
func (ws *Workflows) Summary() string {
	for _, w := range slices.Backward(ws.All) {
		if w.Status != "running" {
			continue
		}
		if w.Phase == "" {
			return fmt.Sprintf("; %s, %s", Cell(w.Name), w.tally())
		}
		return fmt.Sprintf("; %s, %s", Cell(w.Phase), w.tally())
	}
	return ""
}

// showWorkflow prints what the event that has just been tracked means for its run, if it has one.
// A model chose the names, so they are kept to one line.
func (s *Screen) showWorkflow(event gjson.Result) {
	if event.Get("type").Str == session.RunFailed && event.Get("workflow_run_id").Type == gjson.Null {
		s.Note("a workflow was not started: %s", event.Get("error.message").Str)
	}
	w := s.Workflows.latest
	if w == nil {
		return
	}
	title := "workflow " + Cell(w.Name)
	switch event.Get("type").Str {
	case session.RunCreated:
		s.flushHeld(s.Stderr)
		s.Note("%s: started%s", title, listPhases(w.Phases))
	case session.RunRunning:
		if w.wasPaused {
			s.Note("%s: resumed", title)
		}
	case session.RunIdle:
		s.Note("%s: paused; %s", title, w.tally())
	case session.PhaseStarted:
		s.Note("%s: phase %d of %d, %s", title, w.phaseOf(event)+1, len(w.Phases), Cell(w.Phase))
	case session.RunEnded:
		took := AsDuration(event.Get("processed_at").Time().Sub(w.began))
		if w.Status == session.RunErred {
			s.Note("%s: failed after %s; %s\n%s", title, took, w.tally(), excerpt(w.Error))
		} else {
			s.Note("%s: %s after %s; %s", title, w.Status, took, w.tally())
		}
	default:
		s.showWorkflowAgent(w, event)
	}
}

func (s *Screen) showWorkflowAgent(w *Workflow, event gjson.Result) {
	name := Cell(event.Get("agent_name").Str)
	switch eventType := event.Get("type").Str; {
	case eventType == session.ThreadCreated && w.startedInPhase <= agentsNamed:
		s.FaintNote("  agent %s", name)
	case eventType == session.ThreadCreated && w.startedInPhase == agentsNamed+1:
		s.FaintNote("  … and more")
	case eventType == session.ThreadIdle && hasFailed(event) && w.Failed <= failuresNamed:
		s.Note("  agent %s failed with %s (%s)", name, event.Get("stop_reason.type").Str, event.Get("session_thread_id").Str)
	case eventType == session.ThreadTerminated && w.Ended%agentsInTally == 0:
		s.FaintNote("  %s", w.tally())
	}
}

func listPhases(names []string) string {
	if len(names) == 0 {
		return ""
	}
	var cells []string
	for _, name := range names {
		cells = append(cells, Cell(name))
	}
	return "; phases: " + strings.Join(cells, ", ")
}
