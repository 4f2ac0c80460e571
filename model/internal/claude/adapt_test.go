package claude

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

func TestEveryModelHearsASystemMessage(t *testing.T) {
	for _, known := range profiles {
		s := replying(
			standin.Answer(standin.Think("a"), standin.Bash("ls")),
			standin.Answer(slices.Repeat([]standin.Block{standin.Think("b"), standin.Bash("ls")}, 15)...),
			standin.Answer(standin.Think("c"), standin.Bash("ls")),
		)
		p, req := serve(t, Config{}, s), ask("go")
		req.Model = known.id
		for i := range 4 {
			req.Messages = append(req.Messages, message(model.System, model.TextBlock("Use French.")))
			// All of the previous request is read, but for its system message.
			if u := step(t, p, req).Usage; i > 0 && u.CacheRead < int64(s.Requests()[i-1].Tokens-25) {
				t.Errorf("%s, request %d: %+v", known.id, i, u)
			}
		}
		sent := s.Requests()[3].Messages
		last := sent[len(sent)-1]
		if info, _ := p.Describe(known.id); (last.Role == "system") != info.SystemMessages || last.Blocks[len(last.Blocks)-1].Text != "Use French." {
			t.Errorf("%s: the request ends with %+v", known.id, last)
		}
	}
}

func TestThinkingOfOtherProvidersIsLeftOut(t *testing.T) {
	thinking := func(signature string) model.Block {
		return model.Block{Type: model.Thinking, Thinking: new("foreign"), Signature: signature}
	}
	s, req := replying(), ask("one")
	req.Messages = append(req.Messages,
		message(model.Assistant, thinking("openai:abc"), model.TextBlock("kept"), thinking(""), thinking("scripted")),
		message(model.User, model.TextBlock("two")),
		message(model.System, model.TextBlock("Use French.")),
		message(model.Assistant, model.Block{Type: model.RedactedThinking, Data: "openai:abc"}),
		message(model.User, model.TextBlock("$ ls")),
	)
	given, _ := json.Marshal(req.Messages)
	p := serve(t, Config{}, s)
	step(t, p, req)
	want, _ := p.Encode(req)
	step(t, p, req)

	body := string(s.Requests()[1].Body)
	if strings.Contains(body, "foreign") || !strings.Contains(body, "kept") || strings.Count(body, `"signature"`) != 1 {
		t.Errorf("sent %+v", s.Requests()[1].Messages)
	}
	if body != string(want) {
		t.Error("Encode differs from what was sent")
	}
	if after, _ := json.Marshal(req.Messages[:6]); string(after) != string(given) {
		t.Error("the request was changed")
	}
}

func TestTheIdsOfCloudsFindTheirProfile(t *testing.T) {
	for id, plain := range map[string]string{
		"us.anthropic.claude-opus-4-5-20251101-v1:0":         "claude-opus-4-5",
		"us-gov.anthropic.claude-haiku-4-5-20251001-v1:0":    "claude-haiku-4-5",
		"global.anthropic.claude-opus-4-6-v1":                "claude-opus-4-6",
		"anthropic.claude-sonnet-5":                          "claude-sonnet-5",
		"anthropic.claude-3-haiku-20240307-v1:0:200k":        "claude-3-haiku",
		"arn:aws:bedrock:r:1:x/eu.anthropic.claude-opus-4-7": "claude-opus-4-7",
		"claude-opus-4-5@20251101":                           "claude-opus-4-5",
		"claude-opus-4@20250514":                             "claude-opus-4-0",
		"claude-3-5-sonnet-v2@20241022":                      "claude-3-5-sonnet",
		"claude-sonnet-4-6@default":                          "claude-sonnet-4-6",
	} {
		got, ok := lookup(id)
		want, _ := lookup(plain)
		if !ok || got.id != id || got.input != want.input || got.output != want.output || got.thinking != want.thinking ||
			got.system != want.system || !slices.Equal(got.efforts, want.efforts) {
			t.Errorf("%s: got %+v, want %+v", id, got, want)
		}
	}
}
