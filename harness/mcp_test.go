package harness_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A stored session has a listing without instructions, and a prefix in an earlier release's words.
func TestAStoredPrefixStandsUntilTheToolsChange(t *testing.T) {
	const stored = `{"name":"search","description":"d","input_schema":{"type":"object","title":"t"},"alias":"mcp__docs__search"}`
	for _, c := range []struct {
		name, schema string
		changed      bool
	}{
		{"the same list", `{"type":"object","title":"t"}`, false},
		{"keys in another order", `{"title":"t","type":"object"}`, false},
		{"another schema", `{"type":"object","title":"u"}`, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			state := harness.Default(harness.Setup{})
			for _, e := range []session.Entry{
				session.NewPrivate(session.Created, wire.Created{Agent: (&play{t: t}).agentWith("{mcp:docs}")}),
				session.NewPrivate(session.MCPTools, json.RawMessage(`{"server":"docs","tools":[`+stored+`]}`)),
				session.NewPrivate(session.Prefix, json.RawMessage(`{"system":"Earlier words."}`)),
				session.NewEvent(session.StatusRunning, nil),
				session.NewEvent(session.ThreadRunning, nil),
				session.NewEvent(session.UserMessage, session.Message{}),
			} {
				state.Apply(e)
			}
			tool := model.Tool{Name: "search", Description: "d", InputSchema: []byte(c.schema)}
			recorded := state.Record(harness.Outcome{ID: state.Next().Do[0].ID, Tools: []model.Tool{tool}, Instructions: "Search first."})
			if repeated := strings.Contains(string(recorded[0].Private), "search"); repeated != c.changed {
				t.Errorf("the listing is logged as %s", recorded[0].Private)
			}

			var types []string
			for entries := recorded; len(entries) > 0 && !slices.Contains(types, session.RequestStart); entries = state.Next().Emit {
				for _, e := range entries {
					state.Apply(e)
					types = append(types, e.Type)
				}
			}
			if !slices.Contains(types, session.RequestStart) || slices.Contains(types, session.Prefix) != c.changed {
				t.Errorf("the entries are %q", types)
			}
		})
	}
}
