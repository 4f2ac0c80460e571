package toolschema

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/wakeful/wakeful/model"
)

// Refused matches an error that another [Level] may cure.
var Refused = regexp.MustCompile(`(?is)invalid schema for function|input_?schema|function_?declaration|` +
	`\btools\b\S*\.parameters|cannot unmarshal.{0,80}\btool|` + // Ollama decodes schemas into structs
	`schema conversion failed|failed to parse grammar`) // llama.cpp makes a grammar of them

var (
	tooMany = regexp.MustCompile(`(?i)'tools'.{0,20}(too long|maximum number)|too many (tools|functions)|at most \d+ (tools|function declarations)`)

	// Gemini puts every function in one tool, so its own form has to be tried first.
	toolNumbers = []*regexp.Regexp{
		regexp.MustCompile(`function_declarations\[(\d+)`),
		regexp.MustCompile(`\btools(?:\.?\[|\.|', )(\d+)`),
	}
	toolName = regexp.MustCompile("(?:function '|`)([\\w-]+)(?:'|` functionDeclaration)|because ([\\w-]+) functionDeclaration")
	mcpName  = regexp.MustCompile(`^mcp__(.+?)__(.+)$`)
)

// Explain says what to disable, if message is a service's refusal of tools. The
// function sent gives the name under which a tool was declared.
func Explain(message string, tools []model.Tool, sent func(name string) string) (advice string, ok bool) {
	if len(tools) == 0 {
		return "", false
	}
	if tooMany.MatchString(message) {
		return fmt.Sprintf("the model service does not take %d tools: disable some of them%s", len(tools), servers(tools)), true
	}
	i := blamed(message, tools, sent)
	if i < 0 {
		advice = "the model service refuses a tool and does not say which: disable the agent's custom tools and MCP servers in turn" + servers(tools)
		return advice, Refused.MatchString(message)
	}
	if match := mcpName.FindStringSubmatch(tools[i].Name); match != nil {
		return fmt.Sprintf("the model service refuses the tool %s of the MCP server %s: "+
			"give that tool enabled: false in the configs of the agent's mcp_toolset, or remove the server", match[2], match[1]), true
	}
	return fmt.Sprintf("the model service refuses the tool %s: disable it in the agent's tools, or correct its definition", tools[i].Name), true
}

// blamed returns the index of the tool that message points to, or -1.
func blamed(message string, tools []model.Tool, sent func(string) string) int {
	if match := toolName.FindStringSubmatch(message); match != nil && Refused.MatchString(message) {
		return slices.IndexFunc(tools, func(t model.Tool) bool { return sent(t.Name) == match[1]+match[2] })
	}
	for _, pattern := range toolNumbers {
		if match := pattern.FindStringSubmatch(message); match != nil {
			i, err := strconv.Atoi(match[1])
			if err != nil || i >= len(tools) {
				return -1
			}
			return i
		}
	}
	return -1
}

// servers lists the MCP servers behind tools, with how many each one gives.
func servers(tools []model.Tool) string {
	counts := map[string]int{}
	for _, t := range tools {
		if match := mcpName.FindStringSubmatch(t.Name); match != nil {
			counts[match[1]]++
		}
	}
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		entries = append(entries, fmt.Sprintf("%s has %d", name, counts[name]))
	}
	if entries == nil {
		return ""
	}
	return " (of the MCP servers, " + strings.Join(entries, ", ") + ")"
}
