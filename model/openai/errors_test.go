package openai

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/modeltest"
)

func TestEachServersErrorsAreClassified(t *testing.T) {
	says := func(message string) string { return fmt.Sprintf(`{"error":{"message":%q}}`, message) }
	for _, c := range []struct {
		status int
		body   string
		kind   model.ErrorKind
		detail string // its window and paths, if it has any
	}{
		{400, `{"error":{"message":"Your input exceeds the context window of this model.","code":"context_length_exceeded"}}`, model.Overflow, ""},
		{400, `{"object":"error","message":"This model's maximum context length is 6048 tokens. However, your request has 7000 input tokens."}`, model.Overflow, "6048 []"},
		{400, says("The decoder prompt (length 9000) is longer than the maximum model length of 8192."), model.Overflow, "8192 []"},
		{400, `{"error":{"message":"too long","type":"exceed_context_size_error","n_ctx":2048}}`, model.Overflow, "2048 []"},
		{400, says("request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it"), model.Overflow, "4096 []"},
		{400, `{"error":"the input length exceeds the context length"}`, model.Overflow, ""},
		{400, `{"error":{"message":"Provider returned error","metadata":{"raw":"prompt is too long: 9 tokens > 8000 maximum"}}}`, model.Overflow, "8000 []"},
		{413, "<html>", model.Overflow, ""},
		{429, says("Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 50000. The input or output tokens must be reduced."), model.Overflow, ""},
		{429, says("Rate limit reached. Add a payment method at /account/billing."), model.RateLimited, ""},
		{429, `{"error":{"message":"You exceeded your current quota.","type":"insufficient_quota"}}`, model.Billing, ""},
		{200, `{"error":{"message":"Slow down.","code":429}}`, model.RateLimited, ""},
		{503, says("Loading model"), model.Overloaded, ""},
		{502, "<html>", model.Unavailable, ""},
		{500, says("image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"), model.BadMedia, ""},
		{400, says("local-1 is not a multimodal model"), model.BadMedia, ""},
		{404, says("No endpoints found that support image input"), model.BadMedia, ""},
		{400, says("Output of tool call should be 'Input text'"), model.BadMedia, ""},
		{400, says("invalid message format"), model.BadMedia, "0 [[0 1]]"},
		{400, says("unsupported content[].type"), model.BadMedia, "0 [[0 1]]"},
		{404, says(`model "llama3.2-vision" not found, try pulling it first`), model.Rejected, ""},
		{400, says("llama3.2-vision does not support tools"), model.Rejected, ""},
		{500, says("tools param requires --jinja flag"), model.Rejected, ""},
		{400, `{"error":{"message":"no","code":"invalid_encrypted_content"}}`, model.StaleThinking, ""},
		{400, says("Invalid 'input[3].output': string too long."), model.BadContent, ""},
		{403, says("The content policy of your organization does not allow this model."), model.Rejected, ""},
		{400, says("Your resource has been temporarily blocked because we detected behavior that may violate our content policy."), model.Rejected, ""},
		{403, says(`This model requires moderation. Your input was flagged for "violence".`), model.BadContent, ""},
		{429, says("Requests exceed the configured limit of 60 a minute."), model.RateLimited, ""},
		{422, says("Input validation error: `max_new_tokens` must be <= 4096. Given: 8192"), model.Rejected, ""},
		{307, "", model.Rejected, ""},
		{200, "{}", model.Rejected, ""},
	} {
		p := serve(t, Config{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != completions {
				t.Error("went to", r.URL)
			}
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		req := ask("")
		req.Messages[0] = modeltest.Message(model.User, image, pdf)
		_, err := p.Generate(t.Context(), req, nil)
		e, ok := errors.AsType[*model.Error](err)
		if !ok || e.Kind != c.kind || (c.detail != "" || e.Window != 0 || e.Paths != nil) && fmt.Sprint(e.Window, e.Paths) != c.detail {
			t.Errorf("%s: got %#v", c.body, err)
		}
	}
}
