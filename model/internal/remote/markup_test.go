package remote

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/model"
)

const jsonCall = `{"name": "bash", "arguments": {"command": "ls"}}`

// leaks maps a text to a part of the problem that it has.
var leaks = map[string]string{
	"<tool_call>\n" + jsonCall + "\n</tool_call>":                              "--jinja",
	"Let me look. <tool_call>" + jsonCall + "</tool_call>":                     "<tool_call>",
	"Run `ls`:\n<tool_call>" + jsonCall + "</tool_call>\nThere are two files.": "<tool_call>",
	"```sh\nls\n```\n<tool_call>":                                              "<tool_call>",
	"<tool_call>bash\n<arg_key>command</arg_key>":                              "<tool_call>",
	"<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>":      "<function=bash>",
	"<minimax:tool_call>\n<invoke name=\"bash\">":                              "<minimax:tool_call>",
	"<function_calls>\n<invoke name=\"bash\">":                                 "<function_calls>",
	"<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"bash\">":                     "DSML",
	"Now.<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>bash<｜tool▁sep｜>{}":            "▁begin",
	`[TOOL_CALLS]bash[ARGS]{"command": "ls"}`:                                  "[TOOL_CALLS]",
	"<|python_tag|>" + jsonCall:                                                "python_tag",
	"<|tool_calls_section_begin|><|tool_call_begin|>functions.bash:0":          "section_begin",
	`<|tool_call>call:bash{command:"ls"}<tool_call|>`:                          "<|tool_call>",
	`<|channel|>commentary to=functions.bash <|constrain|>json<|message|>{}`:   "commentary",
	jsonCall:                               "a call to bash",
	`[{"name": "bash", "parameters": {}}]`: "a call to bash",
	`[bash(command="ls")]`:                 "a call to bash",
	"<tool_response>\nThe call failed.\n</tool_response>": "made up a tool's result",
	"<tool_response>The call failed.</tool_response>":     "<tool_response>",
	"<think>\nHm, and so":                                 "<think>",
	"The user greets me.\n</think>\n\nHi.":                "</think>",
	"[THINK]Hm, and so":                                   "--reasoning-format",
	"<|channel|>analysis<|message|>Hm.":                   "<|channel|>",
}

func checked(system, text string, stop model.StopReason) *model.Reply {
	reply := &model.Reply{Stop: stop, Content: []model.Block{model.TextBlock(text)}}
	checkMarkup(&model.Request{System: system, Tools: []model.Tool{{Name: "bash"}}}, reply)
	return reply
}

func TestLeakedMarkupIsMalformed(t *testing.T) {
	for text, want := range leaks {
		if got := checked("", text, model.EndTurn); got.Stop != model.Malformed || !strings.Contains(got.Problem, want) {
			t.Errorf("%q: got %s: %s", text, got.Stop, got.Problem)
		}
	}
	if got := checked("", `<tool_call>{"name": "wri`, model.CutShort); !strings.Contains(got.Problem, "max-output-tokens") {
		t.Errorf("got %+v", got)
	}
}

func TestTalkOfMarkupIsAnAnswer(t *testing.T) {
	for _, text := range []string{
		"",
		"Qwen puts a call between <tool_call> and </tool_call>",
		"It writes <tool_call>" + jsonCall + "</tool_call> and then stops.",
		"<tool_call> is the tag that the parser looks for.",
		"<think> opens the reasoning, and </think> closes it.",
		"The parser splits at </think>",
		"- It splits at </think>\n- It trims the rest",
		"The template:\n\n    <tool_call>\n    " + jsonCall + "\n    </tool_call>",
		"The log says:\n> <tool_call>" + jsonCall + "</tool_call>",
		"1. Send this:\n   ```xml\n   <tool_call>\n   ```",
		`{"name": "Ada", "arguments": []}`,
		`{"name": "bash", "version": "5.2"}`,
		"<thinking>Asked for by many prompts.</thinking> Hello.",
	} {
		if got := checked("", text, model.EndTurn); got.Stop != model.EndTurn {
			t.Errorf("%q: %s", text, got.Problem)
		}
	}
	if got := checked("Reason in <think> tags first.", "<think>Hm.</think>\nHello.", model.EndTurn); got.Stop != model.EndTurn {
		t.Error(got.Problem)
	}
}

func TestAnyLeakIsAnAnswerInACodeBlock(t *testing.T) {
	var texts []string
	for text := range leaks {
		texts = append(texts, text)
	}
	slices.Sort(texts)
	rapid.Check(t, func(rt *rapid.T) {
		fence := rapid.SampledFrom([]string{"````", "~~~"}).Draw(rt, "fence")
		quoted := strings.Join(rapid.SliceOfN(rapid.SampledFrom(texts), 1, 3).Draw(rt, "leaks"), "\n")
		text := rapid.SampledFrom([]string{"", "See:\n"}).Draw(rt, "lead") + fence + "text\n" + quoted + "\n" + fence
		if got := checked("", text, model.EndTurn); got.Stop != model.EndTurn {
			rt.Fatal(got.Problem)
		}
	})
}

func FuzzMarkup(f *testing.F) {
	for text := range leaks {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := checked("", text, model.EndTurn)
		if (got.Stop == model.Malformed) != (got.Problem != "") || len(got.Problem) > MaxMessage {
			t.Errorf("got %s: %s", got.Stop, got.Problem)
		}
	})
}

func BenchmarkMarkup(b *testing.B) {
	const line = "The parser looks for <tool_call> in `text`, as [the guide](guide.md) says.\n"
	for _, size := range []int{10_000, 100_000} {
		text := strings.Repeat(line, size/len(line))
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				checked("", text, model.EndTurn)
			}
		})
	}
}
