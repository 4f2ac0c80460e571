package claude

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

var startText = start(0, `"type":"text","text":""`)

func start(index int, block string) string {
	return fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":{%s}}`+"\n", index, block)
}

func delta(index int, fields string) string {
	return fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{%s}}`+"\n", index, fields)
}

func stop(reason string) string {
	return `{"type":"message_delta","delta":{"stop_reason":"` + reason + `"}}` + "\n" + `{"type":"message_stop"}`
}

// assemble reads one event a line, and checks the promises of [model.Delta].
func assemble(t *testing.T, events string, history ...model.Message) (*model.Reply, error) {
	var texts []string
	a := newAssembler(history, advice{}, func(d model.Delta) {
		if d.Text != "" {
			texts[d.Index] += d.Text
		} else if texts = append(texts, ""); d.Index != len(texts)-1 {
			t.Fatalf("block %d was announced out of order", d.Index)
		}
	})
	for line := range strings.Lines(events) {
		if _, err := a.add([]byte(line)); err != nil {
			return nil, err
		}
	}
	reply, err := a.reply()
	if err != nil {
		return nil, err
	}
	ids := map[string]bool{}
	for i, b := range reply.Content {
		if b.Type == model.Text && b.Text != texts[i] {
			t.Errorf("the deltas give %q, but the text is %q", texts[i], b.Text)
		}
		if b.Type == model.ToolUse && (ids[b.ID] || !validCallID.MatchString(b.ID) || len(b.Input) == 0) {
			t.Errorf("a call has a bad id or no input: %+v", b)
		}
		ids[b.ID] = true
	}
	return reply, nil
}

var streams = map[string]struct {
	events string
	want   model.Reply
}{
	"overlapping blocks and a call without input": {
		startText + delta(0, `"text":"a"`) + start(1, `"type":"tool_use","id":"x","name":"ls"`) + delta(0, `"text":"b"`) + stop("tool_use"),
		model.Reply{Stop: model.CallTools, Content: []model.Block{
			model.TextBlock("ab"), {Type: model.ToolUse, ID: "x", Name: "ls", Input: []byte("{}")},
		}},
	},
	"cut input": {
		start(0, `"type":"tool_use","id":"x","name":"write","input":{}`) + delta(0, `"partial_json":"{\"a\": \"b"`) + stop("model_context_window_exceeded"),
		model.Reply{Stop: model.CutShort, Content: []model.Block{{Type: model.ToolUse, ID: "x", Name: "write", Input: []byte(`{"a": "b`)}}},
	},
	"thinking and citations": {
		start(0, `"type":"thinking","thinking":""`) + delta(0, `"signature":"s"`) + start(1, `"type":"redacted_thinking","data":"d"`) +
			start(2, `"type":"text","text":"t"`) + delta(2, `"citation":{"n":1}`) + stop("stop_sequence"),
		model.Reply{Stop: model.EndTurn, Content: []model.Block{
			{Type: model.Thinking, Thinking: new(""), Signature: "s"},
			{Type: model.RedactedThinking, Data: "d"},
			{Type: model.Text, Text: "t", Citations: []byte(`[{"n":1}]`)},
		}},
	},
	"unknown events and blocks": {
		`{"type":"news","delta":3}` + "\n" + start(0, `"type":"hologram"`) + delta(0, `"text":"x"`) + start(1, `"type":"text","text":"t"`) + stop("pause_turn"),
		model.Reply{Stop: model.Paused, Content: []model.Block{model.TextBlock("t")}},
	},
	"a refusal with usage in two parts": {
		`{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_read_input_tokens":2,"output_tokens":1}}}
		{"type":"message_delta","delta":{"stop_reason":"refusal","stop_details":{"category":"cyber","explanation":"no"}},"usage":{"input_tokens":null,"cache_creation_input_tokens":3,"output_tokens":4}}
		{"type":"message_stop"}`,
		model.Reply{
			Stop: model.Refused, Refusal: model.Refusal{Category: "cyber", Explanation: "no"},
			Usage: model.Usage{Input: 1, CacheRead: 2, CacheWrite: 3, Output: 4},
		},
	},
}

func TestStreams(t *testing.T) {
	for name, c := range streams {
		if got, err := assemble(t, c.events); err != nil || !reflect.DeepEqual(*got, c.want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", name, got, err, c.want)
		}
	}
}

func TestMalformedStreams(t *testing.T) {
	for _, events := range []string{startText + startText, delta(0, `"text":"a"`), "{oops\n", startText + delta(0, `"text":3`)} {
		_, err := assemble(t, events+stop("end_turn"))
		_ = wantError(t, err, model.Unavailable, "malformed")
	}
}

func TestBadAndRepeatedCallIDsAreReplaced(t *testing.T) {
	var events strings.Builder
	ids := []string{"good", "good", "", "a.b:0", "old"}
	for i, id := range ids {
		events.WriteString(start(i, `"type":"tool_use","name":"ls","id":"`+id+`"`))
	}
	reply, err := assemble(t, events.String()+stop("tool_use"), message(model.Assistant, model.Block{Type: model.ToolUse, ID: "old"}))
	if err != nil {
		t.Fatal(err)
	}
	for i, b := range reply.Content {
		if kept := b.ID == ids[i]; kept != (i == 0) {
			t.Errorf("call %d: %q became %q", i, ids[i], b.ID)
		}
	}
}

func FuzzAssembler(f *testing.F) {
	for _, c := range streams {
		f.Add(c.events)
	}
	f.Add(`{"type":"error","error":{"type":"overloaded_error","message":"busy"}}`)
	f.Fuzz(func(t *testing.T, events string) {
		if _, err := assemble(t, events); err != nil {
			if e := remote.Publish(err, testKey); e.Kind == "" || len(e.Message) > 2*remote.MaxMessage {
				t.Errorf("got %+v", e)
			}
		}
	})
}
