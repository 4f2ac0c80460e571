package modeltest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

func malformedReplies(t *testing.T, s Subject) {
	const call = `<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>`
	for _, c := range []struct{ text, stop, problem string }{
		{"Half an ans", "function_call_filter: MALFORMED_FUNCTION_CALL", "MALFORMED_FUNCTION_CALL"},
		{"", "schema_enforcement_failed", "schema_enforcement_failed"},
		{"Let me look.\n" + call, "", "--tool-call-parser"},
		{"<think>\nHm, and so", "", "--reasoning-parser"},
		{"<think>\nHm.\n</think>\n" + call, "", "--tool-call-parser"},
		{"Qwen writes `" + call + "`", "", ""},
		{"Hello.", "eos_token", ""},
		{"Hello.", "end", ""},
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

func reasoningInText(t *testing.T, s Subject) {
	const reasoning = "<think>\nPondering.\n</think>\n\n"
	p := s.replying(t,
		standin.Reply{Blocks: []standin.Block{standin.Say(reasoning + "Hello.")}},
		standin.Reply{Blocks: []standin.Block{standin.Say("Bye.")}})
	req := Ask(s.Model, "go")
	reply := Step(t, p, req)
	if reply.Stop != model.EndTurn || Outline(reply) != "thinking Hello." {
		t.Fatalf("got %+v", reply)
	}
	req.Messages = append(req.Messages, Message(model.User, model.TextBlock("again")))
	if got := Outline(Generate(t, p, req)); got != "Bye." {
		t.Errorf("the next reply is %s", got)
	}

	// Only the model that wrote the reasoning gets it back.
	for id, want := range map[string]bool{s.Model: true, "another": false} {
		req.Model = id
		body, err := p.(model.Encoder).Encode(req)
		if err != nil {
			t.Fatal(err)
		}
		hasReasoning := false
		for _, text := range []string{`"<think>\nPondering.\n</think>\n\n`, `"\u003cthink\u003e\nPondering.\n\u003c/think\u003e\n\n`} {
			hasReasoning = hasReasoning || strings.Contains(string(body), text)
		}
		if hasReasoning != want || strings.Contains(string(body), "Pondering") != want {
			t.Errorf("%s gets %s", id, body)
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
