package manifest

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestACommandBecomesAStdioURL(t *testing.T) {
	agentWith := func(server string) string {
		return "type: agent\nname: a\nmodel: m\ntools: [{type: mcp_toolset, mcp_server_name: s}]\nmcp_servers:\n  - name: s\n" + server
	}
	text := agentWith("    command: A=$B npx -y server\n")
	plan := planOf(t, text, gjson.Result{})
	if got, want := gjson.GetBytes(plan.Body, "mcp_servers").Raw, `[{"name":"s","type":"url","url":"stdio:A=$B npx -y server"}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if changes := planOf(t, text, plan.Object).Changes; len(changes) > 0 {
		t.Errorf("applying it again changes %v", changes)
	}
	for server, want := range map[string]string{
		"    command: npx\n    args: [-y]\n":          "line 7: mcp_servers[0].command: must be the whole command",
		"    command: [npx]\n":                        "line 7: mcp_servers[0].command: must be the whole command",
		"    command: npx\n    url: https://a.test\n": "line 8: mcp_servers[0].url: a server has a url or a command",
		"    command: npx\n    type: http\n":          "line 8: mcp_servers[0].type: must be stdio",
		"    command: " + strings.Repeat("x", 3000):   "line 7: mcp_servers[0].url",
	} {
		if _, err := Parse("f.yaml", []byte(agentWith(server))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q gives %v, want %s", server, err, want)
		}
	}
}
