package standin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

func post(s *Server, key, version, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/v1/messages", strings.NewReader(body))
	r.Header.Set("X-Api-Key", key)
	r.Header.Set("Anthropic-Version", version)
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

func TestRefusalsHaveTheShapeOfTheAPI(t *testing.T) {
	s := New(Config{Key: "k"})
	cases := []struct {
		key, version, body string
		status             int
		errorType          string
	}{
		{"wrong", "v", chat(user(hi)), 401, "authentication_error"},
		{"k", "", chat(user(hi)), 400, "invalid_request_error"},
		{"k", "v", with(`"model":"gpt"`), 404, "not_found_error"},
		{"k", "v", chat(user(hi), assistant(hi)), 400, "invalid_request_error"},
		{"k", "v", strings.Repeat(" ", 33<<20), 413, "request_too_large"},
	}
	for _, c := range cases {
		w := post(s, c.key, c.version, c.body)
		if w.Code != c.status || gjson.Get(w.Body.String(), "error.type").Str != c.errorType {
			t.Errorf("got %d %s, want %d %s", w.Code, w.Body, c.status, c.errorType)
		}
	}
	if len(s.Refusals()) != len(cases) || len(s.Requests()) != 0 {
		t.Errorf("recorded %d refusals and %d requests", len(s.Refusals()), len(s.Requests()))
	}
}

func TestAPausedTurnMayBeSentBack(t *testing.T) {
	s := New(Config{Respond: Sequence(Reply{Blocks: []Block{Say("hi")}, Stop: "pause_turn"})})
	post(s, "k", "v", chat(user(hi)))
	if w := post(s, "k", "v", chat(user(hi), assistant(hi))); w.Code != http.StatusOK {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestTheOfficialSDKCompletesAToolLoop(t *testing.T) {
	s := New(Config{Key: "k"})
	server := httptest.NewServer(s)
	defer server.Close()
	client := sdk.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(server.URL), option.WithAPIKey("k"))

	params := sdk.MessageNewParams{
		Model: "claude-opus-5-6", MaxTokens: 100,
		Messages: []sdk.MessageParam{sdk.NewUserMessage(sdk.NewTextBlock("$ echo a\n$ echo b"))},
	}
	for _, want := range []string{"echo a", "echo b", ""} {
		var reply sdk.Message
		events := client.Messages.NewStreaming(t.Context(), params)
		for events.Next() {
			if err := reply.Accumulate(events.Current()); err != nil {
				t.Fatal(err)
			}
		}
		if err := events.Err(); err != nil {
			t.Fatal(err)
		}
		last := reply.Content[1]
		if got := gjson.GetBytes(last.Input, "command").Str; got != want || want == "" && last.Text != "a\nb" {
			t.Fatalf("got %s, want the command %q", last.RawJSON(), want)
		}
		result := sdk.NewToolResultBlock(last.ID, strings.TrimPrefix(want, "echo "), false)
		params.Messages = append(params.Messages, reply.ToParam(), sdk.NewUserMessage(result))
	}
	if last := s.Requests()[2]; last.Step() != 2 || last.LastResults()[0].Text != "b" || s.Usage().Output == 0 {
		t.Errorf("step %d, results %+v, usage %+v", last.Step(), last.LastResults(), s.Usage())
	}
}

func BenchmarkCheck400Messages(b *testing.B) {
	text := `{"type":"text","text":"` + strings.Repeat("word ", 100) + `"}`
	data := []byte(chat(strings.Repeat(user(text)+","+assistant(text)+",", 200) + user(hi)))
	for b.Loop() {
		if _, err := (Rules{}).Check(data); err != nil {
			b.Fatal(err)
		}
	}
}
