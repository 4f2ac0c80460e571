package remote

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

const (
	callProblem = "the model wrote a tool call as text (%s), and its server did not parse it: " +
		"start llama.cpp with --jinja, or vLLM with --enable-auto-tool-choice and the model's --tool-call-parser; " +
		"in Ollama, use a model whose TEMPLATE or PARSER handles tools"
	reasoningProblem = "the model's reasoning is in its text (%s), and its server did not parse it: " +
		"start llama.cpp with --jinja and --reasoning-format deepseek, or vLLM with the model's --reasoning-parser; " +
		"in Ollama, use a model whose TEMPLATE or PARSER handles thinking"
	resultProblem = "the model made up a tool's result (%s) in place of a call or an answer: " +
		"check that its server's chat template is the model's own (--jinja in llama.cpp, --chat-template in vLLM, TEMPLATE in Ollama), or use a stronger model"
	cutProblem = "the reply reached its output limit, with the model's own markup (%s) left in its text: " +
		"raise the provider's max-output-tokens or the server's context length, and check that the server parses tool calls and reasoning"
)

// callOpeners holds the ways in which each family of models begins a call.
var callOpeners = []string{
	`<(?:\w+:)?tool_calls?>`,               // Qwen, Hermes, GLM, MiniMax, Seed
	`<function=[\w.-]+>`,                   // Llama 3.1, Qwen3-Coder
	`<(?:\w+:|｜DSML｜)?function_calls?>`,    // Claude, OLMo, DeepSeek 3.2
	`<｜DSML｜tool_calls>`,                   // DeepSeek 4
	`<｜tool▁calls?▁begin｜>`,                // DeepSeek 3
	`\[TOOL_CALLS\]`,                       // Mistral
	`<\|python_(?:tag|start)\|>`,           // Llama
	`<\|tool_calls?(?:_section)?_begin\|>`, // Kimi
	`<\|tool_call(?:_start)?\|?>`,          // Granite, Phi, LFM, Gemma 4
	`<start_function_call>`,                // FunctionGemma
	`<TOOLCALL>`,                           // Nemotron
	`<\|START_ACTION\|>`,                   // Command
	`<\|channel\|>commentary to=`,          // gpt-oss
}

// resultOpeners holds the ways in which templates begin a tool's result. A model has
// no cause to write one.
var resultOpeners = []string{`<\|?tool_response>`, `<function_results>`, `\[TOOL_RESULTS\]`, `<｜tool▁outputs?▁begin｜>`}

// markupOf matches any of the openers. Its second group is the start of their content: JSON, a
// tag, or a tool's name. A sentence that only mentions an opener has no such content.
func markupOf(openers []string) *regexp.Regexp {
	return regexp.MustCompile(`(` + strings.Join(openers, "|") + `)(\s*(?:[{\[]|<[^/]|[a-zA-Z][\w.:-]*(?:[{(\[<\n]| \{| <\|))|)`)
}

var (
	callMarkup   = markupOf(callOpeners)
	resultMarkup = markupOf(resultOpeners)

	reasoningStart = regexp.MustCompile(`^(?:<(?:\w+:)?think>|\[THINK\]|<\|START_THINKING\|>|(?:<\|start\|>assistant)?<\|channel\|?>)`)
	// Many templates write the opening tag themselves, so that only the closing tag shows.
	reasoningEnd = regexp.MustCompile(`(?m)(</think>)[ \t\r]*$`)

	codeSpan   = regexp.MustCompile("``.+?``|`[^`]+`")
	codeFence  = regexp.MustCompile("^(?:`{3,}|~{3,})")
	pythonCall = regexp.MustCompile(`(?s)^\[([\w-]+)\(.*\)\]$`)
)

// checkMarkup makes a reply [model.Malformed] if its text holds a call, a result or
// reasoning in the model's own markup. Markup that the text quotes as code, or
// mentions in a sentence, is left alone.
func checkMarkup(req *model.Request, reply *model.Reply) {
	var all strings.Builder
	for _, b := range reply.Content {
		all.WriteString(b.Text)
	}
	text := strings.TrimSpace(all.String())
	prose := withoutCode(all.String())

	problem := callProblem
	found := leaked(callMarkup, prose)
	if found == "" {
		found = bareCall(text, req.Tools)
	}
	if found == "" {
		problem = resultProblem
		found = leaked(resultMarkup, prose)
	}
	if found == "" {
		problem = reasoningProblem
		found = leakedReasoning(prose, req.System)
	}
	if found != "" {
		markMalformed(reply, problem, found)
	}
}

// markMalformed makes a reply [model.Malformed] for the markup found, unless it has
// already failed for another reason.
func markMalformed(reply *model.Reply, problem, found string) {
	if reply.Stop == model.Refused || reply.Stop == model.Malformed {
		return
	}
	if reply.Stop == model.CutShort {
		problem = cutProblem
	}
	reply.Stop = model.Malformed
	reply.Problem = fmt.Sprintf(problem, fmt.Sprintf("%.60s", found))
}

// withoutCode returns Markdown with a word in place of each piece of code or quotation.
func withoutCode(text string) string {
	const placeholder = "…"
	var prose strings.Builder
	fence := ""
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		marks := codeFence.FindString(trimmed)
		switch {
		case fence != "":
			if marks == trimmed && strings.HasPrefix(marks, fence) {
				fence = ""
			}
		case marks != "" && !strings.Contains(trimmed[len(marks):], "`"):
			fence = marks
			prose.WriteString(placeholder + "\n")
		case strings.HasPrefix(trimmed, ">"):
			prose.WriteString(placeholder + "\n")
		case strings.Contains(line, "`"):
			prose.WriteString(codeSpan.ReplaceAllString(line, placeholder))
		default:
			prose.WriteString(line)
		}
	}
	return strings.TrimSpace(prose.String())
}

// leaked returns the opener of markup that starts a line or ends the text.
func leaked(markup *regexp.Regexp, prose string) string {
	if !strings.ContainsAny(prose, "<[") {
		return ""
	}
	endsInMarkup := strings.ContainsAny(prose[len(prose)-1:], ">}]")
	indentedCode := false
	for _, at := range markup.FindAllStringSubmatchIndex(prose, -1) {
		before, opener, after := prose[:at[2]], prose[at[2]:at[3]], prose[at[3]:]
		hasContent := at[5] > at[4]
		unindented := strings.TrimRight(before, " \t")
		startsLine := unindented == "" || strings.HasSuffix(unindented, "\n")
		if startsLine {
			indent := before[len(unindented):]
			indentedCode = len(indent) >= 4 || strings.Contains(indent, "\t")
		}
		switch {
		case indentedCode:
		case startsLine && (hasContent || after == "" || after[0] == '\n'):
			return opener
		case endsInMarkup && (hasContent || startsLine && after[0] != ' '):
			return opener
		}
	}
	return ""
}

// bareCall describes a text that is nothing but a call to one of the tools, in the
// JSON or the Python that some models write with no tag around it.
func bareCall(text string, tools []model.Tool) string {
	var name string
	if match := pythonCall.FindStringSubmatch(text); match != nil {
		name = match[1]
	} else if gjson.Valid(text) {
		call := gjson.Parse(text)
		if call.IsArray() {
			call = call.Get("0")
		}
		if call.Get("arguments").Exists() || call.Get("parameters").IsObject() && !call.Get("description").Exists() {
			name = call.Get("name").Str
		}
	}
	if name == "" || !slices.ContainsFunc(tools, func(t model.Tool) bool { return t.Name == name }) {
		return ""
	}
	return "a call to " + name
}

// leakedReasoning returns the tag of reasoning that begins the text, unless the
// system prompt asks for that tag.
func leakedReasoning(prose, system string) string {
	tag := reasoningStart.FindString(prose)
	isMention := strings.HasPrefix(prose, tag+" ") && !reasoningEnd.MatchString(prose)
	if tag != "" && !isMention && !strings.Contains(system, tag) {
		return tag
	}
	if !strings.Contains(prose, "</think>") || strings.Contains(prose, "<think>") {
		return ""
	}
	// A sentence that mentions the tag has a space before it.
	at := reasoningEnd.FindStringIndex(prose)
	if at == nil || strings.HasSuffix(prose[:at[0]], " ") {
		return ""
	}
	return "</think>"
}
