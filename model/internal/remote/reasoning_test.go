package remote

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/model"
)

// splitReply streams a text in pieces and then a call. It returns the reply, and
// checks that each block was announced once and that each text's deltas add up to it.
func splitReply(t rapid.TB, system string, pieces []string) *model.Reply {
	var deltas []model.Delta
	s := NewSplitter(&model.Request{Model: "m", System: system}, func(d model.Delta) { deltas = append(deltas, d) })
	s.Add(model.Delta{Type: model.Text})
	for _, piece := range pieces {
		s.Add(model.Delta{Type: model.Text, Text: piece})
	}
	s.Add(model.Delta{Index: 1, Type: model.ToolUse})
	reply := &model.Reply{Stop: model.CallTools, Content: []model.Block{model.TextBlock(strings.Join(pieces, "")), {Type: model.ToolUse}}}
	s.Finish(reply)

	streamed := map[int]string{}
	for _, d := range deltas {
		_, announced := streamed[d.Index]
		if d.Type != reply.Content[d.Index].Type || announced == (d.Text == "") {
			t.Fatalf("the delta %+v does not fit %+v", d, reply.Content)
		}
		streamed[d.Index] += d.Text
	}
	for i, b := range reply.Content {
		text, announced := streamed[i]
		if !announced || b.Type == model.Text && text != b.Text {
			t.Fatalf("the deltas %+v do not add up to block %d of %+v", deltas, i, reply.Content)
		}
	}
	return reply
}

func TestLeadingReasoningIsSplitOffHoweverItIsStreamed(t *testing.T) {
	type example struct {
		system, text, answer string
		malformed            bool
	}
	examples := []example{
		{text: "<think>\nHm.\n</think>\n\nHello.\n", answer: "Hello.\n"},
		{text: "\n<think></think>Héllo.", answer: "Héllo."},
		{text: "<think>Hm.</think>\n\n"},
		{text: "<think> Hm. </think>\nHello.", answer: "Hello."},
		{text: "[THINK]Hm.[/THINK]Hello.", answer: "Hello."},
		{text: "<think>I could write\n<tool_call>" + jsonCall + "</think>Hello.", answer: "Hello."},
		{text: "<think>Hm.</think><tool_call>" + jsonCall, answer: "<tool_call>" + jsonCall, malformed: true},
		{text: "<think>\nHm, and so", malformed: true},
		{system: "Reason in <think> tags.", text: "<think>Hm.</think>\nHello.", answer: "<think>Hm.</think>\nHello."},
	}
	for _, text := range []string{"", "\n", "<th", "<thinking>Hm.", "[1] Hello.", "<think> opens it, and </think> closes it."} {
		examples = append(examples, example{text: text, answer: text})
	}
	for _, c := range examples {
		rapid.Check(t, func(rt *rapid.T) {
			var pieces []string
			for piece := range slices.Chunk([]byte(c.text), rapid.IntRange(1, 40).Draw(rt, "size")) {
				pieces = append(pieces, string(piece))
			}
			reply := splitReply(rt, c.system, pieces)
			answer := reply.Content[len(reply.Content)-2].Text
			reasoning, _ := InlineReasoning(reply.Content[0], "m")
			if answer != c.answer || reasoning+answer != c.text || (reply.Stop == model.Malformed) != c.malformed {
				rt.Fatalf("%q: got %q, %q and %s", c.text, reasoning, answer, reply.Stop)
			}
		})
	}
}

func FuzzSplitter(f *testing.F) {
	f.Add("<thi", "nk>Hm.</th", "ink>\nHello.")
	f.Add("<think> ", "Hm.</think>", "\n")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		reply := splitReply(t, "", slices.DeleteFunc([]string{a, b, c}, func(piece string) bool { return piece == "" }))
		reasoning, _ := InlineReasoning(reply.Content[0], "m")
		if got := reasoning + reply.Content[len(reply.Content)-2].Text; got != a+b+c {
			t.Errorf("got %q", got)
		}
	})
}
