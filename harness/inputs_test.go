package harness_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

func playWithStandardTools(t *testing.T, lines ...string) *play {
	p := &play{t: t}
	for _, tool := range []toolspec.Tool{toolspec.Bash, toolspec.Read, toolspec.Grep} {
		p.tools = append(p.tools, sandbox.Tool{Tool: tool.Describe(), ReadOnly: tool.ReadOnly})
	}
	p.run("agent {toolset}")
	for _, line := range lines {
		p.run(line)
	}
	return p
}

func (p *play) entriesOfType(entryType string) []session.Entry {
	return slices.DeleteFunc(slices.Clone(p.log), func(e session.Entry) bool { return e.Type != entryType })
}

func TestACallIsLoggedUnderItsSchemasNames(t *testing.T) {
	for _, c := range []struct{ setup, tool, written, logged string }{
		{"message Go.", "bash", `{"timeout_ms":5,"command":"ls"}`, `{"timeout_ms":5,"command":"ls"}`},
		{"message Go.", "bash", `{"cmd":"ls","description":"List"}`, `{"command":"ls","description":"List"}`},
		{"attach lab & message Go.", "read", `{"path":"a","hand":"lab"}`, `{"file_path":"a","hand":"lab"}`},
		{"attach far worker & message Go.", "bash", `{"command":"ls","timeout_ms":"5","description":"List","hand":"far"}`, `{"command":"ls","timeout_ms":5}`},
		{"attach far worker & message Go.", "read", `{"file_path":"a","offset":2,"limit":2,"hand":"far"}`, `{"file_path":"a","view_range":[2,3]}`},
	} {
		p := playWithStandardTools(t, c.setup, "reply tool_use "+c.tool+" "+c.written)
		call := p.entriesOfType(session.AgentToolUse)[0]
		if got := gjson.GetBytes(call.Body, "input").Raw; got != c.logged {
			t.Errorf("%s was logged as %s, want %s", c.written, got, c.logged)
		}
		if got := gjson.GetBytes(call.Private, "written").Raw; c.written != c.logged && got != c.written {
			t.Errorf("the model is reminded of %s as %s", c.written, got)
		}
	}
}

func TestAWorkerGetsNoInputThatItWouldIgnore(t *testing.T) {
	offersContext := func(p *play) bool {
		prefix := p.entriesOfType(session.Prefix)[0]
		return gjson.GetBytes(prefix.Private, `tools.#(name=="grep").input_schema.properties.context`).Exists()
	}
	if !offersContext(playWithStandardTools(t, "message Go.")) {
		t.Error("a session without a worker is not offered context")
	}
	p := playWithStandardTools(t, "attach far worker & message Go.", `reply tool_use grep {"pattern":"a","-i":true,"hand":"far"}`)
	if offersContext(p) {
		t.Error("a session with a worker is offered context")
	}
	if got := gjson.GetBytes(p.entriesOfType(session.AgentToolUse)[0].Body, "evaluated_permission").Str; got != "deny" {
		t.Errorf("the call's permission is %q", got)
	}
	if result := p.entriesOfType(session.AgentToolResult)[0]; !strings.Contains(string(result.Body), "the fields are pattern, path") {
		t.Errorf("the result is %s", result.Body)
	}
}

func TestAnUpgradeOfTheToolsLogsNoNewPrefix(t *testing.T) {
	p := playWithStandardTools(t, "message Go.", "reply end_turn say Done.")
	for i := range p.tools {
		p.tools[i].Description = "As a later version puts it."
		p.tools[i].InputSchema = json.RawMessage(`{"type":"object"}`)
	}
	p.state = harness.Default(p.setup())
	for _, e := range p.log {
		p.state.Apply(e)
	}
	p.run("message Again.")
	p.run("crash")
	p.run("reply end_turn say Done.")
	if prefixes := p.entriesOfType(session.Prefix); len(prefixes) != 1 {
		t.Errorf("the log has %d prefixes:\n%s", len(prefixes), &p.out)
	}
}
