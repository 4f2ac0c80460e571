package wire

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/session"
)

// inherit fills in the settings that were left out.
func inherit(s *session.ToolSettings, from session.ToolSettings) {
	s.Enabled = cmp.Or(s.Enabled, from.Enabled)
	s.Policy = cmp.Or(s.Policy, from.Policy)
}

var toolName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)

// ValidToolName reports whether models accept a tool of this name.
func ValidToolName(name string) bool { return toolName.MatchString(name) }

func finishTool(t *session.Tool) error {
	if t.Type == session.CustomTool {
		if !ValidToolName(t.Name) {
			return Invalid("name", "must be 1 to 128 letters, digits, underscores or hyphens, not %s", Quote(t.Name))
		}
		return Within("input_schema", checkSchema(gjson.ParseBytes(t.InputSchema)))
	}
	policy := session.AlwaysAllow
	if t.Type == session.MCPToolset {
		policy = session.AlwaysAsk
	}
	inherit(&t.DefaultConfig, session.ToolSettings{Enabled: new(true), Policy: &session.PermissionPolicy{Type: policy}})
	t.Configs = append([]session.ToolConfig{}, t.Configs...)
	for _, c := range t.Given {
		t.Configs = append(t.Configs, session.ToolConfig{Name: c.Name, ToolSettings: c.ToolSettings})
	}
	for i := range t.Configs {
		c := &t.Configs[i]
		if slices.ContainsFunc(t.Configs[:i], func(o session.ToolConfig) bool { return o.Name == c.Name }) {
			return Invalid(fmt.Sprintf("configs[%d].name", i), "%q is configured twice", c.Name)
		}
		inherit(&c.ToolSettings, t.DefaultConfig)
	}
	return nil
}

// replaceTools replaces an agent's tools and its MCP servers, each only if it is given.
func replaceTools(a *SessionAgent, tools Opt[session.Tools], servers Opt[[]session.MCPServer]) error {
	if servers.Set {
		a.MCPServers = append([]session.MCPServer{}, servers.Value...)
	}
	if tools.Set {
		a.Tools = append(session.Tools{}, tools.Value...)
	}
	return cmp.Or(checkTools(a.Tools), checkMCP(a))
}

func checkTools(ts session.Tools) error {
	for i, t := range ts {
		path := fmt.Sprintf("tools[%d]", i)
		// A toolset has no name, so this finds a second one too.
		twice := slices.ContainsFunc(ts[:i], func(o session.Tool) bool { return o.Name == t.Name && o.MCPServer == t.MCPServer })
		_, enabled := ts.Standard(t.Name)
		switch {
		case twice && t.Type != session.CustomTool:
			return Invalid(path, "the toolset appears twice")
		case twice:
			return Invalid(path+".name", "another tool is named %q too", t.Name)
		case enabled && slices.Contains(session.StandardTools, t.Name):
			return Invalid(path+".name", "the toolset has a tool named %q too; disable that one or rename this", t.Name)
		}
	}
	return Within("tools", checkURLSources(ts.Config(session.WebFetch).URLSources, ts))
}

func checkMCPServer(s *session.MCPServer) error {
	const example = `"stdio:npx -y @playwright/mcp"`
	command, stdio := s.Command()
	switch {
	case !stdio && !strings.Contains(s.URL, "://"):
		return Invalid("url", "must be a URL such as https://example.com/path, or a command for the sandbox such as %s", example)
	case !stdio:
		return checkEndpoint("url", s.URL)
	case command == "" || strings.HasPrefix(command, "//"):
		return Invalid("url", "must have a command right after the colon, as in %s", example)
	case strings.ContainsRune(command, 0):
		return Invalid("url", "must not hold a NUL byte, which no command can")
	}
	return nil
}

// checkMCP makes sure that an agent's servers and MCP toolsets pair up.
func checkMCP(a *SessionAgent) error {
	for i, s := range a.MCPServers {
		path := fmt.Sprintf("mcp_servers[%d]", i)
		if slices.ContainsFunc(a.MCPServers[:i], func(o session.MCPServer) bool { return o.Name == s.Name }) {
			return Invalid(path+".name", "another server is named %s too", Quote(s.Name))
		}
		if !slices.ContainsFunc(a.Tools, func(t session.Tool) bool { return t.MCPServer == s.Name }) {
			return Invalid(path, "no mcp_toolset in tools names the server %s; add one, or remove the server", Quote(s.Name))
		}
	}
	for i, t := range a.Tools {
		if t.Type == session.MCPToolset && !slices.ContainsFunc(a.MCPServers, func(s session.MCPServer) bool { return s.Name == t.MCPServer }) {
			return Invalid(fmt.Sprintf("tools[%d].mcp_server_name", i), "mcp_servers has no server named %s", Quote(t.MCPServer))
		}
	}
	return nil
}
