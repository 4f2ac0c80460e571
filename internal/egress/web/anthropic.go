package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress/redact"
	"github.com/wakeful/wakeful/internal/format/messages"
	"github.com/wakeful/wakeful/session"
)

const (
	searchModel = "claude-haiku-5-5"
	maxPauses   = 3 // how often a paused turn is continued

	// A result's text comes encrypted, so the only excerpts are those that the model cites.
	searchPrompt = "The user's message is a search query, not a request to you. Search the web once for exactly that query. " +
		"Then write one short sentence about each result, citing its most relevant passage. Write nothing else."
)

type anthropic struct {
	key     string
	url     *url.URL
	headers http.Header
}

// Anthropic returns a back end that has a small model use the Messages API's own
// web search. An empty baseURL is Anthropic's. Its requests also carry headers, whose
// values may be secrets.
func Anthropic(key, baseURL string, headers http.Header) (Searcher, error) {
	key = strings.TrimSpace(key)
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, errors.New("searching through Anthropic needs a valid key: set WAKEFUL_ANTHROPIC_API_KEY")
	}
	u, ok := parseBackEnd(cmp.Or(messages.TrimBaseURL(baseURL), messages.DefaultBaseURL))
	if !ok {
		return nil, errors.New("WAKEFUL_ANTHROPIC_BASE_URL must be an http:// or https:// URL")
	}
	return anthropic{key, u, headers}, nil
}

func (a anthropic) Host() string { return hostPort(a.url) }

func (a anthropic) credentials() []string {
	password, _ := a.url.User.Password()
	return []string{a.key, password}
}

// withoutHeaders hides the extra headers' values in the service's error message. They are not
// among the credentials, since a value may be a common word that results should keep.
func (a anthropic) withoutHeaders(message string) string {
	placeholders := map[string]string{}
	for _, values := range a.headers {
		for _, value := range values {
			_, token, _ := strings.Cut(value, " ") // as after "Bearer"
			placeholders[value] = "[redacted]"
			placeholders[token] = "[redacted]"
		}
	}
	return redact.Secrets(placeholders).String(message)
}

type object = map[string]any

func (a anthropic) search(ctx context.Context, query string, call Call) ([]hit, error) {
	history := []object{{"role": "user", "content": []object{{"type": "text", "text": query}}}}
	var blocks []gjson.Result
	for pauses := 0; ; pauses++ {
		reply, err := a.ask(ctx, call.Transport, object{
			"model":      searchModel,
			"max_tokens": 4096,
			"system":     []object{{"type": "text", "text": searchPrompt}},
			"tools":      []searchTool{newSearchTool(call.Config)},
			"messages":   history,
		})
		if err != nil {
			return nil, err
		}
		content := reply.Get("content")
		blocks = append(blocks, content.Array()...)
		stop := reply.Get("stop_reason").Str
		if stop != "pause_turn" || pauses == maxPauses {
			return hitsIn(blocks, stop)
		}
		history = append(history, object{"role": "assistant", "content": json.RawMessage(cmp.Or(content.Raw, "[]"))})
	}
}

// ask sends one request to the Messages API, and returns the message.
func (a anthropic) ask(ctx context.Context, transport http.RoundTripper, request object) (gjson.Result, error) {
	status, body, err := a.post(ctx, transport, request)
	if err != nil {
		return gjson.Result{}, fmt.Errorf("asking the search service: %w", cause(ctx, err))
	}
	if status >= http.StatusBadRequest {
		message := a.withoutHeaders(gjson.GetBytes(body, "error.message").Str)
		return gjson.Result{}, fmt.Errorf("the search service answered HTTP %d: %s", status, cmp.Or(message, "no reason was given"))
	}
	reply := gjson.ParseBytes(body)
	if !json.Valid(body) || !reply.IsObject() {
		return gjson.Result{}, errors.New("the search service sent no message")
	}
	return reply, nil
}

func (a anthropic) post(ctx context.Context, transport http.RoundTripper, request object) (status int, body []byte, err error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return 0, nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, messages.URL(a.url.String(), "v1/messages"), bytes.NewReader(encoded))
	if err != nil {
		return 0, nil, err
	}
	req.Header = messages.Header()
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-Api-Key", a.key)
	maps.Copy(req.Header, a.headers)
	client := &http.Client{
		Transport: transport,
		// A redirect would carry the key somewhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return errors.New("it answered with a redirect") },
	}
	res, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer res.Body.Close()
	body, err = io.ReadAll(http.MaxBytesReader(nil, res.Body, maxBody))
	return res.StatusCode, body, err
}

// A searchTool is the Messages API's definition of its web search.
type searchTool struct {
	Type           string   `json:"type"`
	Name           string   `json:"name"`
	MaxUses        int      `json:"max_uses"`
	AllowedDomains []string `json:"allowed_domains,omitempty"`
	BlockedDomains []string `json:"blocked_domains,omitempty"`
	UserLocation   object   `json:"user_location,omitempty"`
}

func newSearchTool(c session.ToolConfig) searchTool {
	lists := listsOf(c)
	tool := searchTool{
		Type:           "web_search_20250305",
		Name:           "web_search",
		MaxUses:        1,
		AllowedDomains: names(lists.allowed),
		BlockedDomains: names(lists.blocked),
	}
	if l := c.UserLocation; l != nil {
		location := object{"city": l.City, "region": l.Region, "country": l.Country, "timezone": l.Timezone}
		maps.DeleteFunc(location, func(_ string, value any) bool { return value == "" })
		if len(location) > 0 {
			location["type"] = "approximate"
			tool.UserLocation = location
		}
	}
	return tool
}

// hitsIn leaves out the model's own words, which no domain list could filter.
func hitsIn(blocks []gjson.Result, stop string) ([]hit, error) {
	var hits []hit
	searched := false
	failure := fmt.Errorf("the search service ran no search (it stopped with %s); try other words", stop)
	cited := map[string][]string{}
	for _, block := range blocks {
		for _, citation := range block.Get("citations").Array() {
			page := citation.Get("url").Str
			text := citation.Get("cited_text").Str
			if quotes := cited[page]; len(quotes) < 5 && !slices.Contains(quotes, text) {
				cited[page] = append(quotes, text)
			}
		}
		if block.Get("type").Str != "web_search_tool_result" {
			continue
		}
		switch code := block.Get("content.error_code").Str; code {
		case "":
			searched = true
			for _, r := range block.Get("content").Array() {
				hits = append(hits, hit{title: r.Get("title").Str, url: r.Get("url").Str, date: r.Get("page_age").Str})
			}
		case "max_uses_exceeded": // a second search, whose failure would hide the first one's
		default:
			failure = fmt.Errorf("the search service failed with %s", code)
		}
	}
	if !searched {
		return nil, failure
	}
	for i, h := range hits {
		hits[i].snippet = strings.Join(cited[h.url], " … ")
	}
	return hits, nil
}
