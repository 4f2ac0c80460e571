package standin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

const (
	maxBodyBytes = 32 << 20
	minBudget    = 1024
)

var (
	requestShape = shapeOf(`model:string! max_tokens:number! messages:array! system:string|array tools:array
		stream:bool thinking:object output_config:object inference_geo:string|null cache_control:object|null
		metadata:object service_tier:string speed:string|null stop_sequences:array tool_choice:object
		container:string|object|null diagnostics:object|null`)
	outputShape    = shapeOf("effort:string|null format:object|null")
	thinkingShapes = map[string]shape{
		"adaptive": shapeOf("type:string! display:string|null"),
		"enabled":  shapeOf("type:string! display:string|null budget_tokens:number!"),
		"disabled": shapeOf("type:string!"),
	}
)

// Rules checks requests as a [Server] does, with no I/O and no state.
type Rules struct {
	Window int  // the context window in tokens; zero for the model's own
	Paused bool // the last reply was a pause_turn, so the request may end with it
}

// A checker gathers what the rules that span a request need to know.
type checker struct {
	*Request
	cacheKey digest // of the prompt so far
	history  digest // of the same, without thinking and settings
	scratch  []byte
	marks    int
	callIDs  map[string]bool
	open     []string // calls that still need their results
	images   int
	pages    int    // of PDFs
	oversize string // the path of an image that is too large to be one of many
}

// Check judges a request's body. Any error is an [*Error].
func (r Rules) Check(body []byte) (*Request, error) {
	if len(body) > maxBodyBytes {
		return nil, &Error{Status: http.StatusRequestEntityTooLarge, Message: "the request is over 32 MB"}
	}
	if !utf8.Valid(body) || !json.Valid(body) {
		return nil, invalid("body", "not valid JSON in UTF-8")
	}
	f, err := requestShape.read("body", gjson.ParseBytes(body))
	if err != nil {
		return nil, err
	}
	c := &checker{Request: &Request{Body: body}, callIDs: map[string]bool{}}
	for _, check := range []func(fields) error{c.settings, c.thinking, c.tools, c.system, c.messages, c.totals} {
		if err := check(f); err != nil {
			return nil, err
		}
	}
	if c.endsOnAssistant() && !r.Paused {
		return nil, errPrefill()
	}
	if window := cmp.Or(r.Window, c.traits.window); c.Tokens > window {
		return nil, &Error{
			Status:  http.StatusBadRequest,
			Message: fmt.Sprintf("prompt is too long: %d tokens > %d maximum", c.Tokens, window),
		}
	}
	return c.Request, nil
}

// CheckRequest judges a request that no adapter has encoded. A model that the
// stand-in does not know is judged as the strictest one.
func (r Rules) CheckRequest(req *model.Request) (*Request, error) {
	messages := make([]object, len(req.Messages))
	for i, m := range req.Messages {
		messages[i] = object{"role": m.Role, "content": append([]json.RawMessage{}, m.Content...)}
	}
	body := object{"model": req.Model, "max_tokens": 1, "stream": true, "messages": messages, "system": req.System}
	if _, ok := models[req.Model]; !ok {
		body["model"] = "claude-opus-5-6"
	}
	if len(req.Tools) > 0 {
		body["tools"] = req.Tools
	}
	if req.Effort != "" {
		body["output_config"] = object{"effort": req.Effort}
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, invalid("body", "%v", err)
	}
	return r.Check(data)
}

func errPrefill() error {
	return invalid("messages", "the conversation must end with a user message, except after pause_turn")
}

func (c *checker) settings(f fields) error {
	c.Model = f["model"].Str
	c.InferenceGeo = f["inference_geo"].Str
	var ok bool
	if c.traits, ok = models[c.Model]; !ok {
		return &Error{Status: http.StatusNotFound, Message: "model: " + c.Model}
	}
	if c.InferenceGeo != "" && c.traits.noGeo {
		return invalid("inference_geo", "%s does not support it", c.Model)
	}
	c.cacheKey = c.cacheKey.then(c.Model)
	if err := c.speed(f["speed"]); err != nil {
		return err
	}
	if n := f["max_tokens"].Int(); n < 0 || n > int64(c.traits.maxTokens) {
		return invalid("max_tokens", "%d is outside 0 to %d, the range for %s", n, c.traits.maxTokens, c.Model)
	}
	if !f["stream"].Bool() {
		return invalid("stream", "the stand-in serves only streams")
	}
	if config := f["output_config"]; config.Exists() {
		output, err := outputShape.read("output_config", config)
		if err != nil {
			return err
		}
		c.Effort = output["effort"].Str
		if output["effort"].Type == gjson.String && !among(c.Effort, c.traits.efforts) {
			return invalid("output_config.effort", "%s does not support the effort %q", c.Model, c.Effort)
		}
	}
	return nil
}

func (c *checker) speed(speed gjson.Result) error {
	c.Speed = speed.Str
	switch {
	case speed.Type == gjson.String && !among(c.Speed, "standard fast"):
		return invalid("speed", "must be standard or fast")
	case c.Speed == "fast" && !c.traits.fast:
		return &Error{Status: http.StatusBadRequest, Message: fmt.Sprintf("'%s' does not support the `speed` parameter.", c.Model)}
	case c.Speed == "fast":
		c.cacheKey = c.cacheKey.then(c.Speed) // the two speeds share no cache
	}
	return nil
}

func (c *checker) thinking(f fields) error {
	c.thinks = c.traits.thinksUnasked
	c.showsThinks = c.traits.showsThinking
	if !f["thinking"].Exists() {
		return nil
	}
	mode := f["thinking"].Get("type").Str
	if !among(mode, c.traits.thinking) {
		return invalid("thinking.type", "%s does not support %q", c.Model, mode)
	}
	t, err := thinkingShapes[mode].read("thinking", f["thinking"])
	if err != nil {
		return err
	}
	if n := t["budget_tokens"].Int(); mode == "enabled" && (n < minBudget || n >= f["max_tokens"].Int()) {
		return invalid("thinking.budget_tokens", "must be at least %d and less than max_tokens", minBudget)
	}
	c.thinks = mode != "disabled"
	if display := t["display"]; display.Type == gjson.String {
		if !among(display.Str, "summarized omitted") {
			return invalid("thinking.display", "must be summarized or omitted")
		}
		c.showsThinks = display.Str == "summarized"
	}
	return nil
}

func (c *checker) totals(f fields) error {
	marked, err := c.countMark("cache_control", f["cache_control"])
	if err != nil {
		return err
	}
	if marked {
		c.prefixes[len(c.prefixes)-1].marked = true
	}
	if c.marks > maxMarks {
		return invalid("cache_control", "at most %d blocks may have it, but %d do", maxMarks, c.marks)
	}
	return c.imageTotals()
}
