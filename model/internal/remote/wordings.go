package remote

import (
	"regexp"
	"strconv"
	"strings"
)

// MaxWindow is more tokens than any real context window has.
const MaxWindow = 1 << 30

// BlockedOutputSummary begins the message of an error that [BlockedOutput] matches.
const BlockedOutputSummary = "the model service's filter blocked the reply: ask for something else, or in other words"

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?is)` + strings.Join(patterns, "|"))
}

// A gateway passes on the error messages of the service behind it, whichever API the gateway
// speaks. So every adapter matches every service's wording.
var (
	// Overflow matches an error which says that a prompt does not fit the context window.
	Overflow = anyOf(
		`context_length_exceeded|exceed_context_size|ContextWindowExceeded|max_prompt_tokens_exceeded`,
		`maximum (context|model|prompt|allowed input) length`,
		`exceed.{0,40}context[ _](window|limit|size|length)|context window exceed`,
		`(prompt|input).{0,20} is too long`,
		`context length (of|is) only|(longer|greater) than the (model's )?context`,
		`exceeds the maximum number of tokens|exceeded model token limit|input tokens exceed the configured limit`,
		`prompt token count of \d+ exceeds|range of input length|\+ .max_new_tokens. must be <=`,
		`reduce the length of the messages`,
	)

	// BlockedOutput matches an error which says that a filter stopped the reply, and
	// found no fault with the request.
	BlockedOutput = anyOf(
		`\b(output|completion|generated (content|text|response))( data| content)? (was |is |has been )?(blocked|filtered|flagged)`,
		`output data may contain inappropriate`,                  // Alibaba
		`filtered due to the (response|completion|output) trigg`, // Azure
		`response (was )?(blocked|withheld) (by|due to)`,
	)

	// BlockedPrompt matches an error which says that a filter refused the request.
	BlockedPrompt = anyOf(
		`content[_ ](filter|policy|management)|invalid_prompt|ResponsibleAIPolicyViolation`,
		`data_?inspection_?failed|content exists risk|considered high risk|input was flagged`,
	)

	// Each pattern has one group, which is the window.
	namedWindow = anyOf(
		`(?:context|allowed input) (?:length|size|window|limit)(?: is| of|:)?(?: only)? \(?(\d[\d,]*)`,
		`maximum (?:model|prompt) length (?:is|of) (\d[\d,]*)`,
		`(?:exceeds? (?:the )?(?:configured )?limit of|tokens allowed|tokens >|token limit:|while limit is|must be <=) \(?(\d[\d,]*)`,
		`with (\d+) maximum context length`,      // Mistral
		`input length should be \[\d+, ?(\d+)\]`, // Alibaba
		`n_ctx"?: ?(\d+)`,                        // LM Studio, and llama.cpp's error inside Ollama's
	)
	// Anthropic names the part that it keeps for the reply too.
	windowLessReply = regexp.MustCompile(`context limit: \d+ \+ (\d+) > (\d+)`)
)

// NamedWindow returns how many tokens an overflow's message says would fit, or 0.
func NamedWindow(message string) int {
	if match := windowLessReply.FindStringSubmatch(message); match != nil {
		return max(windowOf(match[2])-windowOf(match[1]), 0)
	}
	if match := namedWindow.FindStringSubmatch(message); match != nil {
		return windowOf(strings.Join(match[1:], ""))
	}
	return 0
}

func windowOf(digits string) int {
	n, err := strconv.Atoi(strings.ReplaceAll(digits, ",", ""))
	if err != nil || n >= MaxWindow {
		return 0
	}
	return n
}
