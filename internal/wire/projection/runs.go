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

// Stopped returns the events that end a run as stopped, with its open phases. The run's
// threads must have been terminated first.
func (r *Run) Stopped() (entries []session.Entry) {
	ref := session.Run{RunID: r.ID}
	for _, phase := range slices.Backward(r.Phases) {
		entries = append(entries, session.NewEvent(session.PhaseEnded, session.PhaseChange{Run: ref, PhaseID: phase.ID, StartID: phase.StartID}))
	}
	return append(entries, session.NewEvent(session.RunEnded, session.RunEnd{Run: ref, Result: session.RunResult{Type: session.RunStopped}}))
}
