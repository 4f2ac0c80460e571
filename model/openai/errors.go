package openai

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
	"github.com/wakeful/wakeful/model/internal/toolschema"
)

const (
	fixKey = "correct the provider's key (WAKEFUL_OPENAI_API_KEY for openai/ models) and restart the server"
	fixURL = "check the provider's address (WAKEFUL_OPENAI_BASE_URL for openai/ models)"

	statusOverloaded = 529
)

// Servers agree on neither statuses nor codes, so mostly the wording decides.
var (
	billing        = re(`insufficient_quota|billing_(hard_limit|not_active)|insufficient (credits|balance)|credit balance|budget (has been )?exceeded`)
	tooLarge       = re(`request too large for`) // for the account's tokens per minute, so no wait helps
	stale          = re(`invalid_encrypted_content|encrypted content.{0,80}could not be|of type 'reasoning'|item with id 'rs_|(invalid|corrupted).{0,20}signature|thought signature is not valid`)
	noTools        = re(`does not support tools|--enable-auto-tool-choice|--jinja|support tool (use|calling)`)
	template       = re(`jinja|chat template|roles must alternate`)
	badPDF         = re(`\bpdfs?\b|(part|content(\[\])?)[ .]type|invalid message format|\b(input_file|file_data|invalid_file|files?)\b`)
	badImage       = re(`\b(images?|image_url|input_image|invalid_image\w*|vision|multi-?modal|mmproj)\b|should be 'input text'`)
	setup          = re(`\btools[.\[]\d|invalid schema|(invalid|unknown) model|model.{0,80}(not found|not exist)`)
	moderated      = re(`input was flagged`)                     // OpenRouter gives this a 403
	suspended      = re(`resource has been temporarily blocked`) // Azure, whose 403 a gateway may not pass on
	needsResponses = re(`use /v1/responses|only supported in v1/responses`)
	imageLimit     = re(`(?:(?:at most|up to) (\d{1,6}) image|maximum number of images \((\d{1,6})\)|too many images.{0,60}?(?:max is|max|allowed:|>) (\d{1,6})\b)`)

	// The server could not read what the model wrote: Ollama, llama.cpp and Groq.
	unparsed = re(`error parsing tool call|failed to parse input at pos|model produced output that does not match|tool_use_failed`)

	namedMessage = re(`\b(?:messages|input)(?:\.?\[|\.|', )(\d+)`)
)

// eventStatus gives the status for an error that arrives after a 200.
var eventStatus = map[string]int{
	"invalid_request_error": http.StatusBadRequest,
	"content_filter":        http.StatusBadRequest,
	"invalid_prompt":        http.StatusBadRequest,
	"rate_limit_exceeded":   http.StatusTooManyRequests,
	"rate_limit_error":      http.StatusTooManyRequests,
	"server_is_overloaded":  http.StatusServiceUnavailable,
	"overloaded_error":      http.StatusServiceUnavailable,
}

// A serviceError is a failure as the server reported it.
type serviceError struct {
	status     int
	message    string
	codes      string
	param      string // the field at fault, such as messages[2].content
	window     int
	retryAfter time.Duration

	requestBytes int // zero for an event in a stream
}

func (c *serviceError) Error() string { return c.message }

// checkResponse returns the failure that res stands for, unless it is a stream.
func checkResponse(res *http.Response) error {
	contentType := res.Header.Get("Content-Type")
	isPage := strings.Contains(contentType, "html") || strings.Contains(contentType, "json")
	if res.StatusCode == http.StatusOK && !isPage {
		return nil
	}
	body, status := remote.ErrorBody(res), res.StatusCode
	if status < http.StatusBadRequest {
		if !first(gjson.ParseBytes(body), "error").Exists() {
			return remote.Failure(model.Rejected, "the model service answered with a redirect or a page (status %d), not a stream: %s", status, fixURL)
		}
		status = 0
	}
	c := parseError(status, body)
	c.retryAfter = remote.RetryAfter(res.Header, time.Now())
	return c
}

// parseError reads an error's body. The status is zero for an event in a stream.
func parseError(status int, body []byte) *serviceError {
	e := gjson.ParseBytes(body)
	if inner := first(e, "error", "0.error"); inner.Exists() {
		e = inner
	}
	kind, code := e.Get("type").Str, e.Get("code")
	if n := int(code.Int()); status == 0 && n >= 400 && n < 600 {
		status = n
	}
	status = cmp.Or(status, eventStatus[code.Str], eventStatus[kind], http.StatusInternalServerError)
	// A gateway keeps the error message of the service behind it in metadata.
	message := strings.TrimSpace(cmp.Or(e.Str, first(e, "message", "detail").String()) + " " + e.Get("metadata.raw").Str)
	return &serviceError{
		status:  status,
		message: cmp.Or(message, http.StatusText(status)),
		codes:   kind + " " + code.Str,
		param:   e.Get("param").Str,
		window:  tokenCount(e.Get("n_ctx")),
	}
}

// classify says what can be done about c. Advice comes before the service's message, which may
// be truncated.
func (c *serviceError) classify(p *prompt) *model.Error {
	clues := c.codes + " " + c.message
	fail := func(kind model.ErrorKind, summary string) *model.Error {
		e := remote.Failure(kind, "%s (status %d: %s)", summary, c.status, c.message)
		e.RetryAfter = c.retryAfter
		return e
	}
	locate := func(kind model.ErrorKind, summary string) *model.Error {
		e := fail(kind, summary)
		e.Paths = c.blamedPaths(p)
		return e
	}
	if failure := c.overLimits(p); failure != nil {
		return failure
	}
	toolAdvice, refusesTools := toolschema.Explain(c.message, p.Tools, toolName)
	switch status := c.status; {
	case status == http.StatusUnauthorized: // the message may quote a part of the key
		return remote.Failure(model.Rejected, "the model service does not accept the key: %s (status %d)", fixKey, status)
	case status == http.StatusPaymentRequired || billing.MatchString(clues):
		return fail(model.Billing, "the model account cannot be billed: add credit or raise its spend limit")
	case status == http.StatusRequestEntityTooLarge || remote.Overflow.MatchString(clues) || tooLarge.MatchString(clues):
		e := fail(model.Overflow, "the conversation is too large for the model")
		e.Window = cmp.Or(c.window, remote.NamedWindow(c.message))
		return e
	case remote.BlockedOutput.MatchString(c.message):
		return fail(model.BlockedOutput, remote.BlockedOutputSummary)
	case status == http.StatusTooManyRequests:
		return fail(model.RateLimited, "the model account reached a rate limit")
	case status == http.StatusServiceUnavailable || status == statusOverloaded:
		return fail(model.Overloaded, "the model service is overloaded")
	case refusesTools:
		return fail(model.Rejected, toolAdvice)
	case needsResponses.MatchString(c.message):
		return fail(model.Rejected, "the model takes tools only in the Responses API: give its provider api: responses")
	case stale.MatchString(clues):
		return fail(model.StaleThinking, "the model service rejected earlier thinking")
	case noTools.MatchString(clues):
		return fail(model.Rejected, "the model cannot call tools: turn tool calling on in its server, or use another model")
	case status == http.StatusForbidden && !moderated.MatchString(c.message), suspended.MatchString(c.message):
		// It is the account that is refused, even if the message mentions a content policy.
	case status < 500 && remote.BlockedPrompt.MatchString(clues) && (!p.hasMedia || !badImage.MatchString(clues)):
		return locate(model.BadContent, "the model service's filter refused the conversation's content")
	case status == http.StatusForbidden || setup.MatchString(clues):
		// No change to the messages would help, whatever the error mentions.
	case len(p.gifs) > 0 && strings.Contains(c.message, "invalid image input"): // Ollama reads the other formats
		e := fail(model.BadMedia, "the model service cannot use a GIF")
		e.Paths = p.gifs
		return e
	case p.hasMedia && badImage.MatchString(clues): // local servers give this a 500
		return locate(model.BadMedia, "the model service cannot use an image or a document")
	case len(p.pdfs) > 0 && badPDF.MatchString(clues):
		e := fail(model.BadMedia, "the model service cannot use a PDF")
		e.Paths = p.pdfs
		return e
	case template.MatchString(clues):
		return fail(model.Rejected, "the model's chat template refused the conversation: give its server a template that takes tools")
	case status < 500 && namedMessage.MatchString(c.param+" "+c.message):
		return locate(model.BadContent, "the model service refused the conversation's content")
	}
	return fail(byStatus(c.status))
}

// overLimits returns a failure that names the media to leave out, if c says that
// there are too many or that they make the request too large.
func (c *serviceError) overLimits(p *prompt) *model.Error {
	if c.status == http.StatusRequestEntityTooLarge {
		return remote.BlameMedia(p.Request, c.requestBytes)
	}
	if match := imageLimit.FindStringSubmatch(c.message); match != nil {
		limit, _ := strconv.Atoi(strings.Join(match[1:], "")) // the pattern allows only what fits
		return remote.Limits{Images: limit}.Check(p.Request, c.requestBytes)
	}
	return nil
}

func byStatus(status int) (kind model.ErrorKind, summary string) {
	switch {
	case status >= 500 || status == http.StatusRequestTimeout || status == http.StatusConflict:
		return model.Unavailable, "the model service failed"
	case status == http.StatusNotFound:
		return model.Rejected, "the model was not found: correct the agent's model id (on Azure, the deployment's name), or " + fixURL
	}
	return model.Rejected, "the model service refused the request"
}

// blamedPaths returns the blocks behind the message that c names, if it names one.
func (c *serviceError) blamedPaths(p *prompt) [][]int {
	match := namedMessage.FindStringSubmatch(c.param + " " + c.message)
	if match == nil {
		return nil
	}
	i, err := strconv.Atoi(match[1])
	if err != nil || i >= len(p.sources) {
		return nil
	}
	return p.sources[i]
}
