package projection

import (
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A Run is a workflow run that has not ended.
type Run struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Running bool   `json:"running,omitempty"` // it has started, and is not paused

	Phases []OpenPhase `json:"phases,omitempty"` // in the order of their starts
}

// An OpenPhase is a phase that has started and not ended.
type OpenPhase struct {
	ID      string `json:"id"`
	StartID string `json:"start_id"` // of the event that started it
}

// Run returns a run that is open, or nil.
func (s *State) Run(id string) *Run {
	if i := slices.IndexFunc(s.Runs, func(r Run) bool { return r.ID == id }); i >= 0 {
		return &s.Runs[i]
	}
	return nil
}

func (s *State) applyRun(e session.Entry) {
	switch e.Type {
	case session.RunCreated:
		if created := wire.As[session.NewRun](e.Body); s.Run(created.RunID) == nil {
			s.Runs = append(s.Runs, Run{ID: created.RunID, Name: created.Name})
		}
	case session.RunRunning, session.RunIdle:
		if run := s.Run(wire.As[session.Run](e.Body).RunID); run != nil {
			run.Running = e.Type == session.RunRunning
		}
	case session.PhaseStarted:
		change := wire.As[session.PhaseChange](e.Body)
		if run := s.Run(change.RunID); run != nil {
			run.Phases = append(run.Phases, OpenPhase{ID: change.PhaseID, StartID: e.ID})
		}
	case session.PhaseEnded:
		change := wire.As[session.PhaseChange](e.Body)
		if run := s.Run(change.RunID); run != nil {
			run.Phases = slices.DeleteFunc(run.Phases, func(p OpenPhase) bool { return p.StartID == change.StartID })
		}
	case session.RunEnded:
		id := wire.As[session.Run](e.Body).RunID
		s.Runs = slices.DeleteFunc(s.Runs, func(r Run) bool { return r.ID == id })
	}
}

// EndRuns returns the events that end every open run without its harness, after the runs' threads.
func (s *State) EndRuns(result session.RunResult) (entries []session.Entry) {
	for i := range s.Threads {
		if t := &s.Threads[i]; t.Run != "" {
			entries = append(entries, s.Termination(t))
		}
	}
	for _, run := range s.Runs {
		entries = append(entries, run.End(result)...)
	}
	return entries
}

// End returns the events that end a run and its open phases. The run's threads must have been
// terminated first.
func (r *Run) End(result session.RunResult) (entries []session.Entry) {
	ref := session.Run{RunID: r.ID}
	for _, phase := range slices.Backward(r.Phases) {
		entries = append(entries, session.NewEvent(session.PhaseEnded, session.PhaseChange{Run: ref, PhaseID: phase.ID, StartID: phase.StartID}))
	}
	if result.Error != nil {
		entries = append(entries, session.NewEvent(session.RunFailed, session.RunFailure{RunID: &r.ID, Error: *result.Error}))
	}
	return append(entries, session.NewEvent(session.RunEnded, session.RunEnd{Run: ref, Result: result}))
}
