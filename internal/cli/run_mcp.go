package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/mcpjson"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// The values of --mcp that name no server.
const allServers, noServers = "all", "none"

// projectServers are the MCP servers that a project's .mcp.json offers. Whoever wrote the
// project chose them, so none is used until the user has approved it.
type projectServers struct {
	chosen   []string // by --mcp
	approved []session.MCPServer
}

func (p *projectServers) addFlags(f *pflag.FlagSet) {
	f.StringSliceVar(&p.chosen, "mcp", nil, "use these `servers` of the project's "+mcpjson.File+" without asking: names, all or none")
}

// approve reads the project's servers, and has the flag or the user choose among them.
func (p *projectServers) approve(ctx context.Context, dir string, screen *terminal.Screen) error {
	switch {
	case slices.Equal(p.chosen, []string{noServers}), dir == "" && len(p.chosen) == 0:
		return nil
	case dir == "":
		return errors.New("--mcp needs --dir, which names the project that has " + mcpjson.File)
	}
	servers, err := readProjectServers(dir)
	switch {
	case err != nil && len(p.chosen) > 0:
		return fmt.Errorf("--mcp: %s: %w", mcpjson.File, err)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		screen.Note("the project's %s is not used: %v", mcpjson.File, err)
		return nil
	}
	for _, name := range p.chosen {
		if name != allServers && !slices.ContainsFunc(servers, func(s mcpjson.Server) bool { return s.Name == name }) {
			return fmt.Errorf("--mcp: %s has no server named %s", mcpjson.File, wire.Quote(name))
		}
	}
	for _, server := range servers {
		approved, err := p.decide(ctx, server, screen)
		if err != nil {
			return err
		}
		if approved {
			p.approved = append(p.approved, server.MCPServer)
		}
	}
	return nil
}

func (p *projectServers) decide(ctx context.Context, server mcpjson.Server, screen *terminal.Screen) (approved bool, _ error) {
	name := wire.Quote(server.Name)
	named := slices.Contains(p.chosen, server.Name)
	switch {
	case server.Problem != nil && named:
		return false, fmt.Errorf("--mcp: the server %s cannot be used: %w", name, server.Problem)
	case len(p.chosen) > 0 && !named && !slices.Contains(p.chosen, allServers):
		return false, nil
	case server.Problem != nil:
		screen.Note("left out the MCP server %s of %s: %v", name, mcpjson.File, server.Problem)
		return false, nil //nolint:nilerr // the other servers can still be used
	case len(p.chosen) == 0 && !terminal.IsInteractive():
		screen.Note("left out the MCP server %s of %s, since nobody approved it; --mcp does", name, mcpjson.File)
		return false, nil
	}
	if command, stdio := server.Command(); stdio {
		screen.Note("The project's MCP server %s runs this in the sandbox:\n  %s", name, command)
	} else {
		screen.Note("The project's MCP server %s is outside the sandbox, and gets what the agent sends it:\n  %s", name, server.URL)
	}
	for _, note := range server.Notes {
		screen.Note("  Note: %s.", note)
	}
	if len(p.chosen) > 0 {
		return true, nil
	}
	answer, err := terminal.Question(ctx, "Use it? [y/N] ")
	return terminal.IsYes(answer), err
}

// readProjectServers follows no link out of the project.
func readProjectServers(dir string) ([]mcpjson.Server, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(mcpjson.File)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := root.Open(mcpjson.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, mcpjson.MaxSize+1))
	if err != nil {
		return nil, err
	}
	return mcpjson.Parse(data)
}

// addTo gives a new session the approved servers, beside its agent's own. Their tools get the
// default policy of the agent's standard tools, which is what --ask and --auto set.
func (p *projectServers) addTo(ctx context.Context, c *client.Conversation, created gjson.Result) error {
	if len(p.approved) == 0 {
		return nil
	}
	agent := wire.As[session.Agent]([]byte(created.Get("agent").Raw))
	policy := &session.PermissionPolicy{Type: session.AlwaysAsk}
	if standard := agent.Tools.Config("").Policy; standard != nil {
		policy = standard
	}
	for _, server := range p.approved {
		if slices.ContainsFunc(agent.MCPServers, func(own session.MCPServer) bool { return own.Name == server.Name }) {
			c.Screen.Note("the agent has its own MCP server %s, which is used instead", wire.Quote(server.Name))
			continue
		}
		agent.MCPServers = append(agent.MCPServers, server)
		agent.Tools = append(agent.Tools, session.Tool{Type: session.MCPToolset, MCPServer: server.Name, DefaultConfig: session.ToolSettings{Policy: policy}})
	}
	update := client.Fields{"agent": client.Fields{"tools": agent.Tools, "mcp_servers": agent.MCPServers}}
	if _, err := c.Post(ctx, client.Sessions.At(c.SessionID), update); err != nil {
		return fmt.Errorf("add the servers of %s: %w", mcpjson.File, client.Explain(err))
	}
	return nil
}
