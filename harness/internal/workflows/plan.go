package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/session"
)

const (
	maxPhases      = 100
	maxName        = 64  // characters; a longer one is cut
	maxDescription = 256 // likewise
)

// A Plan is what a call of start_workflow asks for.
type Plan struct {
	session.NewRun
	Program
}

// A Program is the part of a plan that clients do not see. It is the private data of workflow_run.created.
type Program struct {
	Script          string `json:"script"`
	LifetimeSeconds int    `json:"lifetime_seconds"`
}

// A phaseInput may be written as a bare name.
type phaseInput struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

func (p *phaseInput) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &p.Name) == nil {
		return nil
	}
	type fields phaseInput
	if tools.Decode(data, (*fields)(p)) != nil {
		return errors.New("a phase has a name, and may have a description")
	}
	return nil
}

// RunID names the run that a call starts, since a harness has no randomness.
func RunID(c *tools.Call) string { return "wrun_" + strings.TrimPrefix(c.ID, "sevt_") }

// ThreadID names a run's nth thread.
func ThreadID(runID string, n int) string { return partID("sthr_", runID, n) }

func partID(prefix, runID string, n int) string {
	return fmt.Sprint(prefix, strings.TrimPrefix(runID, "wrun_"), "x", n)
}

// ReadPlan reads a call of start_workflow. Its error is worded for the model.
func ReadPlan(c *tools.Call) (plan Plan, err error) {
	in := struct {
		Program
		Name        string       `json:"name"`
		Description string       `json:"description"`
		Phases      []phaseInput `json:"phases"`
	}{Program: Program{LifetimeSeconds: int(defaultLifetime / time.Second)}}
	if err := tools.Decode(c.Input, &in); err != nil {
		return plan, err
	}
	const maxSeconds = int(maxLifetime / time.Second)
	switch {
	case Name(in.Name) == "":
		return plan, errors.New("name must say what the run is for")
	case strings.TrimSpace(in.Script) == "":
		return plan, errors.New("script must hold the JavaScript to run")
	case len(in.Script) > script.MaxSource:
		return plan, fmt.Errorf("the script is longer than %d KiB; put its data in files for the agents to read", script.MaxSource>>10)
	case in.LifetimeSeconds < 1 || in.LifetimeSeconds > maxSeconds:
		return plan, fmt.Errorf("lifetime_seconds must be from 1 to %d", maxSeconds)
	case len(in.Phases) > maxPhases:
		return plan, fmt.Errorf("a run may have at most %d phases", maxPhases)
	}
	plan.Program = in.Program
	plan.RunID = RunID(c)
	plan.Name = Name(in.Name)
	plan.Description = description(in.Description)
	plan.Phases = []session.Phase{}
	for i, phase := range in.Phases {
		name := Name(phase.Name)
		if name == "" || PhaseID(plan.Phases, name) != "" {
			return plan, fmt.Errorf("each phase needs a name of its own, unlike %s", wire.Quote(name))
		}
		plan.Phases = append(plan.Phases, session.Phase{ID: partID("wrph_", plan.RunID, i+1), Name: name, Description: description(phase.Description)})
	}
	return plan, nil
}

// PhaseID returns the id of the phase that a script names, or "" if the plan has no such phase.
func PhaseID(phases []session.Phase, name string) string {
	name = Name(name)
	if i := slices.IndexFunc(phases, func(p session.Phase) bool { return p.Name == name }); i >= 0 {
		return phases[i].ID
	}
	return ""
}

// Name returns the name of a run, a phase or an agent as clients see it: on one line, and cut short.
func Name(text string) string { return oneLine(text, maxName) }

func description(text string) *string {
	text = oneLine(text, maxDescription)
	if text == "" {
		return nil
	}
	return &text
}

func oneLine(text string, characters int) string {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	line := strings.Join(strings.FieldsFunc(text, isGap), " ")
	return strings.TrimSpace(fmt.Sprintf("%.*s", characters, line))
}
