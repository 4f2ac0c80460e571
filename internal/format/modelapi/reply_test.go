package modelapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/standin/compat"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
	"github.com/wakeful/wakeful/model/openai"
)

const claude = "claude-opus-5-6"

func listen(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// gateway serves every dialect, and returns its address.
func gateway(t *testing.T, respond func(*model.Request, Shape) Response) string {
	return listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost { // the adapters also ask about models
			http.NotFound(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		request, shape, err := Decode(Dialect(r.URL.Path), body)
		var response Response
		if failure, ok := errors.AsType[*model.Error](err); ok {
			response = shape.Failure(failure)
		} else {
			response = respond(request, shape)
		}
		w.Header().Set("Content-Type", response.ContentType)
		w.WriteHeader(response.Status)
		_, _ = w.Write(response.Body)
	}))
}

// adapter returns our own client of a dialect.
func adapter(dialect Dialect, address string) model.Provider {
	if dialect == Messages {
		return anthropic.New(anthropic.Config{APIKey: "key", BaseURL: address})
	}
	return openai.New(openai.Config{BaseURL: address, API: map[Dialect]string{Chat: openai.Chat, Responses: openai.Responses}[dialect]})
}

func message(role model.Role, blocks ...model.Block) model.Message {
	m := model.Message{Role: role}
	for _, block := range blocks {
		m.Content = append(m.Content, wire.JSON(block))
	}
	return m
}

func ask() *model.Request {
	return &model.Request{
		Model:    claude,
		System:   strings.Repeat("Be brief. ", 1000), // enough to be cached
		Tools:    []model.Tool{{Name: "bash", InputSchema: json.RawMessage(`{"type":"object","properties":{}}`)}},
		Messages: []model.Message{message(model.User, model.TextBlock("go"))},
	}
}

func bashCall(input string) model.Block {
	return model.Block{Type: model.ToolUse, ID: "call_1", Name: "bash", Input: json.RawMessage(input)}
}

// TestEveryDialectReachesEveryProvider holds a conversation through the gateway with the strict
// stand-ins, which refuse a history that is invalid or that no longer fits its signatures.
func TestEveryDialectReachesEveryProvider(t *testing.T) {
	t.Parallel()
	for _, front := range Dialects {
		for _, back := range Dialects {
			t.Run(fmt.Sprint(front, " to ", back), func(t *testing.T) {
				t.Parallel()
				converse(t, front, back)
			})
		}
	}
}

func converse(t *testing.T, front, back Dialect) {
	script := standin.Sequence(
		standin.Answer(standin.Think("first"), standin.Say("Looking."), standin.Bash("ls"), standin.Bash("pwd")),
		standin.Answer(standin.Think("second"), standin.Bash("date")),
		standin.Answer(standin.Say("Done.")),
	)
	var service http.Handler = compat.New(compat.Config{Respond: script})
	if back == Messages {
		service = standin.New(standin.Config{Respond: script})
	}
	provider := adapter(back, listen(t, service))

	type exchange struct {
		request *model.Request
		reply   *model.Reply
	}
	exchanges := make(chan exchange, 3)
	client := adapter(front, gateway(t, func(request *model.Request, shape Shape) Response {
		request.Model = claude
		reply, err := provider.Generate(t.Context(), request, nil)
		if err != nil {
			return shape.Failure(&model.Error{Kind: model.Rejected, Message: err.Error()})
		}
		exchanges <- exchange{request, reply}
		return shape.Reply(fmt.Sprint(len(request.Messages)), claude, reply)
	}))

	request := ask()
	var history []model.Message // as the provider should get it
	for range 3 {
		reply, err := client.Generate(t.Context(), request, nil)
		if err != nil {
			t.Fatal(err)
		}
		got := <-exchanges
		if diff := cmp.Diff(history, got.request.Messages[:len(history)]); len(history) > 0 && diff != "" {
			t.Fatalf("the history changed:\n%s", diff)
		}
		if reply.Usage != got.reply.Usage || reply.Stop != got.reply.Stop {
			t.Errorf("the client got %v %v, and the provider gave %v %v", reply.Stop, reply.Usage, got.reply.Stop, got.reply.Usage)
		}

		var kept, results []model.Block
		for _, block := range got.reply.Content {
			if front != Chat || block.Type != model.Thinking {
				kept = append(kept, block)
			}
			if block.Type == model.ToolUse {
				results = append(results, model.Block{Type: model.ToolResult, ToolUseID: block.ID, Content: []model.Block{model.TextBlock("ok")}})
			}
		}
		history = append(got.request.Messages, message(model.Assistant, kept...)) //nolint:gocritic // that request is over
		request.Messages = append(request.Messages, message(model.Assistant, reply.Content...), message(model.User, results...))
	}
}

var richReply = &model.Reply{
	Content: []model.Block{
		{Type: model.Thinking, Thinking: new(""), Signature: "c2lnbmVk"},
		{Type: model.RedactedThinking, Data: "aGlkZGVu"},
		{Type: model.Thinking, Thinking: new("hm"), Signature: `openai:{"model":"m"}`, Unbound: true},
		model.TextBlock("Two\nlines"),
		bashCall(`{"command":"ls"}`),
	},
	Stop:  model.CallTools,
	Usage: model.Usage{Input: 1, Output: 20, CacheRead: 300, CacheWrite: 4000},
}

func TestAnthropicSDK(t *testing.T) {
	t.Parallel()
	requests := make(chan *model.Request, 2)
	address := gateway(t, func(request *model.Request, shape Shape) Response {
		requests <- request
		return shape.Reply("1", claude, richReply)
	})
	client := sdk.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(address), option.WithAPIKey("key"))
	params := sdk.MessageNewParams{Model: claude, MaxTokens: 9, Messages: []sdk.MessageParam{sdk.NewUserMessage(sdk.NewTextBlock("go"))}}

	var streamed sdk.Message
	stream := client.Messages.NewStreaming(t.Context(), params)
	for stream.Next() {
		if err := streamed.Accumulate(stream.Current()); err != nil {
			t.Fatal(err)
		}
	}
	if err := stream.Err(); err != nil {
		t.Fatal(err)
	}
	<-requests
	params.Messages = append(params.Messages, streamed.ToParam(), sdk.NewUserMessage(sdk.NewTextBlock("more")))
	whole, err := client.Messages.New(t.Context(), params)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(message(model.Assistant, richReply.Content...), (<-requests).Messages[1]); diff != "" {
		t.Errorf("the reply came back changed:\n%s", diff)
	}
	for _, m := range []*sdk.Message{&streamed, whole} {
		usage := model.Usage{Input: m.Usage.InputTokens, Output: m.Usage.OutputTokens, CacheRead: m.Usage.CacheReadInputTokens, CacheWrite: m.Usage.CacheCreationInputTokens}
		if usage != richReply.Usage || m.StopReason != "tool_use" || len(m.Content) != 5 || string(m.Content[4].Input) != `{"command":"ls"}` {
			t.Errorf("got %s", m.RawJSON())
		}
	}
}

func TestResponsesOutputComesBackUnchanged(t *testing.T) {
	t.Parallel()
	const tools = `"tools":[{"type":"custom","name":"patch"},{"type":"function","name":"a.b"},{"type":"function","name":"mcp__x__plain"},
		{"type":"tool_search","execution":"client"},{"type":"namespace","name":"mcp__x","tools":[{"type":"function","name":"read"},{"type":"function","name":"write"}]}]`
	request, shape := mustDecode(t, Responses, `{"input":"go",`+tools+`}`)
	if len(shape.Aliases) != 4 {
		t.Errorf("a namespace's tools need no aliases: %v", shape.Aliases)
	}
	shape = wire.As[Shape](wire.JSON(shape))

	reply := &model.Reply{Content: richReply.Content[:4:4]}
	for _, tool := range request.Tools {
		reply.Content = append(reply.Content, model.Block{Type: model.ToolUse, ID: tool.Name, Name: tool.Name, Input: json.RawMessage(`{"input":"a\nb"}`)})
	}
	output := gjson.GetBytes(shape.Reply("1", "m", reply).Body, "output")
	want := `[["custom_tool_call","patch","a\nb"],["function_call","a.b"],["function_call","mcp__x__plain"],["tool_search_call"],` +
		`["function_call","mcp__x","read"],["function_call","mcp__x","write"]]`
	if got := output.Get(`#(call_id)#.[type,namespace,name,input]`).Raw; got != want {
		t.Errorf("got the calls %s", got)
	}
	next, _ := mustDecode(t, Responses, `{`+tools+`,"input":[{"role":"user","content":"go"},`+output.Raw[1:]+`}`)
	if diff := cmp.Diff(message(model.Assistant, reply.Content...), next.Messages[1]); diff != "" {
		t.Error(diff)
	}
}

// TestStaleThinkingIsLeftOut changes a conversation in the ways that callers do. Each reply
// thinks, and the stand-in refuses thinking whose prefix has changed.
func TestStaleThinkingIsLeftOut(t *testing.T) {
	t.Parallel()
	service := standin.New(standin.Config{Respond: func(*standin.Request) standin.Reply {
		return standin.Answer(standin.Redacted(), standin.Think("hm"), standin.Say("Yes."))
	}})
	provider := adapter(Messages, listen(t, service))
	const oneTool, twoTools = `"tools":[{"type":"function","name":"a"}]`, `"tools":[{"type":"function","name":"a"},{"type":"function","name":"b"}]`
	input := `{"role":"user","content":"go"}`
	for i, step := range []struct {
		settings string
		kept     int // of the earlier replies' thinking
	}{
		{oneTool, 0},
		{oneTool + `,"tool_choice":"none"`, 1},
		{oneTool, 1},
		{oneTool, 2},
		{twoTools, 0},
		{twoTools, 1},
	} {
		request, shape := mustDecode(t, Responses, `{`+step.settings+`,"input":[`+input+`]}`)
		if kept := strings.Count(string(wire.JSON(request.Messages)), `"thinking":"hm"`); kept != step.kept {
			t.Errorf("step %d keeps %d thoughts, want %d", i, kept, step.kept)
		}
		request.Model = claude
		reply, err := provider.Generate(t.Context(), request, nil)
		if err != nil {
			t.Fatalf("step %d: %v", i, err)
		}
		output := gjson.GetBytes(shape.Reply("1", claude, reply).Body, "output").Raw
		input += "," + output[1:len(output)-1] + `,{"role":"user","content":"again"}`
	}
}

func TestWhatACallerGets(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name  string
		shape Shape
		reply model.Reply
		want  string
	}{
		{"a call that was cut off", Shape{}, model.Reply{Stop: model.CutShort, Content: []model.Block{model.TextBlock("a"), bashCall(`{"comm`)}}, "max_tokens: a"},
		{"a refused call", Shape{}, model.Reply{Stop: model.Refused, Content: []model.Block{bashCall(`{}`)}}, "refusal: "},
		{"silence", Shape{}, model.Reply{Stop: model.Silent}, "end_turn: "},
		{"a call with another stop", Shape{}, model.Reply{Stop: model.EndTurn, Content: []model.Block{bashCall(`[]`)}}, "tool_use: call call_1 bash{}"},
		{"fenced JSON", Shape{JSON: true}, model.Reply{Content: []model.Block{model.TextBlock("```json\n{"), model.TextBlock("}\n```\n")}}, "end_turn: {}"},
	} {
		for _, dialect := range Dialects {
			c.shape.Dialect = dialect
			c.shape.Stream = true
			shape := c.shape
			address := gateway(t, func(*model.Request, Shape) Response { return shape.Reply("1", claude, &c.reply) })
			reply, err := adapter(dialect, address).Generate(t.Context(), ask(), nil)
			if err != nil {
				t.Fatalf("%s, %s: %v", c.name, dialect, err)
			}
			if got := string(reply.Stop) + ": " + outlineBlocks(reply.Content); got != c.want {
				t.Errorf("%s, %s: got %q, want %q", c.name, dialect, got, c.want)
			}
		}
	}
}

// TestFailuresAreFinal has our adapters classify each failure, as a status and within a stream.
func TestFailuresAreFinal(t *testing.T) {
	t.Parallel()
	for _, dialect := range Dialects {
		for _, kind := range []model.ErrorKind{model.Overflow, model.StaleThinking, model.Unavailable, model.Overloaded, model.RateLimited, model.Billing} {
			whole := Shape{Dialect: dialect, Stream: true}.Failure(&model.Error{Kind: kind, Message: "status 500: try later"})
			if whole.Status == 408 || whole.Status == 409 || whole.Status >= 429 {
				t.Errorf("%s, %s: the SDKs retry the status %d", dialect, kind, whole.Status)
			}
			for _, response := range []Response{whole, streamResponse(whole.StreamError)} {
				address := gateway(t, func(*model.Request, Shape) Response { return response })
				_, err := adapter(dialect, address).Generate(t.Context(), ask(), nil)
				got, ok := errors.AsType[*model.Error](err)
				recoverable := kind == model.Overflow || kind == model.StaleThinking
				_, isOutage := outages[kind]
				if !ok || recoverable && got.Kind != kind || strings.Contains(got.Message, "try later") == isOutage {
					t.Errorf("%s, %s, status %d: got %#v", dialect, kind, response.Status, err)
				}
			}
		}
	}
	if response := (Shape{Dialect: Chat}).Reply("1", "m", &model.Reply{Stop: model.Malformed}); response.Status != 400 {
		t.Errorf("a malformed reply has the status %d", response.Status)
	}
}
