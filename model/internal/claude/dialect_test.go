package claude

import (
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

func TestAKeyThatSpansWorkspaces(t *testing.T) {
	s := standin.New(standin.Config{Workspace: "wrkspc_1"})
	_, err := serve(t, Config{}, s).Generate(t.Context(), ask("hi"), nil)
	_ = wantError(t, err, model.Rejected, "set WAKEFUL_ANTHROPIC_WORKSPACE_ID")
	_, err = serve(t, Config{Name: "team"}, s).Generate(t.Context(), ask("hi"), nil)
	_ = wantError(t, err, model.Rejected, "set the workspace-id of the provider team")
	step(t, serve(t, Config{WorkspaceID: "wrkspc_1"}, s), ask("hi"))
}

func TestARefusedSchemaIsMendedTheSameWayAfterARestart(t *testing.T) {
	s, req := replying(), ask("$ a\n$ b")
	req.Tools[0].InputSchema = json.RawMessage(`{"type":"object","oneOf":[{"properties":{"command":{"type":"string","required":true}}}]}`)
	p := serve(t, Config{}, s)
	step(t, p, req)
	step(t, p, req)
	step(t, serve(t, Config{}, s), req) // the stand-in checks that the thinking's prefix is the same
	if len(s.Refusals()) != 2 {
		t.Errorf("got %v", s.Refusals())
	}
}

func TestTheOutputLimitCanBeSet(t *testing.T) {
	for _, c := range []struct {
		model               string
		limit, sent, budget int
	}{
		{"claude-opus-5-6", 8000, 8000, 0},
		{"claude-haiku-4-5", 500_000, 64_000, 16_000},
		{"claude-haiku-4-5", 8000, 8000, 4000},
		{"claude-haiku-4-5", 1000, 1000, 0},
	} {
		s, req := replying(), ask("hi")
		req.Model = c.model
		step(t, serve(t, Config{MaxOutputTokens: c.limit}, s), req)
		body := gjson.ParseBytes(s.Requests()[0].Body)
		if sent, budget := body.Get("max_tokens").Int(), body.Get("thinking.budget_tokens").Int(); int(sent) != c.sent || int(budget) != c.budget {
			t.Errorf("%+v: got %d and %d", c, sent, budget)
		}
	}
}
