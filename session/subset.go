package session

import "slices"

// A ToolName names one of an agent's tools, and its MCP server if it has one.
type ToolName struct{ Server, Name string }

// Keep removes all of the agent's tools but the given ones, which keep their settings.
func (a *Agent) Keep(kept []ToolName) {
	tools := Tools{}
	for _, t := range a.Tools {
		switch t.Type {
		case Toolset:
			t.Configs = a.Tools.standardConfigs(kept)
			t.DefaultConfig.Enabled = new(*t.DefaultConfig.Enabled && slices.ContainsFunc(kept, a.Tools.followsDefault))
		case MCPToolset:
			t.Configs = nil
			t.DefaultConfig.Enabled = new(false)
			for _, k := range kept {
				if k.Server == t.MCPServer && !slices.ContainsFunc(t.Configs, func(c ToolConfig) bool { return c.Name == k.Name }) {
					t.Configs = append(t.Configs, a.Tools.config(MCPToolset, k.Server, k.Name))
				}
			}
		}
		if t.Configs != nil || slices.Contains(kept, ToolName{Name: t.Name}) {
			tools = append(tools, t)
		}
	}
	a.Tools = tools
	a.MCPServers = slices.DeleteFunc(slices.Clone(a.MCPServers), func(server MCPServer) bool {
		return !slices.ContainsFunc(kept, func(k ToolName) bool { return k.Server == server.Name })
	})
}

// followsDefault reports whether a tool is one that no config can name, such as
// a device's. Such tools are all kept or all removed.
func (ts Tools) followsDefault(k ToolName) bool {
	return k.Server == "" && k.Name != GetEvents && !slices.Contains(StandardTools, k.Name) && !slices.ContainsFunc(ts, func(t Tool) bool { return t.Name == k.Name })
}

func (ts Tools) standardConfigs(kept []ToolName) (configs []ToolConfig) {
	for _, name := range StandardTools {
		c := ts.Config(name)
		c.Type = name
		c.Enabled = new(*c.Enabled && slices.Contains(kept, ToolName{Name: name}))
		if c.URLSources != nil {
			c.URLSources = new(*c.URLSources)
			c.URLSources.ClientToolResults = c.URLSources.ClientToolResults.among(kept)
		}
		configs = append(configs, c)
	}
	return configs
}

// among returns the source without the tools that are not kept.
func (s *URLSource) among(kept []ToolName) *URLSource {
	if s == nil || s.Tools == nil {
		return s
	}
	tools := slices.DeleteFunc(slices.Clone(s.Tools), func(t ToolReference) bool { return !slices.Contains(kept, ToolName{Name: t.Name}) })
	if len(tools) == 0 {
		return &URLSource{Type: map[string]string{"only": "none", "except": "all"}[s.Type]}
	}
	return &URLSource{Type: s.Type, Tools: tools}
}
