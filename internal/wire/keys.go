package wire

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"
)

// A Role says what a key may do in its tenant.
type Role string

// The roles.
const (
	ReadOnly Role = "read-only" // may only GET
	Member   Role = "member"    // also manages the tenant's keys
	Admin    Role = "admin"     // also manages the workspace's keys
	Worker   Role = "worker"    // may only serve the sessions of one self-hosted environment
	Harness  Role = "harness"   // may only serve the sessions of one remote harness
)

// A Workspace is a tenant. Its id is the name that the operator chose.
type Workspace struct {
	Type      string  `json:"type"`
	ID        string  `json:"id"`
	CreatedAt Time    `json:"created_at"`
	Storage   Storage `json:"storage"`
}

// A Key describes an API key, without its secret.
type Key struct {
	Type          string `json:"type"`
	ID            string `json:"id"`
	Name          string `json:"name"`
	Workspace     string `json:"workspace"`
	Role          Role   `json:"role"`
	EnvironmentID string `json:"environment_id,omitempty"` // a worker's
	Harness       string `json:"harness,omitempty"`        // the name of the remote harness that it serves
	Operator      bool   `json:"operator"`                 // it is the server's first key
	Hint          string `json:"hint"`                     // the key's end; empty for the operator's, which may be short
	RateLimit     *int   `json:"rate_limit"`               // requests a minute; nil for the server's limit
	CreatedAt     Time   `json:"created_at"`
	RevokedAt     *Time  `json:"revoked_at"`
}

// A CreatedKey is the only reply that shows a key's secret.
type CreatedKey struct {
	Key
	Secret           string `json:"secret"`
	WorkspaceCreated bool   `json:"workspace_created"`
}

// CreateKey is the body that creates a key.
type CreateKey struct {
	Name          string  `json:"name" is:"max=100"`
	Workspace     *string `json:"workspace"`
	Role          Role    `json:"role,omitempty" is:"oneof=admin|member|read-only|worker|harness"`
	EnvironmentID string  `json:"environment_id,omitempty" is:"min=1,max=128"`
	Harness       string  `json:"harness,omitempty" is:"min=1"`
	RateLimit     *int    `json:"rate_limit" is:"min=1,max=1000000"`
}

// Lower case only, so that no two workspaces look alike.
var workspaceID = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// CheckWorkspace refuses a name that no workspace can have.
func CheckWorkspace(name string) error {
	if !workspaceID.MatchString(name) {
		return Invalid("workspace", "must be 1 to 64 of a-z, 0-9, - and _, and begin with a letter or digit")
	}
	return nil
}

func (p *CreateKey) finish() error {
	if strings.ContainsFunc(p.Name, unicode.IsControl) {
		return Invalid("name", "must be one line, with no control characters")
	}
	if p.Role == "" && p.EnvironmentID != "" {
		p.Role = Worker
	}
	if p.Role == "" && p.Harness != "" {
		p.Role = Harness
	}
	p.Role = cmp.Or(p.Role, Member)
	if (p.Role == Worker) != (p.EnvironmentID != "") {
		return Invalid("environment_id", "goes with the role worker, and only with that")
	}
	if (p.Role == Harness) != (p.Harness != "") {
		return Invalid("harness", "goes with the role harness, and only with that")
	}
	if p.Role == Harness {
		if err := CheckHarnessName("harness", p.Harness); err != nil {
			return err
		}
	}
	if p.Workspace == nil {
		return nil
	}
	return CheckWorkspace(*p.Workspace)
}
