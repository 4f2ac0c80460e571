package openai

import (
	"errors"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/modeltest"
	"github.com/wakeful/wakeful/model/internal/remote"
)

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

// chunks returns a chat stream with these deltas and the finish reason "stop".
func chunks(deltas ...string) string {
	var data []string
	for _, d := range deltas {
		data = append(data, `{"choices":[{"delta":{`+d+`}}]}`)
	}
	return events(append(data, `{"choices":[{"finish_reason":"stop"}]}`, "[DONE]")...)
}

func calling(pieces ...string) string {
	var deltas []string
	for _, p := range pieces {
		deltas = append(deltas, `"tool_calls":[{`+p+`}]`)
	}
	return chunks(deltas...)
}

const (
	whole     = `"function":{"name":"bash","arguments":"{}"}`
	opening   = `"function":{"name":"bash","arguments":"{\"a\":"}`
	completed = `{"type":"response.completed"}`
)

var streams = map[string]struct{ api, stream, want string }{
	"two ids at one index":     {Chat, calling(`"index":0,"id":"a",`+whole, `"index":0,"id":"b",`+whole), "bash{} bash{}"},
	"one id at two indexes":    {Chat, calling(`"index":0,"id":"a",`+whole, `"index":1,"id":"a",`+whole), "bash{} bash{}"},
	"neither id nor index":     {Chat, calling(whole, whole), "bash{} bash{}"},
	"interleaved by index":     {Chat, calling(`"index":0,`+opening, `"index":1,`+whole, `"index":0,"function":{"arguments":"1}"}`), `bash{"a":1} bash{}`},
	"interleaved by id":        {Chat, calling(`"id":"a",`+opening, `"id":"b",`+whole, `"id":"a","function":{"arguments":"1}"}`), `bash{"a":1} bash{}`},
	"a repeated name":          {Chat, calling(`"id":"a",`+opening, `"id":"a",`+whole, `"id":"a","function":{"name":"bash","arguments":"}"}`), `bash{"a":{}}`},
	"a new id on each piece":   {Chat, calling(`"id":"a",`+opening, `"id":"b","function":{"arguments":"1}"}`), `bash{"a":1}`},
	"a late name":              {Chat, calling(`"id":"a","function":{"arguments":"{"}`, `"function":{"name":"bash","arguments":"}"}`), "bash{}"},
	"no name":                  {Chat, calling(`"id":"a"`), "unnamed{}"},
	"arguments as an object":   {Chat, calling(`"function":{"name":"bash","arguments":{"a":1}}`), `bash{"a":1}`},
	"nulls":                    {Chat, chunks(`"content":null,"tool_calls":null,"reasoning":null,"refusal":null`, `"content":"hi","tool_calls":[]`), "hi"},
	"content in parts":         {Chat, chunks(`"content":[{"thinking":[{"text":"Hm."}]},{"text":"hi"}]`), "thinking hi"},
	"no finish reason":         {Chat, events(`{"choices":[{"delta":{"content":"hi"}}]}`, "[DONE]"), "hi"},
	"odd framing":              {Chat, ": hello\r\n\r\ndata:{\"choices\":[{\"delta\":{\"content\":\"hi\"},\r\ndata: \"finish_reason\":\"eos\"}]}", "hi"},
	"nothing but the end":      {Chat, events("[DONE]"), "unavailable"},
	"not JSON":                 {Chat, events("{", "[DONE]"), "unavailable"},
	"given up":                 {Chat, events(`{"choices":[{"delta":{"content":"hi"},"finish_reason":"abort"}]}`, "[DONE]"), "unavailable"},
	"an error field":           {Chat, `error: {"code":400,"type":"exceed_context_size_error"}` + "\n\n", "overflow"},
	"too many calls":           {Chat, chunks(`"tool_calls":[` + strings.Repeat("{"+whole+"},", remote.MaxBlocks) + "{" + whole + "}]"), "unavailable"},
	"an item with no deltas":   {Responses, events(`{"type":"response.output_item.done","item":{"type":"function_call","name":"bash","arguments":"[]"}}`, completed), "bash[]"},
	"an item of another type":  {Responses, events(`{"type":"response.output_item.added","item":{"type":"new"}}`, `{"type":"response.output_text.delta","delta":"hi"}`, completed), "hi"},
	"a failed response":        {Responses, events(`{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}`), "rate_limited"},
	"an overflow in the event": {Responses, events(`{"type":"error","error":{"code":"context_length_exceeded"}}`), "overflow"},
	"items with no numbers": {Responses, events(
		`{"type":"response.output_item.added","item":{"type":"function_call","name":"bash"}}`, `{"type":"response.function_call_arguments.delta","delta":"1"}`,
		`{"type":"response.output_item.added","item":{"type":"function_call","name":"bash"}}`, `{"type":"response.function_call_arguments.delta","delta":"2"}`,
		completed), "bash1 bash2"},
}

func parse(t *testing.T, api, stream string) (*model.Reply, error) {
	var deltas []model.Delta
	p := newPrompt(ask("hi"), api)
	a := newAssembler(p, func(d model.Delta) { deltas = append(deltas, d) })
	err := a.read(strings.NewReader(stream), apis[api].parser(a), func() {})
	if c, ok := errors.AsType[*serviceError](err); ok {
		return nil, c.classify(p)
	} else if err != nil {
		return nil, err
	}
	reply, err := a.reply()
	if err == nil {
		modeltest.CheckDeltas(t, deltas, reply)
	}
	return reply, err
}

func TestStreamsAsServersSendThem(t *testing.T) {
	for name, c := range streams {
		t.Run(name, func(t *testing.T) {
			reply, err := parse(t, c.api, c.stream)
			if err != nil {
				_ = modeltest.WantError(t, err, model.ErrorKind(c.want), "")
			} else if got := modeltest.Outline(reply); got != c.want || (reply.Stop == model.EndTurn) != strings.HasSuffix(got, "hi") {
				t.Errorf("got %s and %s", got, reply.Stop)
			}
		})
	}
}

func TestReasoningGoesBackAsItCame(t *testing.T) {
	const answer = `"content":"hi"`
	for _, c := range []struct{ api, stream, path, want string }{
		{Chat, chunks(`"reasoning":"H"`, `"reasoning":"m"`, answer), "messages.2.reasoning", `"Hm"`},
		{Chat, chunks(`"reasoning":"Hm","reasoning_content":"Hm"`, answer), "messages.2.reasoning_content", `"Hm"`},
		{Chat, chunks(
			`"reasoning_details":[{"type":"reasoning.text","text":"H","signature":""}]`, `"reasoning_details":[{"type":"reasoning.text","text":"m","signature":"s"}]`,
			`"reasoning_details":[{"type":"reasoning.encrypted","data":"d"}]`, answer,
		), "messages.2.reasoning_details", `[{"signature":"s","text":"Hm","type":"reasoning.text"},{"data":"d","type":"reasoning.encrypted"}]`},
		{Chat, calling(`"extra_content":{"google":"s"},`+whole, whole), "messages.2.tool_calls.#.extra_content", `[{"google":"s"}]`},
		{Responses, events(`{"type":"response.output_item.done","item":{"type":"reasoning","id":"r","content":[{"text":"Hm"}]}}`,
			`{"type":"response.output_text.delta","delta":"hi"}`, completed), "input.1.content.0.text", `"Hm"`},
		{Responses, events(`{"type":"response.output_item.done","item":{"type":"reasoning","id":"r"}}`,
			`{"type":"response.output_text.delta","delta":"hi"}`, completed), "input.#.type", `["message","message"]`},
	} {
		reply, err := parse(t, c.api, c.stream)
		if err != nil {
			t.Fatal(err)
		}
		req := ask("hi")
		req.Messages = append(req.Messages, modeltest.Message(model.Assistant, reply.Content...))
		if body := encoded(t, New(Config{API: c.api}), req); body.Get(c.path).Raw != c.want {
			t.Errorf("%s is not %s in %s", c.path, c.want, body.Raw)
		}
	}
}

func FuzzStream(f *testing.F) {
	for _, c := range streams {
		if len(c.stream) < 1000 {
			f.Add(c.api == Chat, c.stream)
		}
	}
	f.Add(true, chunks(`"reasoning":"a","reasoning_details":[{"type":"reasoning.text","text":"a"}]`, `"tool_calls":[{"extra_content":{},`+whole+`}]`))
	f.Fuzz(func(t *testing.T, chat bool, stream string) {
		api := map[bool]string{true: Chat, false: Responses}[chat]
		reply, err := parse(t, api, stream)
		if err != nil {
			if _, ok := errors.AsType[*model.Error](err); !ok {
				t.Fatal(err)
			}
			return
		}
		for _, b := range reply.Content {
			if _, sealed := parseSignature(b.Signature); sealed != (b.Type == model.Thinking) || b.Type == model.ToolUse && b.Name != shorten(b.Name, maxCalledName) {
				t.Errorf("got %+v", b)
			}
		}
		if u := reply.Usage; min(u.Input, u.Output, u.CacheRead, u.CacheWrite) < 0 {
			t.Errorf("got %+v", u)
		}
	})
}
