package harness_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// runOutside carries out a transcript's commands for what needs no sandbox.
func (p *play) runOutside(verb, rest string) {
	switch words := strings.Fields(rest); verb {
	case "lists": // SERVER TOOL…, where !TOOL is one that is dropped
		var o harness.Outcome
		for _, name := range words[1:] {
			if dropped, ok := strings.CutPrefix(name, "!"); ok {
				o.Dropped = append(o.Dropped, dropped)
			} else {
				o.Tools = append(o.Tools, model.Tool{Name: name, InputSchema: []byte(`{"type":"object"}`)})
			}
		}
		p.discovered(words[0], o)
	case "unlisted":
		p.discovered(words[0], harness.Outcome{Err: &harness.Fault{Message: "no", Auth: slices.Contains(words, "auth")}})
	case "fault":
		p.record(harness.Outcome{Err: &harness.Fault{Message: "it broke", Sent: rest == "sent"}})
	case "refuses": // a call on the sandbox
		result := &sandbox.Result{Content: []model.Block{model.TextBlock(rest)}, IsError: true}
		p.record(harness.Outcome{Instance: harness.Instance{ID: p.action.Execute.Instance}, Result: result, Unchanged: true})
	case "floods":
		rest = strings.Repeat("x", 100_001)
		fallthrough
	default:
		p.record(harness.Outcome{Result: &sandbox.Result{Content: []model.Block{model.TextBlock(rest)}}})
	}
}

func (p *play) discovered(server string, o harness.Outcome) {
	for _, a := range p.state.Next().Do {
		if a.Discover != nil && a.Discover.Name == server {
			p.action = a
			p.record(o)
			return
		}
	}
	p.t.Fatalf("no one has asked %s for its tools", server)
}

func TestAliasesAreFitDistinctAndIndependent(t *testing.T) {
	fit := regexp.MustCompile(`^[\w-]{1,64}$`)
	name := rapid.OneOf(rapid.StringMatching(`[ab._é]{1,5}`), rapid.StringMatching(`a{150}[ab]`))
	rapid.Check(t, func(t *rapid.T) {
		servers := rapid.SliceOfNDistinct(name, 1, 4, rapid.ID).Draw(t, "servers")
		tools := rapid.SliceOfNDistinct(name, 1, 8, rapid.ID).Draw(t, "tools")
		all := aliases(servers, tools)
		if distinct := slices.Compact(slices.Sorted(slices.Values(all))); len(distinct) != len(servers)*len(tools) {
			t.Fatalf("aliases repeat: %q", all)
		}
		for _, alias := range all {
			if !fit.MatchString(alias) {
				t.Fatalf("no model takes %q", alias)
			}
		}
		if alone := aliases(servers[:1], tools[:1]); alone[0] != all[0] {
			t.Fatalf("%q became %q among other tools", alone[0], all[0])
		}
	})
}

// aliases returns the names that a model gets for these tools on each server.
func aliases(servers, tools []string) (names []string) {
	var agent wire.SessionAgent
	for _, server := range servers {
		agent.MCPServers = append(agent.MCPServers, session.MCPServer{Name: server})
	}
	state := harness.Default(harness.Setup{})
	state.Apply(session.NewPrivate(session.Created, wire.Created{Agent: agent}))
	state.Apply(session.NewEvent(session.StatusRunning, nil))
	state.Apply(session.NewEvent(session.ThreadRunning, nil))
	state.Apply(session.NewEvent(session.UserMessage, session.Message{}))
	for _, a := range state.Next().Do {
		o := harness.Outcome{ID: a.ID}
		for _, tool := range tools {
			o.Tools = append(o.Tools, model.Tool{Name: tool})
		}
		for _, alias := range gjson.GetBytes(state.Record(o)[0].Private, "tools.#.alias").Array() {
			names = append(names, alias.Str)
		}
	}
	return names
}
