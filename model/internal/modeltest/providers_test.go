package modeltest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/standin/compat"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
	"github.com/wakeful/wakeful/model/internal/modeltest"
	"github.com/wakeful/wakeful/model/openai"
)

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

var claude = modeltest.Subject{Model: "claude-opus-5-6", Start: func(t *testing.T, s modeltest.Setup) model.Provider {
	url := serve(t, standin.New(standin.Config{Key: s.Key, Respond: s.Respond}))
	return anthropic.New(anthropic.Config{APIKey: s.Key, BaseURL: url, Headers: s.Headers, ByteTimeout: s.ByteTimeout, ContentTimeout: s.ContentTimeout})
}}

func compatible(api string) modeltest.Subject {
	return modeltest.Subject{Model: compat.Model, Start: func(t *testing.T, s modeltest.Setup) model.Provider {
		url := serve(t, compat.New(compat.Config{Key: s.Key, Respond: s.Respond}))
		return openai.New(openai.Config{API: api, APIKey: s.Key, BaseURL: url, Headers: s.Headers, ByteTimeout: s.ByteTimeout, ContentTimeout: s.ContentTimeout})
	}}
}

func TestAnthropic(t *testing.T) { modeltest.Run(t, claude) }
func TestChat(t *testing.T)      { modeltest.Run(t, compatible(openai.Chat)) }
func TestResponses(t *testing.T) { modeltest.Run(t, compatible(openai.Responses)) }

func TestAConversationMovesBetweenProviders(t *testing.T) {
	req := modeltest.Ask("", "$ 0\n$ 1\n$ 2\n$ 3\n$ 4")
	chat, responses := compatible(openai.Chat), compatible(openai.Responses)
	for i, s := range []modeltest.Subject{chat, responses, claude, responses, chat} {
		req.Model = s.Model
		reply := modeltest.Step(t, s.Start(t, modeltest.Setup{Key: "sk-any"}), req)
		if got, want := modeltest.Outline(reply), fmt.Sprintf(`thinking bash{"command":"%d"}`, i); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// This is how llama.cpp streams the Messages API.
func TestBlocksMayOverlapAndACallMayStartWithoutInput(t *testing.T) {
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for _, e := range [][2]string{
			{"message_start", `"message":{"usage":{"input_tokens":9}}`},
			{"content_block_start", `"index":0,"content_block":{"type":"text","text":""}`},
			{"content_block_start", `"index":1,"content_block":{"type":"tool_use","id":"a","name":"bash"}`},
			{"content_block_delta", `"index":0,"delta":{"type":"text_delta","text":"Looking."}`},
			{"content_block_delta", `"index":1,"delta":{"type":"input_json_delta","partial_json":"{\"a\":1}"}`},
			{"content_block_stop", `"index":0`},
			{"content_block_stop", `"index":1`},
			{"message_delta", `"delta":{"stop_reason":"tool_use"}`},
			{"message_stop", `"index":null`},
		} {
			fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q,%s}\n\n", e[0], e[1])
		}
	}))
	p := anthropic.New(anthropic.Config{APIKey: "sk-any", BaseURL: url})
	if got := modeltest.Outline(modeltest.Generate(t, p, modeltest.Ask("local", "go"))); got != `Looking. bash{"a":1}` {
		t.Errorf("got %s", got)
	}
}
