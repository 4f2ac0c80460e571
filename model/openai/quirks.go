package openai

import (
	"errors"
	"net/http"
	"regexp"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/toolschema"
)

// A dialect holds the ways in which requests differ between servers and models.
type dialect struct {
	effort string
	limit  int // on the reply's tokens

	newLimitName bool // Chat: max_completion_tokens
	shortIDs     bool // Chat: call ids of nine letters and digits
	answerTools  bool // Chat: only the assistant may follow a tool's message
	noSystem     bool // Chat: the system prompt goes in the first user message
	noThinking   bool // Chat: reasoning is not sent back
	noReasoning  bool // Responses: the model does not reason
	noSummary    bool // Responses: reasoning summaries are not asked for
	phases       bool // Responses: assistant messages say whether they are final

	noUsage       bool // Chat: usage is not asked for
	fillReasoning bool // Chat: every assistant message has reasoning_content
	skipSignature bool // Chat: a step with no thought signature gets Gemini's stand-in for one
	skipInDetails bool // Chat: the same, in OpenRouter's reasoning_details
	ownIDs        bool // calls go by the log's ids, even where the server gave others
	briefTools    bool // tools' descriptions are cut to maxDescription
	schemas       toolschema.Level

	learned quirkCounts
}

const maxQuirks = 32

// quirkCounts counts how often refusals have applied each remembered row of [quirks].
type quirkCounts [maxQuirks]uint8

// quirks holds every workaround for one server or model. A row applies from the start to the
// models that it names, or else once a server has refused a request with a matching message;
// that request is then sent again. No row depends on another.
var quirks = []struct {
	model, refusal *regexp.Regexp
	apply          func(*dialect)
	remembered     bool // it will apply to later requests too
}{
	// vLLM refuses a limit that is more than the prompt leaves of the window. With none, the reply gets what is left.
	{refusal: re(`in the completion|in the output|output tokens|max_(completion_)?tokens.{0,20} is too large`), apply: func(d *dialect) { d.limit = 0 }},
	// OpenAI's reasoning models refuse max_tokens, the only name that Ollama reads.
	{remembered: true, model: re(`^(o\d|gpt-[5-9])`), refusal: re(`use .max_completion_tokens`), apply: func(d *dialect) { d.newLimitName = true }},
	// Most models stop at the effort "high".
	{refusal: re(`(effort|reasoning|think).*\b(xhigh|max)\b|'(xhigh|max)' is not supported`), apply: func(d *dialect) {
		if d.effort == "xhigh" || d.effort == "max" {
			d.effort = "high"
		}
	}},
	// Ollama and OpenAI refuse any effort for a model that does not reason.
	{refusal: re(`does not support thinking|argument supplied: reasoning_effort|'reasoning[._]effort' is not supported`), apply: func(d *dialect) { d.effort = "" }},
	// Mistral's API and templates.
	{model: mistral, refusal: re(`tool call id.*length (of )?9`), apply: func(d *dialect) { d.shortIDs = true }},
	{model: mistral, refusal: re(`role 'user' after role 'tool'`), apply: func(d *dialect) { d.answerTools = true }},
	// Gemma 2's template.
	{refusal: re(`system role not supported`), apply: func(d *dialect) { d.noSystem = true }},
	// Some gateways refuse the reasoning that they sent.
	{refusal: re(`messages.*reasoning.*(unsupported|not permitted)|extra_forbidden.*reasoning`), apply: func(d *dialect) { d.noThinking = true }},
	// OpenAI's older models refuse a request for encrypted reasoning.
	{model: re(`^(chat)?gpt-[34]|-chat-latest$`), refusal: re(`encrypted content is not supported`), apply: func(d *dialect) { d.noReasoning = true }},
	// OpenAI gives summaries only to verified organizations, and not with every model that reasons.
	{refusal: re(`verified to generate reasoning summaries|'reasoning\.summary' is not supported`), apply: func(d *dialect) { d.noSummary = true }},
	// From GPT-5.3, models do worse if their notes between calls look like answers.
	{model: re(`^gpt-(5\.[3-9]|[6-9])`), apply: func(d *dialect) { d.phases = true }},
	// Azure's API versions before September 2024, and other strict servers.
	{remembered: true, refusal: re(`(unknown|unrecognized|unsupported)[^{]{0,40}stream_options|"body", ?"stream_options"`), apply: func(d *dialect) { d.noUsage = true }},
	// DeepSeek and Kimi want reasoning even for a message that had none, such as another model's.
	{remembered: true, refusal: re(`reasoning_content.{0,40}(passed back|is missing)|(missing|must include).{0,3}reasoning_content`), apply: func(d *dialect) { d.fillReasoning = true }},
	// Gemini 3 likewise wants a signature. OpenRouter has to be given it in its own form.
	{remembered: true, refusal: re(`missing.{0,5}thought.signature`), apply: func(d *dialect) { d.skipSignature = true }},
	{remembered: true, refusal: re(`openrouter reasoning details|^provider returned error.*missing.{0,5}thought.signature`), apply: func(d *dialect) { d.skipInDetails = true }},
	// A gateway may pass one server's call id to another, which refuses it.
	{refusal: re(`(tool_calls\[\d+\]\.id|call_id|tool_use\.id)\b.{0,20}(too long|pattern)`), apply: func(d *dialect) { d.ownIDs = true }},
	// Azure's dated API versions.
	{remembered: true, refusal: re(`tools\[\d+\].*description.*too long`), apply: func(d *dialect) { d.briefTools = true }},
	// Every service refuses some schemas. Each refusal takes them one level further.
	{remembered: true, refusal: toolschema.Refused, apply: func(d *dialect) { d.schemas = min(d.schemas+1, toolschema.Simplified) }},
}

var mistral = re(`mistral|mixtral|ministral|magistral|devstral|codestral`)

func re(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?is)` + pattern) }

// dialect returns the dialect for req, given what earlier refusals have shown.
func (p *Provider) dialect(req *model.Request, learned quirkCounts) dialect {
	d := dialect{effort: req.Effort, limit: p.cfg.MaxOutputTokens, learned: learned}
	for i, q := range quirks {
		if q.model != nil && q.model.MatchString(req.Model) {
			q.apply(&d)
		}
		for range learned[i] {
			q.apply(&d)
		}
	}
	return d
}

// amend reports whether a quirk changed d in answer to failure. No row undoes a
// change, so the resending ends.
func (d *dialect) amend(failure error) (changed bool) {
	c, ok := errors.AsType[*serviceError](failure)
	if !ok || c.status == http.StatusTooManyRequests {
		return false
	}
	for i, q := range quirks {
		if q.refusal == nil || !q.refusal.MatchString(c.message) {
			continue
		}
		before := *d
		q.apply(d)
		if *d == before {
			continue
		}
		changed = true
		if q.remembered {
			d.learned[i]++
		}
	}
	return changed
}
