package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress/redact"
	"github.com/wakeful/wakeful/internal/wire"
)

const (
	maxPauses = 3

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
	// Gateways often give their address with the "/v1" that the SDK adds.
	baseURL = strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(baseURL), "/"), "/v1")
	u, ok := parseBackEnd(cmp.Or(baseURL, "https://api.anthropic.com"))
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

// withoutHeaders hides the extra headers' values in the service's words. They are
// not among the credentials, since one may be a common word that results should keep.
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

func (a anthropic) search(ctx context.Context, query string, call Call) ([]hit, error) {
	client := a.client(call.Transport)
	params := sdk.MessageNewParams{
		Model:     sdk.ModelClaudeHaiku5_5,
		MaxTokens: 4096,
		System:    []sdk.TextBlockParam{{Text: searchPrompt}},
		Tools:     []sdk.ToolUnionParam{{OfWebSearchTool20250305: searchTool(call.Config)}},
		Messages:  []sdk.MessageParam{sdk.NewUserMessage(sdk.NewTextBlock(query))},
	}
	var blocks []sdk.ContentBlockUnion
	for pauses := 0; ; pauses++ {
		reply, err := client.Messages.New(ctx, params)
		if failed, ok := errors.AsType[*sdk.Error](err); ok {
			message := a.withoutHeaders(gjson.Get(failed.RawJSON(), "error.message").Str)
			return nil, fmt.Errorf("the search service answered HTTP %d: %s", failed.StatusCode, cmp.Or(message, "no reason was given"))
		} else if err != nil {
			return nil, fmt.Errorf("asking the search service: %w", cause(ctx, err))
		} else if reply == nil {
			return nil, errors.New("the search service sent no message")
		}
		blocks = append(blocks, reply.Content...)
		if reply.StopReason != sdk.StopReasonPauseTurn || pauses == maxPauses {
			return hitsIn(blocks, reply.StopReason)
		}
		params.Messages = append(params.Messages, reply.ToParam())
	}
}

func (a anthropic) client(transport http.RoundTripper) sdk.Client {
	return sdk.NewClient(
		option.WithoutEnvironmentDefaults(),
		option.WithAPIKey(a.key),
		option.WithBaseURL(a.url.String()),
		option.WithMaxRetries(0),
		option.WithHTTPClient(&http.Client{
			Transport: transport,
			// A redirect would carry the key somewhere else.
			CheckRedirect: func(*http.Request, []*http.Request) error { return errors.New("it answered with a redirect") },
		}),
		option.WithMiddleware(func(req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
			maps.Copy(req.Header, a.headers)
			res, err := next(req)
			if err == nil {
				res.Body = http.MaxBytesReader(nil, res.Body, maxBody)
			}
			return res, err
		}),
	)
}

func searchTool(c wire.ToolConfig) *sdk.WebSearchTool20250305Param {
	lists := listsOf(c)
	tool := &sdk.WebSearchTool20250305Param{
		MaxUses:        sdk.Int(1),
		AllowedDomains: names(lists.allowed),
		BlockedDomains: names(lists.blocked),
	}
	if l := c.UserLocation; l != nil {
		tool.UserLocation = sdk.UserLocationParam{
			City: optional(l.City), Region: optional(l.Region), Country: optional(l.Country), Timezone: optional(l.Timezone),
		}
	}
	return tool
}

func optional(s string) param.Opt[string] {
	if s == "" {
		return param.Opt[string]{}
	}
	return sdk.String(s)
}

// hitsIn leaves out the model's own words, which no domain list could filter.
func hitsIn(blocks []sdk.ContentBlockUnion, stop sdk.StopReason) ([]hit, error) {
	var hits []hit
	searched, failure := false, fmt.Errorf("the search service ran no search (it stopped with %s); try other words", stop)
	cited := map[string][]string{}
	for _, block := range blocks {
		for _, c := range block.Citations {
			if quotes := cited[c.URL]; len(quotes) < 5 && !slices.Contains(quotes, c.CitedText) {
				cited[c.URL] = append(quotes, c.CitedText)
			}
		}
		if block.Type != "web_search_tool_result" {
			continue
		}
		content := block.AsWebSearchToolResult().Content
		if content.ErrorCode == "" {
			searched = true
		} else if content.ErrorCode != sdk.WebSearchToolResultErrorCodeMaxUsesExceeded { // a second try hides the first one's cause
			failure = fmt.Errorf("the search service failed with %s", content.ErrorCode)
		}
		for _, r := range content.OfWebSearchResultBlockArray {
			hits = append(hits, hit{title: r.Title, url: r.URL, date: r.PageAge})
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
