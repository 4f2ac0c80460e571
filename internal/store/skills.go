package store

import "github.com/wakeful/wakeful/internal/wire"

// Installed is where the operator's skills are kept. No tenant can have this name.
const Installed = "(installed)"

// Skills is the table of skills.
var Skills = Table[wire.Skill]{"skill", func(s *wire.Skill) (string, wire.Dates) {
	return s.ID, wire.Dates{CreatedAt: s.CreatedAt}
}}

// SkillVersions returns the table of one skill's versions. Whoever changes it locks the skill first.
func SkillVersions(skillID string) Table[wire.SkillVersion] {
	return Table[wire.SkillVersion]{"skill_version/" + skillID, func(v *wire.SkillVersion) (string, wire.Dates) {
		return v.ID, wire.Dates{CreatedAt: v.CreatedAt}
	}}
}

// SkillsOf returns the view that holds the skills from a source.
func (v View) SkillsOf(source string) View {
	if source == wire.AnthropicSkill {
		v.tenant = Installed
	}
	return v
}

// AddSkillVersion makes an upload a skill's newest version.
func (tx *Tx) AddSkillVersion(s *wire.Skill, version *wire.SkillVersion, u *Upload, files []Content) error {
	s.LatestVersion = version.ID
	s.UpdatedAt = version.CreatedAt
	if err := Skills.Put(tx, s); err != nil {
		return err
	}
	if err := SkillVersions(s.ID).Put(tx, version); err != nil {
		return err
	}
	return tx.keepContents(u, version.ID, files...)
}

// DeleteSkillVersion removes a version with its files.
func (tx *Tx) DeleteSkillVersion(skillID, versionID string) error {
	if err := SkillVersions(skillID).Delete(tx, versionID); err != nil {
		return err
	}
	return tx.trash(versionID)
}

// DeleteSkill removes a skill with all its versions.
func (tx *Tx) DeleteSkill(id string) error {
	if err := Skills.Delete(tx, id); err != nil {
		return err
	}
	versions, err := tx.column(`DELETE FROM objects WHERE workspace_id = $1 AND kind = $2 RETURNING id`, tx.tenant, SkillVersions(id).Kind)
	for _, version := range versions {
		if err == nil {
			err = tx.trash(version)
		}
	}
	return err
}
