package session

import (
	"encoding/json"
	"slices"
)

// The types of [Tool].
const (
	Toolset    = "agent_toolset_20260401"
	MCPToolset = "mcp_toolset"
	CustomTool = "custom"
)

// The types of [PermissionPolicy].
const (
	AlwaysAllow = "always_allow"
	AlwaysAsk   = "always_ask"
	Auto        = "auto"
)

// StandardTools names the tools of the standard toolset.
var StandardTools = []string{"bash", "read", "write", "edit", "glob", "grep", WebFetch, WebSearch}

// GetEvents is the tool with which an agent reads its own log. No config names it.
const GetEvents = "get_events"

// The standard tools that run on the server.
const (
	WebFetch  = "web_fetch"
	WebSearch = "web_search"
)

// Tools are an agent's toolsets and custom tools.
type Tools []Tool

// A Tool is the standard toolset, an MCP server's toolset, or one custom tool.
type Tool struct {
	Type string `json:"type" is:"required,oneof=agent_toolset_20260401|mcp_toolset|custom"`

	MCPServer string `json:"mcp_server_name,omitempty" is:"only=mcp_toolset,required,min=1,max=255"`
	mcpConfigs

	DefaultConfig ToolSettings `json:"default_config,omitzero" is:"only=agent_toolset_20260401|mcp_toolset"`
	Configs       []ToolConfig `json:"configs,omitzero" is:"only=agent_toolset_20260401,max=8"`

	Name        string            `json:"name,omitempty" is:"only=custom,required"`
	Description string            `json:"description,omitempty" is:"only=custom,required,min=1,max=100000"`
	InputSchema json.RawMessage   `json:"input_schema,omitempty" is:"only=custom,required"`
	Policy      *PermissionPolicy `json:"permission_policy,omitempty" is:"only=custom"`
}

// ToolSettings say whether a tool is offered, and who may run it. Both fields
// are set once decoded.
type ToolSettings struct {
	Enabled *bool             `json:"enabled"`
	Policy  *PermissionPolicy `json:"permission_policy"`
}

// A PermissionPolicy says whether a call needs a person's confirmation.
type PermissionPolicy struct {
	Type string `json:"type" is:"required,oneof=always_allow|always_ask|auto"`
}

// Standard returns the policy of a tool of the standard toolset, and whether
// the agent has that tool at all.
func (ts Tools) Standard(name string) (policy string, enabled bool) {
	return ts.Config(name).decision()
}

// Config returns the settings of a tool of the standard toolset.
func (ts Tools) Config(name string) ToolConfig { return ts.config(Toolset, "", name) }

// MCP returns the policy of an MCP server's tool, and whether the agent has it.
func (ts Tools) MCP(server, name string) (policy string, enabled bool) {
	return ts.config(MCPToolset, server, name).decision()
}

func (ts Tools) config(toolset, server, name string) ToolConfig {
	for _, t := range ts {
		if t.Type != toolset || t.MCPServer != server {
			continue
		}
		if i := slices.IndexFunc(t.Configs, func(c ToolConfig) bool { return c.Name == name }); i >= 0 {
			return t.Configs[i]
		}
		return ToolConfig{Name: name, ToolSettings: t.DefaultConfig}
	}
	return ToolConfig{Name: name}
}

func (s ToolSettings) decision() (policy string, enabled bool) {
	if s.Policy == nil || s.Enabled == nil {
		return "", false
	}
	return s.Policy.Type, *s.Enabled
}

// mcpConfigs is how a request gives an MCP toolset's configs, which may name any
// tool. It only decodes: when a [Tool] is encoded, its Configs shadow this.
type mcpConfigs struct {
	Given []struct {
		Name string `json:"name" is:"required,min=1,max=128"`
		ToolSettings
	} `json:"configs" is:"only=mcp_toolset,max=1000"`
}

// A ToolConfig overrides the toolset's settings for one tool.
type ToolConfig struct {
	Name string `json:"name" is:"required,oneof=bash|read|write|edit|glob|grep|web_fetch|web_search"`
	Type string `json:"type,omitempty"` // an MCP tool has none
	ToolSettings

	AllowedDomains   []string      `json:"allowed_domains,omitempty" is:"only=web_fetch|web_search,min=1,max=64"`
	BlockedDomains   []string      `json:"blocked_domains,omitempty" is:"only=web_fetch|web_search,min=1,max=64"`
	MaxContentTokens int           `json:"max_content_tokens,omitempty" is:"only=web_fetch,min=1"`
	URLSources       *URLSources   `json:"url_sources,omitempty" is:"only=web_fetch"`
	UserLocation     *UserLocation `json:"user_location,omitempty" is:"only=web_search"`
}

// MarshalJSON adds the null that web_fetch, and no other tool, must show.
func (c ToolConfig) MarshalJSON() ([]byte, error) {
	type plain ToolConfig
	if c.Type != WebFetch {
		return json.Marshal(plain(c))
	}
	return json.Marshal(struct {
		plain
		URLSources *URLSources `json:"url_sources"`
	}{plain(c), c.URLSources})
}

// A UserLocation makes the results of web_search local.
type UserLocation struct {
	Type     string `json:"type" is:"required,oneof=approximate"`
	City     string `json:"city,omitempty" is:"min=1,max=255"`
	Region   string `json:"region,omitempty" is:"min=1,max=255"`
	Country  string `json:"country,omitempty"`
	Timezone string `json:"timezone,omitempty" is:"min=1,max=255"`
}

// URLSources say where web_fetch must have seen a URL to fetch it.
type URLSources struct {
	UserInput         *URLSource `json:"user_input"`
	ClientToolResults *URLSource `json:"client_tool_results"`
	ServerToolResults *URLSource `json:"server_tool_results"`
}

// A URLSource selects the tools whose results count. A nil one selects all.
type URLSource struct {
	Type  string          `json:"type" is:"required,oneof=all|none|only|except"`
	Tools []ToolReference `json:"tools,omitempty" is:"only=only|except,required,min=1,max=128"`
}

// A ToolReference names a tool in a [URLSource].
type ToolReference struct {
	Type string `json:"type" is:"required,oneof=tool_reference"`
	Name string `json:"name" is:"required,min=1,max=128"`
}

// Has reports whether a tool is selected.
func (s *URLSource) Has(tool string) bool {
	if s == nil {
		return true
	}
	listed := slices.ContainsFunc(s.Tools, func(t ToolReference) bool { return t.Name == tool })
	return listed != (s.Type == "all" || s.Type == "except")
}
