package settings

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

func TestHeadersWorkspacesAndOutputLimitsReachTheService(t *testing.T) {
	service := standin.New(standin.Config{Workspace: "wrkspc_1"})
	server := httptest.NewServer(service)
	defer server.Close()
	file := fmt.Sprintf(`
anthropic-base-url: %[1]s
anthropic-max-output-tokens: 9000
providers:
  team:
    type: anthropic
    base-url: %[1]s
    api-key: sk-team
    workspace-id: wrkspc_1
    max-output-tokens: 9000
    headers: {x-team: 7}
    headers-env: TEST_HEADERS
`, server.URL)
	s, err := load(t, file, map[string]string{
		"WAKEFUL_ANTHROPIC_API_KEY": "sk-any", "WAKEFUL_ANTHROPIC_WORKSPACE_ID": "wrkspc_1",
		"WAKEFUL_ANTHROPIC_HEADERS": "X-Team: 7\r\n\r\nX-Token: a:b\r\n", "TEST_HEADERS": "X-Token: a:b",
	})
	if err != nil {
		t.Fatal(err)
	}
	models, err := s.OpenModels()
	if err != nil {
		t.Fatal(err)
	}
	req := &model.Request{Model: "claude-opus-5-6", Messages: []model.Message{{Role: model.User}}}
	req.Messages[0].Content = append(req.Messages[0].Content, []byte(`{"type":"text","text":"hi"}`))
	for i, name := range []string{"", "team"} {
		if _, err := models[name].Generate(t.Context(), req, nil); err != nil {
			t.Fatal(err)
		}
		got := service.Requests()[i]
		if got.Header.Get("X-Team") != "7" || got.Header.Get("X-Token") != "a:b" || gjson.GetBytes(got.Body, "max_tokens").Int() != 9000 {
			t.Errorf("%q: got %v with %s", name, got.Header, got.Body)
		}
	}
	if got := s.AnthropicSearch().AnthropicHeaders; got.Get("Anthropic-Workspace-Id") != "wrkspc_1" || got.Get("X-Team") != "7" {
		t.Errorf("the search has the headers %v", got)
	}
}

func TestBadHeadersAreNamedAndTheirValuesAreNot(t *testing.T) {
	const secret = "Hunter2"
	const entry = "providers:\n  p:\n    type: vertex\n    "
	for file, want := range map[string]string{
		entry + "headers: " + secret:                     "line 4: headers must hold one `Name: value`",
		entry + "headers: {X-A:" + secret + "}":          "must hold one",
		entry + "headers: {X A: " + secret + "}":         "must hold one",
		entry + `headers: {X-A: "a\nB: ` + secret + `"}`: "must hold one",
		entry + "headers: {X-A: a, x-a: " + secret + "}": "twice",
		entry + "headers: {X-A: '${TOKEN}'}":             "does not expand variables",
		entry + "headers-env: " + secret:                 "a variable's name",
		entry + "headers-env: TEST_UNSET":                "TEST_UNSET, which is not set",
		entry + "headers-env: TEST_HEADERS":              "TEST_HEADERS must hold one",
		"anthropic-headers: " + secret:                   "anthropic-headers must hold one",
	} {
		s, err := load(t, file, map[string]string{"TEST_HEADERS": secret, "TEST_UNSET": ""})
		if err == nil {
			_, err = s.OpenModels()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}
