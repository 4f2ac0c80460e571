package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/guides"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// A setupCall readies the main sandbox for a thread's next call: it clones the
// repositories, surveys the workdir or writes a spill. It takes the same path as a
// model's call, so crashes, interrupts and lost sandboxes need no second treatment.
// Its entries are private, and it is always safe to repeat.
//
// It is the data of a [session.SetupStarted] entry.
type setupCall struct {
	Spill  string `json:"spill,omitempty"`  // the call whose result to write to a file
	Survey bool   `json:"survey,omitempty"` // it looks for the guides of a project that an operator has put in the workdir

	// List makes the entry begin a listing of these stdio servers, and not a setup call.
	List []MCPServer `json:"list,omitempty"`
}

func (c *setupCall) clones() bool { return c != nil && c.Spill == "" && !c.Survey }

// setupEnd is the data of a [session.SetupFinished] entry.
type setupEnd struct {
	ID       string          `json:"id"`
	Ran      bool            `json:"ran,omitempty"` // if not, it is still due
	Failures []clone.Failure `json:"failures,omitempty"`
	Notes    []string        `json:"notes,omitempty"`
	guides.Found
	Unwritten string `json:"unwritten,omitempty"` // what to tell the model if a spill failed
}

// A project is what belongs in the main sandbox's workdir, and what was found there.
type project struct {
	Repositories []wire.Resource
	Missing      []wire.Resource // those that are not in the workdir
	CloneTried   bool            // each turn tries them once

	// A survey is due once an operator has used the main hand ahead of the first turn, as
	// "wakeful run --dir" does to fill the workdir.
	CanSurvey bool // the sandbox has the tool for it
	SurveyDue bool

	// SurveyFirst lets the survey go ahead of the first request, once. The sandbox is
	// running then, so the model does not wait for one to start.
	SurveyFirst bool

	Guides guides.Found
}

func (p *project) cloneAgain() {
	p.Missing = p.Repositories
	p.CloneTried = false
}

func (l *ledger) applySetup(e session.Entry) {
	p := &l.Project
	switch e.Type {
	case session.Created:
		created := wire.As[wire.Created](e.Private)
		p.Repositories = wire.OfType(created.Resources, wire.RepositoryResource)
		p.CanSurvey = created.Surroundings != nil && created.Surroundings.System != ""
		p.cloneAgain()
	case session.Forked:
		p.cloneAgain()
	case session.OperatorResult:
		from := wire.As[origin](e.Private)
		if p.CanSurvey && l.Turns == 0 && from.Sandbox == "" && from.Instance != "" {
			p.SurveyDue = true
			p.SurveyFirst = true
		}
	case session.RequestStart:
		p.SurveyFirst = false
	case session.SetupStarted:
		p.SurveyFirst = p.SurveyFirst && e.Thread == Operator
		if ln := l.findLane(e.Thread); ln != nil {
			setup := wire.As[setupCall](e.Private)
			c := &sandboxCall{SandboxCall: SandboxCall{ID: e.ID}, List: setup.List}
			if !c.isListing() {
				c.Setup = &setup
			}
			ln.Calls = slices.Insert(ln.Calls, 0, c)
		}
	case session.SetupFinished:
		if ln := l.findLane(e.Thread); ln != nil {
			l.applySetupEnd(ln, wire.As[setupEnd](e.Private))
		}
	}
}

func (l *ledger) applySetupEnd(ln *lane, end setupEnd) {
	c := ln.call(end.ID)
	ln.close(end.ID)
	l.Project.Guides.Add(end.Found)
	switch {
	case c == nil || c.Setup == nil || !end.Ran:
	case c.Setup.Spill != "":
		ln.endSpill(c.Setup.Spill, end.Unwritten)
	case c.Setup.Survey:
		l.Project.SurveyDue = false
	default:
		l.applyClone(end)
	}
}

func (l *ledger) applyClone(end setupEnd) {
	p := &l.Project
	p.CloneTried = true
	p.Missing = slices.DeleteFunc(slices.Clone(p.Missing), func(repo wire.Resource) bool {
		return !slices.ContainsFunc(end.Failures, func(f clone.Failure) bool { return f.ID == repo.ID })
	})
	var notes []model.Block
	for _, f := range end.Failures {
		notes = append(notes, modeltext.Aside(f.Message))
	}
	for _, note := range end.Notes {
		notes = append(notes, modeltext.Aside(note))
	}
	for _, ln := range l.Lanes {
		ln.CloneNotes = notes
	}
}

// dueSetup returns the setup call that must come before a call, or nil.
func (l *ledger) dueSetup(ln *lane, c *sandboxCall, b *box) *setupCall {
	switch {
	case c.Setup != nil || !b.isMain():
	case b.Instance.ID == "": // what is due depends on whether the next instance's files are new
	case len(l.Project.Missing) > 0 && !l.Project.CloneTried:
		return &setupCall{}
	case l.Project.SurveyDue && ln.Thread != Operator && !c.Program:
		return &setupCall{Survey: true}
	case len(ln.Spills) > 0:
		return &setupCall{Spill: ln.Spills[0].Call}
	}
	return nil
}

// startSetup waits instead, if the setup call is a clone that another thread has begun.
func (l *ledger) startSetup(setup *setupCall) Step {
	isCloning := func(ln *lane) bool { return len(ln.Calls) > 0 && ln.Calls[0].Setup.clones() }
	if setup.clones() && slices.ContainsFunc(l.Lanes, isCloning) {
		return Step{}
	}
	return emit(session.NewPrivate(session.SetupStarted, setup))
}

// earlySurvey returns the entry that begins a survey ahead of the session's first request, if one is due.
func (l *ledger) earlySurvey() (_ session.Entry, due bool) {
	if !l.Project.SurveyFirst || l.box("").Instance.ID == "" {
		return session.Entry{}, false
	}
	return session.NewPrivate(session.SetupStarted, setupCall{Survey: true}), true
}

// setupInput is worked out at the last moment, because a sandbox that is replaced
// meanwhile may lack more repositories.
func (l *ledger) setupInput(ln *lane, setup *setupCall) (tool string, input json.RawMessage) {
	switch {
	case setup.Spill != "":
		return "write", ln.spillInput(setup.Spill)
	case setup.Survey:
		return clone.Tool, wire.JSON(clone.Input{Survey: true})
	}
	var in clone.Input
	for _, repo := range l.Project.Missing {
		checkout := cmp.Or(repo.Checkout, &wire.Checkout{})
		in.Repositories = append(in.Repositories, clone.Repository{
			ID:     repo.ID,
			URL:    repo.URL,
			Folder: "." + strings.TrimPrefix(repo.MountPath, wire.Workdir),
			Branch: checkout.Branch,
			Commit: checkout.Commit,
		})
	}
	return clone.Tool, wire.JSON(in)
}

// maxCause bounds what a sandbox, which is not trusted, can put in an error.
const maxCause = 2000

func (l *ledger) recordSetup(c *sandboxCall, o Outcome) []session.Entry {
	end := setupEnd{ID: c.ID, Ran: !c.Stopping && l.box("").Instance.ID == o.Instance.ID}
	var warnings []session.Entry
	switch {
	case !end.Ran:
	case c.Setup.Survey:
		warnings = end.addFindings(o.Result)
	case c.Setup.clones():
		warnings = end.addFailures(l.Project.Missing, o.Result)
		warnings = append(warnings, end.addFindings(o.Result)...)
	case o.Result.IsError:
		end.Unwritten = fmt.Sprintf("%s could not be written after all: %.*s", spillPath(c.Setup.Spill), maxCause, modeltext.Plain(o.Result.Content))
	}
	return append(warnings, session.NewPrivate(session.SetupFinished, end))
}

// addFailures notes which repositories a clone's result reports as failed, and returns a warning for each.
func (end *setupEnd) addFailures(tried []wire.Resource, result *sandbox.Result) (warnings []session.Entry) {
	said := modeltext.Plain(result.Content)
	reported := wire.As[clone.Output]([]byte(said)).Failures
	for _, repo := range tried {
		failure := clone.Failure{ID: repo.ID, Message: said}
		if i := slices.IndexFunc(reported, func(f clone.Failure) bool { return f.ID == repo.ID }); i >= 0 {
			failure = reported[i]
		} else if !result.IsError {
			continue
		}
		if !slices.Contains([]string{"authentication", "forbidden", "not_found", "checkout"}, failure.Kind) {
			failure.Kind = "clone"
		}
		failure.Message = fmt.Sprintf("%s could not be cloned into %s: %.*s", repo.URL, repo.MountPath, maxCause, failure.Message)
		end.Failures = append(end.Failures, failure)
		warnings = append(warnings, sessionWarning(session.ErrorDetail{Type: "repository_" + failure.Kind + "_error", Message: failure.Message, RepositoryURL: repo.URL}))
	}
	return warnings
}

// addFindings notes the guides that a result reports, within limits, since a sandbox is
// not trusted. It returns a warning for each skill that is broken.
func (end *setupEnd) addFindings(result *sandbox.Result) (warnings []session.Entry) {
	out := wire.As[clone.Output]([]byte(modeltext.Plain(result.Content)))
	for _, note := range out.Notes[:min(len(out.Notes), clone.MaxNotes)] {
		end.Notes = append(end.Notes, modeltext.Shorten(note, maxCause))
	}
	end.Listing = modeltext.Shorten(out.Listing, 2*clone.MaxListingBytes)
	if len(out.Instructions) <= clone.MaxInstructionFiles && out.InstructionBytes() <= clone.MaxAllInstructionBytes {
		end.Instructions = out.Instructions
	}
	for _, found := range out.Skills[:min(len(out.Skills), clone.MaxSkills)] {
		if found.Problem == "" {
			end.Skills = append(end.Skills, found)
			continue
		}
		message := fmt.Sprintf("The skill at %.500s is left out: %.500s", found.Path, found.Problem)
		warnings = append(warnings, sessionWarning(session.ErrorDetail{Type: "unknown_error", Message: message}))
	}
	return warnings
}

// sessionWarning returns a warning that the session's stream shows, whichever thread logs it.
func sessionWarning(detail session.ErrorDetail) session.Entry {
	warning := session.Warning(detail)
	warning.Surfaced = true
	return warning
}
