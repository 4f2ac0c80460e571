package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// expandCommands rewrites each MCP server that is written as {name, command} to the API's
// spelling, which holds the command in a URL.
func expandCommands(body *yaml.Node) error {
	servers := field(body, "mcp_servers")
	if servers == nil || servers.Kind != yaml.SequenceNode {
		return nil
	}
	for i, server := range servers.Content {
		command := field(server, "command")
		if command == nil {
			continue
		}
		path := fmt.Sprintf("mcp_servers[%d]", i)
		given := field(server, "type")
		switch {
		case command.Kind != yaml.ScalarNode || command.ShortTag() == "!!null" || strings.TrimSpace(command.Value) == "",
			field(server, "args") != nil || field(server, "env") != nil:
			return wire.Invalid(path+".command", "must be the whole command as one text, such as `DEBUG=1 npx -y @playwright/mcp`, with no args or env")
		case field(server, "url") != nil:
			return wire.Invalid(path+".url", "a server has a url or a command, and not both")
		case given != nil && given.Value != "stdio":
			return wire.Invalid(path+".type", "must be stdio or left out, since the server has a command")
		}
		text := func(value string) *yaml.Node {
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Line: command.Line}
		}
		expanded := without(server, "", []string{"type", "command"})
		url := session.StdioPrefix + strings.TrimSpace(command.Value)
		expanded.Content = slices.Concat(expanded.Content, []*yaml.Node{text("type"), text("url"), text("url"), text(url)})
		servers.Content[i] = expanded
	}
	return nil
}
