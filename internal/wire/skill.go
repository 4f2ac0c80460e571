package wire

import "github.com/wakeful/wakeful/session"

// The sources of skills.
const (
	CustomSkill    = "custom"
	AnthropicSkill = "anthropic" // the operator installs these for all tenants
)

// Latest stands for a skill's newest version.
const Latest = "latest"

// MaxSkills is how many a session may have.
const MaxSkills = 500

// A Skill is a folder of instructions and files that has versions.
type Skill struct {
	Type          string      `json:"type"`
	ID            string      `json:"id"`
	DisplayName   string      `json:"display_name"`
	Source        session.Tag `json:"source"`
	LatestVersion string      `json:"latest_version_id"`
	CreatedAt     Time        `json:"created_at"`
	UpdatedAt     Time        `json:"updated_at"`
}

// A SkillVersion is one upload of a skill. It never changes.
type SkillVersion struct {
	Type        string `json:"type"`
	ID          string `json:"id" is:"required,min=1,max=64"`
	SkillID     string `json:"skill_id" is:"required,min=1,max=64"`
	Name        string `json:"name" is:"required,min=1,max=64"`
	Description string `json:"description" is:"required,max=1024"`
	CreatedAt   Time   `json:"created_at"`
}
