package api

// Clients that were written for the beta skills-2025-10-02, such as the worker of
// the ant CLI, know a skill's version by a number: the time of its upload in
// microseconds. Such a number is accepted wherever a version is named, and a
// request with that beta's header is answered with that beta's fields too.

import (
	"errors"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/service/skills"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

const datedSkillsBeta = "skills-2025-10-02"

func (r *request) wantsDatedSkills() bool {
	return strings.Contains(strings.Join(r.Header.Values("Anthropic-Beta"), ","), datedSkillsBeta)
}

// showSkill returns a skill in the form that the request asks for.
func (r *request) showSkill(v store.View, s *wire.Skill) (any, error) {
	if !r.wantsDatedSkills() {
		return s, nil
	}
	var number *string // none once every version has been deleted
	latest, err := store.SkillVersions(s.ID).Get(v, s.LatestVersion)
	if err == nil {
		number = new(skills.Number(latest))
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	return struct {
		*wire.Skill
		DisplayTitle string  `json:"display_title"`
		LatestNumber *string `json:"latest_version"`
		Source       string  `json:"source"`
	}{s, s.DisplayName, number, s.Source.Type}, nil
}

// showSkillVersion returns a version in the form that the request asks for.
func (r *request) showSkillVersion(version *wire.SkillVersion) any {
	if !r.wantsDatedSkills() {
		return version
	}
	return struct {
		*wire.SkillVersion
		Number    string `json:"version"`
		Directory string `json:"directory"`
	}{version, skills.Number(version), version.Name}
}

// numberSkills names the versions of an agent's skills by their numbers. Given
// an id, the ant worker takes the newest version instead of the session's own.
func numberSkills(v store.View, agent *wire.SessionAgent) error {
	agent.Skills = slices.Clone(agent.Skills)
	for i, ref := range agent.Skills {
		version, err := store.SkillVersions(ref.SkillID).Get(v.SkillsOf(ref.Type), ref.Version)
		if errors.Is(err, store.ErrNotFound) {
			continue // it has been deleted
		}
		if err != nil {
			return err
		}
		agent.Skills[i].Version = skills.Number(version)
	}
	return nil
}
