package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// repos follows the session's repositories.
type repos struct {
	all     []wire.Resource
	missing []wire.Resource // from the workspace
	tried   bool            // each turn tries them once
}

// describe is for the system prompt.
func (r *repos) describe() string {
	if len(r.all) == 0 {
		return ""
	}
	lines := []string{"These git repositories are cloned into your sandbox. git fetch, pull and push need no credentials from you."}
	for _, repo := range r.all {
		lines = append(lines, fmt.Sprintf("- %s, in %s", repo.URL, repo.MountPath))
	}
	return strings.Join(lines, "\n")
}

func (r *repos) input() json.RawMessage {
	var in clone.Input
	for _, repo := range r.missing {
		checkout := cmp.Or(repo.Checkout, &wire.Checkout{})
		in.Repositories = append(in.Repositories, clone.Repository{
			ID: repo.ID, URL: repo.URL, Folder: "." + strings.TrimPrefix(repo.MountPath, wire.Workdir), Branch: checkout.Branch, Commit: checkout.Commit,
		})
	}
	return wire.JSON(in)
}

// maxCause bounds what a hand, which is not trusted, can put in an error.
const maxCause = 2000

// failures reads a clone's result, and returns the events that tell of it too.
func (r *repos) failures(result *sandbox.Result) (failures []clone.Failure, events []session.Entry) {
	said := textOf(result.Content)
	reported := wire.As[clone.Output]([]byte(said)).Failures
	for _, repo := range r.missing {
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
		failures = append(failures, failure)
		warning := wire.Warning(wire.ErrorDetail{Type: "repository_" + failure.Kind + "_error", Message: failure.Message, RepositoryURL: repo.URL})
		warning.Surfaced = true // whichever thread found it, it is the session's
		events = append(events, warning)
	}
	return failures, events
}

// findings adds to end what a clone's result reports, within limits, since a hand is not
// trusted. It returns a warning for each skill that is broken.
func (end *choreEnd) findings(result *sandbox.Result) (warnings []session.Entry) {
	out := wire.As[clone.Output]([]byte(textOf(result.Content)))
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
		warning := wire.Warning(wire.ErrorDetail{Type: "unknown_error", Message: fmt.Sprintf("The skill at %.500s is left out: %.500s", found.Path, found.Problem)})
		warning.Surfaced = true
		warnings = append(warnings, warning)
	}
	return warnings
}

func (s *state) cloned(end choreEnd) {
	r := &s.repos
	r.tried = true
	r.missing = slices.DeleteFunc(slices.Clone(r.missing), func(repo wire.Resource) bool {
		return !slices.ContainsFunc(end.Failures, func(f clone.Failure) bool { return f.ID == repo.ID })
	})
	var notes []model.Block
	for _, f := range end.Failures {
		notes = append(notes, modeltext.Aside(f.Message))
	}
	for _, note := range end.Notes {
		notes = append(notes, modeltext.Aside(note))
	}
	for _, t := range s.workers() {
		t.uncloned = notes
	}
}
