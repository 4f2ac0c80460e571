package openai

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/modeltest"
)

func TestFinishReasons(t *testing.T) {
	for fields, want := range map[string]model.StopReason{
		`"finish_reason":"STOP"`:                                                  model.EndTurn,
		`"finish_reason":"null"`:                                                  model.EndTurn,
		`"finish_reason":"tool_calls"`:                                            model.CallTools, // the server dropped the call, so "hi" is no answer
		`"finish_reason":"MAX_TOKENS"`:                                            model.CutShort,
		`"finish_reason":"content_filter: PROHIBITED_CONTENT"`:                    model.Refused,
		`"finish_reason":"repetition"`:                                            model.Malformed,
		`"finish_reason":"stop","native_finish_reason":"MALFORMED_FUNCTION_CALL"`: model.Malformed,
	} {
		// A gateway's own "stop" follows.
		stream := events(`{"choices":[{"delta":{"content":"hi"},`+fields+`}]}`) + chunks()
		if reply, err := parse(t, Chat, stream); err != nil || reply.Stop != want {
			t.Errorf("%s: got %+v, %v", fields, reply, err)
		}
	}
}

func TestReasoningThatOnlyTheTotalCountsIsOutput(t *testing.T) {
	for usage, want := range map[string]model.Usage{
		`"prompt_tokens":20,"completion_tokens":400,"total_tokens":1000`:                              {Input: 20, Output: 980},
		`"prompt_tokens":20,"completion_tokens":400,"total_tokens":420,"prompt_cache_hit_tokens":15`:  {Input: 5, Output: 400, CacheRead: 15},
		`"prompt_tokens":20,"completion_tokens":400,"total_tokens":920,"prompt_cache_hit_tokens":500`: {Input: 20, Output: 400, CacheRead: 500},
		`"completion_tokens":400,"total_tokens":1000`:                                                 {Output: 400},
	} {
		reply, err := parse(t, Chat, events(`{"usage":{`+usage+`}}`)+chunks(`"content":"hi"`))
		if err != nil || reply.Usage != want {
			t.Errorf("%s: got %+v, %v", usage, reply, err)
		}
	}
}

// Templates such as Qwen's leave earlier reasoning out, so the server counts none of it.
func TestReasoningInTextIsNotTakenForACutPrompt(t *testing.T) {
	stream := events(`{"usage":{"prompt_tokens":1500}}`) + chunks(`"content":"<think>`+strings.Repeat("hm ", 5000)+`</think>hi"`)
	p := serve(t, Config{}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, stream) }))
	req := ask(strings.Repeat("word ", 1200))
	modeltest.Step(t, p, req)
	req.Messages = append(req.Messages, modeltest.Message(model.User, model.TextBlock("Go on")))
	if reply := modeltest.Generate(t, p, req); reply.Warning != "" {
		t.Error(reply.Warning)
	}
}

func TestAFailedAttemptKeepsItsUsage(t *testing.T) {
	for _, c := range []struct{ api, stream string }{
		{Chat, events(`{"choices":[{"delta":{"content":"hi"}}],"usage":{"prompt_tokens":150000}}`)},
		{Chat, events(`{"error":{"code":500},"usage":{"prompt_tokens":150000}}`)},
		{Responses, events(`{"type":"response.failed","response":{"error":{"code":"server_error"},"usage":{"input_tokens":150000}}}`)},
	} {
		p := serve(t, Config{API: c.api}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, c.stream) }))
		_, err := p.Generate(t.Context(), ask("hi"), nil)
		if got := modeltest.WantError(t, err, model.Unavailable, "").Usage; got.Input != 150_000 {
			t.Errorf("%s: got %+v", c.stream, got)
		}
	}
}

func TestARefusedMessageIsLocated(t *testing.T) {
	req := ask("hi")
	req.Messages = append(req.Messages,
		modeltest.Message(model.Assistant, call("a"), call("b")),
		modeltest.Message(model.User, modeltest.Result("a"), modeltest.Result("b"), model.TextBlock("Go on")))
	for _, c := range []struct{ api, refusal, want string }{
		{Chat, "Invalid 'messages[4].content': string too long.", "[[2 1]]"},
		{Chat, "[{'type': 'string_type', 'loc': ('body', 'messages', 5, 'content')}]", "[[2 2]]"},
		{Chat, "Invalid 'messages[99].content': string too long.", "[]"},
		{Responses, "Invalid 'input[3].output': string too long.", "[[2 0]]"},
	} {
		_, err := serve(t, Config{API: c.api}, replying(standin.Fail(400, c.refusal))).Generate(t.Context(), req, nil)
		if got := fmt.Sprint(modeltest.WantError(t, err, model.BadContent, "").Paths); got != c.want {
			t.Errorf("%s: got %s", c.refusal, got)
		}
	}
}
