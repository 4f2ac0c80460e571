package modelapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// withImage replaces PNG in a body with a small image in base64.
func withImage(body string) []byte {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, 2, 2))) // a buffer takes any write
	return []byte(strings.ReplaceAll(body, "PNG", base64.StdEncoding.EncodeToString(data.Bytes())))
}

func mustDecode(t *testing.T, dialect Dialect, body string) (*model.Request, Shape) {
	t.Helper()
	request, shape, err := Decode(dialect, withImage(body))
	if err != nil {
		t.Fatal(err)
	}
	return request, shape
}

// outline shows a request with one line for its system prompt, its tools and each message.
func outline(request *model.Request) (lines []string) {
	if request.System != "" {
		lines = append(lines, "prompt: "+request.System)
	}
	for _, tool := range request.Tools {
		lines = append(lines, "tool: "+tool.Name)
	}
	for _, message := range request.Messages {
		blocks, _ := message.Blocks()
		lines = append(lines, string(message.Role)+": "+outlineBlocks(blocks))
	}
	return lines
}

func outlineBlocks(blocks []model.Block) string {
	var parts []string
	for _, b := range blocks {
		switch b.Type {
		case model.Text:
			parts = append(parts, b.Text)
		case model.ToolUse:
			parts = append(parts, fmt.Sprintf("call %s %s%s", b.ID, b.Name, b.Input))
		case model.ToolResult:
			kind := map[bool]string{false: "result", true: "error"}[b.IsError]
			parts = append(parts, fmt.Sprintf("%s %s (%s)", kind, b.ToolUseID, outlineBlocks(b.Content)))
		case model.Image, model.Document:
			parts = append(parts, b.Source.MediaType)
		default:
			parts = append(parts, string(b.Type))
		}
	}
	return regexp.MustCompile(`_[0-9a-f]{12}\b`).ReplaceAllString(strings.Join(parts, " | "), "_HASH")
}

var decodeCases = []struct {
	name    string
	dialect Dialect
	body    string
	want    []string
}{
	{"Claude Code", Messages, `{"model":"any","max_tokens":9,"temperature":1,"output_config":{"effort":"high"},"context_management":{"edits":[]},
		"system":[{"type":"text","text":"x-anthropic-billing-header: cch=1;"},{"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral"}}],
		"tools":[{"name":"Find","input_schema":{"type":"object"}},{"name":"Late","defer_loading":true,"input_schema":{"type":"object"}}],
		"messages":[
			{"role":"user","content":"go"},
			{"role":"system","content":"It is Monday."},
			{"role":"user","content":[{"type":"text","text":" "},{"type":"text","text":"now"}]},
			{"role":"assistant","content":[{"type":"thinking","thinking":"unsigned","signature":""},{"type":"tool_use","id":"a","name":"Find","input":{ "z": 1, "a": 2 }}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[{"type":"tool_reference","tool_name":"Late"}]}]},
			{"role":"system","content":[{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"name":"New","input_schema":{}}}}]},
			{"role":"system","output_config":{"effort":"low"}}]}`,
		[]string{
			"prompt: Be brief.", "tool: Find", "tool: Late", "tool: New",
			"user: go | now", "system: It is Monday.", `assistant: call a Find{"z":1,"a":2}`,
			"user: result a ([Wakeful: the tool Late is available.])", "system: [Wakeful: the tool New is available.]",
		}},
	{"results that Claude would refuse", Messages, `{"messages":[
			{"role":"user","content":[{"type":"document","source":{"type":"content","content":"words"}},{"type":"image","source":{"type":"base64","data":"AAAA"}}]},
			{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}},{"type":"tool_use","id":"b","name":"f","input":{}},{"type":"redacted_thinking","data":"last"}]},
			{"role":"user","content":[{"type":"text","text":"first"},
				{"type":"tool_result","tool_use_id":"b","is_error":true,"content":""},
				{"type":"tool_result","tool_use_id":"a","is_error":true,"content":[{"type":"image","source":{"type":"base64","media_type":"image/gif","data":"PNG"}}]}]}]}`,
		[]string{
			"user: text/plain | [Wakeful: a file is left out here: the data is not a PNG, JPEG, GIF or WebP image.]",
			"assistant: call a f{} | call b f{}",
			"user: result a ([Wakeful: the call failed.] | image/png) | error b ([Wakeful: the call failed.]) | first",
		}},
	{"a prefill", Messages, `{"messages":[{"role":"assistant","content":"Once"}]}`,
		[]string{"user: [Wakeful: go on.]", "assistant: Once", "user: [Wakeful: go on.]", "system: [Wakeful: continue your last message from where it stops, and do not repeat it.]"}},
	{"Codex", Responses, `{"instructions":"Code.","store":false,"previous_response_id":null,"tool_choice":"auto",
		"tools":[{"type":"custom","name":"apply_patch","format":{"type":"grammar","syntax":"lark","definition":"start: /.+/"}},
			{"type":"tool_search","execution":"client","parameters":{"type":"object"}}],
		"input":[
			{"type":"additional_tools","tools":[{"type":"namespace","name":"functions","tools":[{"type":"function","name":"view","parameters":null}]}]},
			{"type":"message","role":"developer","content":[{"type":"input_text","text":"Ask first."}]},
			{"role":"user","content":"go"},
			{"type":"reasoning","summary":[],"encrypted_content":"from another service"},
			{"type":"custom_tool_call","call_id":"a","name":"apply_patch","input":"<patch>"},
			{"type":"function_call","call_id":"b","namespace":"functions","name":"view","arguments":""},
			{"type":"tool_search_call","call_id":"c","arguments":{"query":"docs"}},
			{"type":"custom_tool_call_output","call_id":"a","output":"ok"},
			{"type":"message","role":"developer","content":"Approved."},
			{"type":"function_call_output","call_id":"b","output":[{"type":"input_image","image_url":"data:image/png;base64,PNG"}]},
			{"type":"tool_search_output","call_id":"c","tools":[{"type":"namespace","name":"mcp__docs__","tools":[{"type":"function","name":"read"}]}]}]}`,
		[]string{
			"prompt: Code.\n\nAsk first.", "tool: apply_patch", "tool: tool_search", "tool: view", "tool: mcp__docs__read", "user: go",
			`assistant: call a apply_patch{"input":"<patch>"} | call b view{} | call c tool_search{"query":"docs"}`,
			"user: result a (ok) | result b (image/png) | result c ([Wakeful: any tools that the search found are now among your tools.])",
			"system: Approved.",
		}},
	{"a forced tool", Responses, `{"input":"go","tools":[{"type":"function","name":"f"}],"tool_choice":{"type":"function","name":"f"}}`,
		[]string{"tool: f", "user: go", `system: [Wakeful: you must call a tool in this reply, and it must be one of ["f"].]`}},
	{"a damaged history", Chat, `{"messages":[
			{"role":"tool","tool_call_id":"gone","content":"old"},
			{"role":"assistant","content":null,"tool_calls":[
				{"id":"f.x:0","function":{"name":"f.x","arguments":"{\"cut"}},{"id":"same","function":{"name":"f","arguments":"{}"}}]},
			{"role":"tool","tool_call_id":"f.x:0","content":"one"},
			{"role":"assistant","content":"","tool_calls":[{"id":"same","function":{"name":"f","arguments":"{}"}}]},
			{"role":"tool","tool_call_id":"same","content":[{"type":"text","text":"two"}]},
			{"role":"assistant","content":" "},
			{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,PNG"}},{"type":"file","file":{"file_data":"data:text/csv;base64,YSxi"}}]}]}`,
		[]string{
			"user: [Wakeful: what follows is the result of an earlier call.] | old",
			`assistant: call f_x_0_HASH f_x_HASH{"arguments":"{\"cut"} | call same f{}`,
			"user: result f_x_0_HASH (one) | error same ([Wakeful: this call has no result.])",
			"assistant: call call_HASH f{}", "user: result call_HASH (two) | image/png | text/plain",
		}},
	{"a JSON format", Chat, `{"messages":[{"role":"user","content":"go"}],"response_format":{"type":"json_schema","json_schema":{"schema":{"type": "object"}}}}`,
		[]string{`prompt: Your final answer is read by a program. It must be one JSON object, with no other text and no code fence. It must match this JSON Schema: {"type":"object"}`, "user: go"}},
}

func TestDecode(t *testing.T) {
	t.Parallel()
	for _, c := range decodeCases {
		t.Run(c.name, func(t *testing.T) {
			request, _ := mustDecode(t, c.dialect, c.body)
			if diff := cmp.Diff(c.want, outline(request)); diff != "" {
				t.Error(diff)
			}
			if _, err := (standin.Rules{}).CheckRequest(request); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestOneHistoryHasOneEncoding(t *testing.T) {
	t.Parallel()
	want := []string{
		`[{"type":"text","text":"<é> �"}]`,
		`[{"type":"tool_use","id":"a","name":"f","input":{"b":[1],"a":"�"}}]`,
		`[{"type":"tool_result","tool_use_id":"a","content":[{"type":"text","text":"ok"}]}]`,
	}
	for _, c := range []struct {
		dialect Dialect
		body    string
	}{
		{Messages, `{"system":"x-anthropic-billing-header: cch=1;\nHi","messages":[{"role":"user","content":"<é> ` + "\xff" + `"},
			{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{"b":[1],"a":"�"}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"ok"}]}]}`},
		{Messages, `{"system":[{"type":"text","text":"x-anthropic-billing-header: cch=2;"},{"type":"text","text":"Hi"}],"messages":[
			{"role":"user","content":[{"text":"\u003c\u00e9> \ud800","type":"text","cache_control":{"type":"ephemeral"}}]},
			{"role":"assistant","content":[{"input":{ "b": [ 1 ], "a": "�" },"name":"f","id":"a","type":"tool_use","caller":{"type":"direct"}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","is_error":false,"content":[{"type":"text","text":"ok"}]}]}]}`},
		{Responses, `{"instructions":"Hi","input":[{"role":"user","content":"<é> �"},
			{"type":"function_call","call_id":"a","name":"f","arguments":"{\"b\": [1], \"a\": \"�\"}"},{"type":"function_call_output","call_id":"a","output":"ok"}]}`},
		{Chat, `{"messages":[{"role":"system","content":"Hi"},{"role":"user","content":[{"type":"text","text":"<é> �"}]},
			{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"f","arguments":"{\"b\":[1],\"a\":\"�\"}"}}]},{"role":"tool","tool_call_id":"a","content":"ok"}]}`},
	} {
		request, _ := mustDecode(t, c.dialect, c.body)
		var got []string
		for _, message := range request.Messages {
			got = append(got, string(wire.JSON(message.Content)))
		}
		if diff := cmp.Diff(want, got); diff != "" || request.System != "Hi" {
			t.Errorf("%s: system %q\n%s", c.dialect, request.System, diff)
		}
	}
}

// TestAnyOrderIsValid also checks that later items change no message before the last reply.
func TestAnyOrderIsValid(t *testing.T) {
	t.Parallel()
	items := []string{
		`{"role":"user","content":"user"}`,
		`{"role":"assistant","content":"assistant"}`,
		`{"role":"assistant","content":" "}`,
		`{"role":"developer","content":"developer"}`,
		`{"type":"function_call","call_id":"a","name":"f"}`,
		`{"type":"function_call","call_id":"","name":""}`,
		`{"type":"function_call_output","call_id":"a","output":"output"}`,
		`{"type":"function_call_output","call_id":"","output":""}`,
		`{"type":"reasoning","encrypted_content":"` + packThinking(stamped(model.Block{Type: model.Thinking, Signature: "old"}, "stale")) + `"}`,
	}
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 0))
		chosen := []string{items[random.IntN(2)]}
		var settled []model.Message
		for range 15 {
			chosen = append(chosen, items[random.IntN(len(items))])
			input := strings.Join(chosen, ",")
			request, _ := mustDecode(t, Responses, `{"input":[`+input+`]}`)
			if _, err := (standin.Rules{}).CheckRequest(request); err != nil {
				t.Fatalf("%v, for %s", err, input)
			}
			if len(settled) > 0 && !cmp.Equal(settled, request.Messages[:len(settled)]) {
				t.Fatalf("the last item changed earlier messages, in %s", input)
			}
			for i, message := range request.Messages {
				if message.Role == model.Assistant {
					settled = request.Messages[:i]
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	user := func(field, part string) string { return `{"` + field + `":[{"role":"user","content":[` + part + `]}]}` }
	var manyTools []string
	for i := range maxTools + 1 {
		manyTools = append(manyTools, fmt.Sprintf(`{"name":"t%d"}`, i))
	}
	for _, c := range []struct {
		dialect    Dialect
		body, want string
	}{
		{Messages, `{"messages":[]`, "must be a JSON object"},
		{Messages, `{"messages":[{"role":"user","content":" "}]}`, "the conversation is empty"},
		{Messages, `{"messages":"hi"}`, "messages: must be a list"},
		{Messages, `{"messages":[{"role":"tool","content":"hi"}]}`, "messages[0].role: must be"},
		{Messages, `{"a":` + strings.Repeat("[", maxBodyDepth), "levels"},
		{Messages, `{"tools":[` + strings.Join(manyTools, ",") + `]}`, "tools[1024]: a request may have at most 1024 tools"},
		{Messages, `{"tools":[{"type":"web_search_20250305","name":"web_search"}]}`, `tools[0].type: "web_search_20250305" is refused`},
		{Messages, `{"tools":[{"name":"f","input_schema":{"type":"string"}}]}`, "must describe an object"},
		{Messages, `{"mcp_servers":[{"type":"url","url":"https://example.com"}]}`, "mcp_servers: " + notHosted},
		{Messages, user("messages", `{"type":"text","text":1}`), "messages[0].content[0].text: must be a string"},
		{Messages, user("messages", `{"type":"tool_use","id":"a","name":"f"}`), "the role user cannot hold tool_use"},
		{Messages, user("messages", `{"type":"server_tool_use"}`), `does not take "server_tool_use"`},
		{Messages, user("messages", `{"type":"document","source":{"type":"file","file_id":"f"}}`), notInline},
		{Messages, user("messages", `{"type":"tool_result","content":[{"type":"image","source":{"type":"url","url":"https://example.com"}}]}`),
			"messages[0].content[0].content[0].source.type: " + notInline},
		{Responses, `{"input":"go","previous_response_id":"resp_1"}`, "previous_response_id: " + notStored},
		{Responses, `{"input":[{"type":"item_reference","id":"rs_1"}]}`, notStored},
		{Responses, `{"tools":[{"type":"web_search"}]}`, `"web_search" is refused`},
		{Responses, `{"tools":[{"type":"tool_search"}]}`, `"tool_search" is refused`},
		{Responses, `{"tools":[{"type":"namespace","name":"n","tools":[{"type":"mcp"}]}]}`, `tools[0].tools[0].type: "mcp" is refused`},
		{Responses, `{"tools":[{"type":"function","name":"a__b"},{"type":"namespace","name":"a","tools":[{"type":"function","name":"b"}]}]}`, "both be called a__b"},
		{Responses, user("input", `{"type":"input_image","image_url":"https://example.com/a;base64,b"}`), notInline},
		{Responses, user("input", `{"type":"input_file","file_url":"https://example.com"}`), notInline},
		{Chat, user("messages", `{"type":"image_url","image_url":{"url":"https://example.com"}}`), notInline},
		{Chat, user("messages", `{"type":"input_audio"}`), `does not take "input_audio"`},
		{Chat, `{"web_search_options":{}}`, notHosted},
		{Chat, `{"n":2}`, "one choice"},
	} {
		_, shape, err := Decode(c.dialect, []byte(c.body))
		failure, ok := errors.AsType[*model.Error](err)
		if !ok || !strings.Contains(failure.Message, c.want) {
			t.Errorf("%.100s: got %v, want %q", c.body, err, c.want)
			continue
		}
		if response := shape.Failure(failure); response.Status != 400 || gjson.GetBytes(response.Body, "error.message").Str != failure.Message {
			t.Errorf("%.100s: got %d %s", c.body, response.Status, response.Body)
		}
	}
}

func TestCountTokens(t *testing.T) {
	t.Parallel()
	response := CountTokens(withImage(`{"system":"` + strings.Repeat("four", 100) + `","messages":[{"role":"user","content":[{"type":"image","source":{"type":"base64","data":"PNG"}}]}]}`))
	if string(response.Body) != `{"input_tokens":1601}` {
		t.Errorf("got %s", response.Body)
	}
	if response := CountTokens([]byte("{}")); response.Status != 400 {
		t.Errorf("got %d for an empty request", response.Status)
	}
}

// FuzzDecode holds whatever is accepted to Claude's rules, apart from those that only a provider can judge.
func FuzzDecode(f *testing.F) {
	for _, c := range decodeCases {
		f.Add(withImage(c.body))
	}
	providersOwn := regexp.MustCompile("`signature`|input_schema|PDF|pixels|process the image")
	f.Fuzz(func(t *testing.T, body []byte) {
		CountTokens(body)
		for _, dialect := range Dialects {
			request, shape, err := Decode(dialect, body)
			if err != nil {
				continue
			}
			if stored := wire.JSON([]any{request, shape}); !utf8.Valid(stored) || wire.TooDeep(stored) {
				t.Fatalf("%s: the log cannot hold %s", dialect, stored)
			}
			for _, message := range request.Messages {
				blocks, _ := message.Blocks()
				if want := wire.JSON(blocks); !bytes.Equal(wire.JSON(message.Content), want) {
					t.Fatalf("%s: got %s, want %s", dialect, message.Content, want)
				}
			}
			if _, err := (standin.Rules{}).CheckRequest(request); err != nil && !providersOwn.MatchString(err.Error()) {
				t.Fatalf("%s: %v", dialect, err)
			}
			reply := &model.Reply{}
			for _, tool := range request.Tools {
				reply.Content = append(reply.Content, model.Block{Type: model.ToolUse, ID: "a", Name: tool.Name, Input: json.RawMessage(body)})
			}
			if response := shape.Reply("1", "m", reply); !shape.Stream && !json.Valid(response.Body) {
				t.Fatalf("%s: the response is %s", dialect, response.Body)
			}
		}
	})
}

// BenchmarkDecode reads the request of a conversation's thousandth step.
func BenchmarkDecode(b *testing.B) {
	body := []byte(`{"messages":[{"role":"user","content":"go"}`)
	for i := range 1000 {
		body = fmt.Appendf(body, `,{"role":"assistant","content":[{"type":"text","text":"Looking."},{"type":"tool_use","id":"toolu_%[1]d","name":"bash","input":{"command":"ls"}}]}`+
			`,{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_%[1]d","content":[{"type":"text","text":"a.txt\nb.txt\n"}]}]}`, i)
	}
	body = append(body, "]}"...)
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := Decode(Messages, body); err != nil {
			b.Fatal(err)
		}
	}
}
