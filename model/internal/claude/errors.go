package claude

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
	"github.com/wakeful/wakeful/model/internal/toolschema"
)

// advice says what to change when a service refuses the credentials, and when its address is
// wrong.
type advice struct {
	key, url  string
	workspace string // what to do for a key that spans workspaces
	cloud     bool   // a cloud refuses credentials with 403 too
}

func adviceFor(name string) advice {
	if name != "" {
		return advice{
			key:       "correct the key of the provider " + name + " and restart the server",
			url:       "check the base-url of the provider " + name,
			workspace: "set the workspace-id of the provider " + name,
		}
	}
	return advice{
		key:       "correct WAKEFUL_ANTHROPIC_API_KEY (or ANTHROPIC_API_KEY) for the server and restart it",
		url:       "check WAKEFUL_ANTHROPIC_BASE_URL",
		workspace: "set WAKEFUL_ANTHROPIC_WORKSPACE_ID for the server",
	}
}

// These failures share their status and type with others, so only their code
// or their wording tells them apart.
var (
	billing  = regexp.MustCompile(`(?i)spend(ing)?[ _](limit|cap)|credit balance|api usage (limit|threshold)|_billing_|insufficient_quota`)
	stale    = regexp.MustCompile(`(?i)(signature|invalid .data.).{0,40}thinking|thinking.{0,80}(signature|cannot be modified)|different conversation`)
	badMedia = regexp.MustCompile(`(?i)\b(media_|image_|document_text_|(images?|pdfs?|documents?)\b)`)
	content  = regexp.MustCompile(`(?i)^messages\b|\bmessages[.\[]\d|content block|citations`)
	setup    = regexp.MustCompile(`(?i)^(tools|system|model)\b|api.?key|(invalid|unknown) model|model.{0,80}(not found|not exist)`)

	blockPath = regexp.MustCompile(`messages\.(\d+)(?:\.content\.(\d+)(?:(?:\.tool_result)?\.content\.(\d+))?)?`)
)

// eventStatus gives the status for an error that arrives after a 200.
var eventStatus = map[string]int{
	"invalid_request_error": http.StatusBadRequest,
	"authentication_error":  http.StatusUnauthorized,
	"billing_error":         http.StatusPaymentRequired,
	"permission_error":      http.StatusForbidden,
	"not_found_error":       http.StatusNotFound,
	"request_too_large":     http.StatusRequestEntityTooLarge,
	"rate_limit_error":      http.StatusTooManyRequests,
	"overloaded_error":      statusOverloaded,

	// Bedrock's exceptions. Its other exceptions are failures of the service.
	"validationException": http.StatusBadRequest,
	"throttlingException": http.StatusTooManyRequests,
}

const statusOverloaded = 529

// checkResponse returns the failure that res stands for, unless it is a stream.
func (fix advice) checkResponse(res *http.Response) error {
	contentType := res.Header.Get("Content-Type")
	isPage := strings.Contains(contentType, "html") || strings.Contains(contentType, "json")
	if res.StatusCode == http.StatusOK && !isPage {
		return nil
	}
	if res.StatusCode < http.StatusBadRequest {
		return remote.Failure(model.Rejected, "the model service answered with a redirect or a page (status %d), not a stream: %s", res.StatusCode, fix.url)
	}
	body := remote.ErrorBody(res)
	failure := fix.classify(res.StatusCode, body)
	failure.RetryAfter = remote.RetryAfter(res.Header, time.Now())
	return &refusalError{failure: failure, status: res.StatusCode, serviceMessage: messageIn(errorRoot(body))}
}

// A refusalError is a service's refusal of a request.
type refusalError struct {
	failure        *model.Error // as far as it can be judged without the request
	status         int
	serviceMessage string
}

func (c *refusalError) Error() string { return c.serviceMessage }

// explain returns the failure of req, whose body had size bytes.
func (c *refusalError) explain(req *model.Request, size int) *model.Error {
	if c.status == http.StatusRequestEntityTooLarge {
		return cmp.Or(remote.BlameMedia(req, size), c.failure)
	}
	advice, refusesTools := toolschema.Explain(c.serviceMessage, req.Tools, func(name string) string { return name })
	if refusesTools && c.status == http.StatusBadRequest {
		return remote.Failure(model.Rejected, "%s (status %d: %s)", advice, c.status, c.serviceMessage)
	}
	return c.failure
}

func errorRoot(body []byte) gjson.Result {
	root := gjson.ParseBytes(body)
	if root.IsArray() {
		return root.Get("0") // as Vertex answers a request for a stream
	}
	return root
}

func messageIn(root gjson.Result) string {
	return cmp.Or(root.Get("error.message").Str, root.Get("error").Str, root.Get("message").Str, root.Get("Message").Str)
}

// classify reads an error's body. The status is zero for an event in a stream. Advice comes
// before the service's message, which may be truncated.
func (fix advice) classify(status int, body []byte) *model.Error {
	root := errorRoot(body)
	e := root.Get("error")
	kind := e.Get("type").Str
	status = cmp.Or(status, eventStatus[kind], http.StatusInternalServerError)
	serviceMessage := cmp.Or(messageIn(root), http.StatusText(status))
	clues := kind + " " + e.Get("details.error_code").Str + " " + serviceMessage

	fail := func(kind model.ErrorKind, summary string) *model.Error {
		return remote.Failure(kind, "%s (status %d: %s)", summary, status, serviceMessage)
	}
	locate := func(kind model.ErrorKind, summary string) *model.Error {
		err := fail(kind, summary)
		err.Paths = blockPaths(cmp.Or(e.Get("details.paths").Raw, serviceMessage))
		return err
	}
	switch {
	case status == statusOverloaded || kind == "overloaded_error":
		return fail(model.Overloaded, "the model service is overloaded")
	case remote.BlockedOutput.MatchString(serviceMessage):
		return fail(model.BlockedOutput, remote.BlockedOutputSummary)
	case status >= 500 || status == http.StatusRequestTimeout || status == http.StatusConflict || status == http.StatusFailedDependency:
		return fail(model.Unavailable, "the model service failed")
	case !fix.cloud && strings.Contains(serviceMessage, "anthropic-workspace-id"):
		return fail(model.Rejected, "the key needs the id of a workspace that it may use: "+fix.workspace)
	case fix.cloud && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return fail(model.Rejected, "the model service does not accept the credentials: "+fix.key)
	case status == http.StatusUnauthorized:
		return fail(model.Rejected, "the model service does not accept the key: "+fix.key)
	case status == http.StatusPaymentRequired || kind == "billing_error" || billing.MatchString(clues):
		return fail(model.Billing, "the model account cannot be billed: add credit or raise its spend limit")
	case status == http.StatusTooManyRequests && strings.Contains(serviceMessage, "Too many tokens"):
		return fail(model.RateLimited, "the model account reached a rate limit: Bedrock reserves each request's max_tokens, so a lower max-output-tokens on the provider may help")
	case status == http.StatusTooManyRequests:
		return fail(model.RateLimited, "the model account reached a rate limit")
	case status == http.StatusRequestEntityTooLarge || remote.Overflow.MatchString(clues):
		err := fail(model.Overflow, "the conversation is too large for the model")
		err.Window = cmp.Or(remote.NamedWindow(serviceMessage), plausibleWindow(e.Get("n_ctx").Int()))
		return err
	case stale.MatchString(serviceMessage):
		return fail(model.StaleThinking, "the model service rejected earlier thinking")
	case status == http.StatusNotFound:
		return fail(model.Rejected, "the model was not found: correct the agent's model id, or "+fix.url)
	case status == http.StatusForbidden || setup.MatchString(serviceMessage):
		// No change to the messages would help, whatever the error mentions.
	case badMedia.MatchString(clues), e.Get("details.paths").IsArray() && !remote.BlockedPrompt.MatchString(clues):
		return locate(model.BadMedia, "the model service cannot use an image or a document")
	case content.MatchString(serviceMessage), remote.BlockedPrompt.MatchString(clues):
		return locate(model.BadContent, "the model service refused the conversation's content")
	}
	return fail(model.Rejected, "the model service refused the request")
}

// blockPaths finds the blocks that text names, such as messages.0.content.1.
func blockPaths(text string) (paths [][]int) {
	for _, match := range blockPath.FindAllStringSubmatch(text, -1) {
		var path []int
		for _, digits := range match[1:] {
			if n, err := strconv.Atoi(digits); err == nil {
				path = append(path, n)
			}
		}
		paths = append(paths, path)
	}
	return paths
}
