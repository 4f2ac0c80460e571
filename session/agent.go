package session

import (
	"encoding/json"
	"strings"
)

// An Agent is the configuration that a session runs. A session starts with a copy of
// one version of an agent, and an [Update] may replace it.
type Agent struct {
	Type              string      `json:"type"`
	ID                string      `json:"id"`
	Version           int         `json:"version"`
	Name              string      `json:"name"`
	Description       *string     `json:"description"`
	Model             ModelConfig `json:"model"`
	System            *string     `json:"system"` // the system prompt
	Tools             Tools       `json:"tools"`
	MCPServers        []MCPServer `json:"mcp_servers"`
	Skills            Skills      `json:"skills"`
	Multiagent        *Multiagent `json:"multiagent"`
	ExecutionIdentity Tag         `json:"execution_identity"`
}

// ModelConfig chooses a model and how it is run.
type ModelConfig struct {
	ID           string  `json:"id" is:"required,min=1,max=256"`
	Speed        string  `json:"speed" is:"oneof=standard|fast"`
	Effort       *Effort `json:"effort,omitempty"`
	InferenceGeo string  `json:"inference_geo,omitempty" is:"max=64"`
}

// Effort says how hard a model works.
type Effort struct {
	Type string `json:"type" is:"required,oneof=low|medium|high|xhigh|max"`
}

// An MCPServer is a server whose tools an agent may be given. Its URL is that of a remote
// server, or else [StdioPrefix] and a command.
type MCPServer struct {
	Type string `json:"type" is:"required,oneof=url"`
	Name string `json:"name" is:"required,min=1,max=255"`
	URL  string `json:"url" is:"required,max=2048"`
}

// StdioPrefix begins the URL of an MCP server that runs in the session's main sandbox, as in
// "stdio:npx -y @playwright/mcp". The API has no other field that could hold the command.
const StdioPrefix = "stdio:"

// Command returns the bash command that starts the server, if it is a stdio server.
func (s MCPServer) Command() (command string, stdio bool) {
	command, stdio = strings.CutPrefix(s.URL, StdioPrefix)
	if !stdio {
		return "", false
	}
	return strings.TrimSpace(command), true
}

// A SkillRef is one of an agent's skills. In a session it names a version by its id.
type SkillRef struct {
	Type    string `json:"type" is:"required,oneof=custom|anthropic"`
	SkillID string `json:"skill_id" is:"required,min=1,max=64"`
	Version string `json:"version" is:"min=1,max=64"`
}

// Skills is a list that is never null.
type Skills []SkillRef

// MarshalJSON implements [json.Marshaler].
func (s Skills) MarshalJSON() ([]byte, error) { return json.Marshal(append([]SkillRef{}, s...)) }
