package compat

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Service is one whose own rules and habits a [Server] takes on in Chat
// Completions. Each refusal is in that service's words, from its docs, its source
// or public reports of it.
type Service string

// The services.
const (
	OpenAI     Service = ""
	Azure      Service = "azure" // its dated routes
	DeepSeek   Service = "deepseek"
	Gemini     Service = "gemini"     // version 3
	OpenRouter Service = "openrouter" // in front of Gemini 3
	Ollama     Service = "ollama"
	VLLM       Service = "vllm" // serving Kimi, with room for two images
)

const (
	skipSignature = "skip_thought_signature_validator"
	vLLMImages    = 2
)

// A refusal is an error in a service's own words, capitals and full stops included.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// check applies the service's own rules to a request that is otherwise valid.
func (s Service) check(r *http.Request, body gjson.Result) error {
	if err := s.checkTools(body.Get("tools").Array()); err != nil {
		return err
	}
	messages := body.Get("messages").Array()
	switch s {
	case Azure:
		if r.URL.Query().Get("api-version") < "2024-09" && body.Get("stream_options").Exists() {
			return refuse("Unrecognized request argument supplied: stream_options")
		}
	case DeepSeek:
		for _, m := range messages {
			if m.Get("tool_calls").Exists() && m.Get("reasoning_content").Str == "" {
				return refuse("The `reasoning_content` in the thinking mode must be passed back to the API.")
			}
		}
	case Gemini, OpenRouter:
		return s.checkSignatures(messages)
	case Ollama, VLLM:
		return s.checkMedia(messages)
	}
	return nil
}

// checkSignatures demands one on the first call of each step since the user's last
// message.
func (s Service) checkSignatures(messages []gjson.Result) error {
	for _, m := range slices.Backward(messages) {
		if m.Get("role").Str == "user" {
			break
		}
		call := m.Get("tool_calls.0")
		if !call.Exists() {
			continue
		}
		got, lead := call.Get("extra_content.google.thought_signature").Str, ""
		if s == OpenRouter {
			got = ""
			lead = "Gemini models require OpenRouter reasoning details to be preserved in each request. Upstream error: "
			for _, detail := range m.Get("reasoning_details").Array() {
				if detail.Get("id").Str == call.Get("id").Str {
					got = detail.Get("data").Str
				}
			}
		}
		switch got {
		case skipSignature, Signature(call.Get("function.name").Str):
		case "":
			return refuse("%sFunction call is missing a thought_signature in functionCall parts.", lead)
		default:
			return refuse("%sCorrupted thought signature.", lead)
		}
	}
	return nil
}

// Signature returns the thought signature that [Gemini] gives a step whose first
// call is to tool.
func Signature(tool string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(tool))) }

func (s Service) checkMedia(messages []gjson.Result) error {
	images := 0
	for _, m := range messages {
		for _, part := range m.Get("content").Array() {
			url := part.Get("image_url.url").Str
			if url != "" {
				images++
			}
			if s == Ollama && part.Get("type").Str == "file" {
				return errors.New("invalid message format")
			}
			if s == Ollama && strings.HasPrefix(url, "data:image/gif") {
				return errors.New("invalid image input")
			}
		}
	}
	if s == VLLM && images > vLLMImages {
		return refuse("At most %d image(s) may be provided in one prompt. (parameter=image)", vLLMImages)
	}
	return nil
}

// azureRoute reports whether r is for a deployment's Chat Completions.
func azureRoute(r *http.Request) bool {
	rest, ok := strings.CutPrefix(r.URL.Path, "/openai/deployments/")
	_, route, _ := strings.Cut(rest, "/")
	return ok && route == "chat/completions" && r.Method == http.MethodPost && r.URL.Query().Has("api-version")
}
