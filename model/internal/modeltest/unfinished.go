package modeltest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/standin"
	"github.com/wakeful/wakeful/model"
)

func malformedReplies(t *testing.T, s Subject) {
	const call = `<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>`
	for _, c := range []struct{ text, stop, problem string }{
		{"Half an ans", "function_call_filter: MALFORMED_FUNCTION_CALL", "MALFORMED_FUNCTION_CALL"},
		{"", "schema_enforcement_failed", "schema_enforcement_failed"},
		{"Let me look.\n" + call, "", "--tool-call-parser"},
		{"<think>\nHm.\n</think>\nHello.", "", "--reasoning-parser"},
		{"Qwen writes `" + call + "`", "", ""},
		{"Hello.", "eos_token", ""},
	} {
		p := s.replying(t, standin.Reply{Blocks: []standin.Block{standin.Say(c.text)}, Stop: c.stop})
		reply := Generate(t, p, Ask(s.Model, "go"))
		want := model.Malformed
		if c.problem == "" {
			want = model.EndTurn
		}
		if reply.Stop != want || !strings.Contains(reply.Problem, c.problem) || reply.Usage.Input == 0 {
			t.Errorf("%+v: got %+v", c, reply)
		}
	}
}

func filters(t *testing.T, s Subject) {
	for message, kind := range map[string]model.ErrorKind{
		"Output blocked by content filtering policy":                                                       model.BlockedOutput,
		"Output data may contain inappropriate content.":                                                   model.BlockedOutput,
		"The response was filtered due to the prompt triggering Azure OpenAI's content management policy.": model.BadContent,
		"Content Exists Risk": model.BadContent,
	} {
		p := s.replying(t, standin.Fail(http.StatusBadRequest, message))
		_, err := p.Generate(t.Context(), Ask(s.Model, "go"), nil)
		_ = WantError(t, err, kind, message)
	}
}
