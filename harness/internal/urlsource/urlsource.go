// Package urlsource enforces web_fetch's url_sources setting: an agent may fetch only
// URLs that others have shown it. A URL that the model has made up could carry what
// the model has read to a stranger.
package urlsource

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/session"
)

// Seen holds, for each URL, where a session's models have seen it.
type Seen map[string][]source

// A source is a tool's result or, if Tool is empty, a user's message.
type source struct {
	Tool   string
	Custom bool
}

func (from source) allowedBy(allowed *session.URLSources) bool {
	switch {
	case from.Custom:
		return allowed.ClientToolResults.Has(from.Tool)
	case from.Tool != "":
		return allowed.ServerToolResults.Has(from.Tool)
	}
	return allowed.UserInput.Has("")
}

// Apply notes the URLs in an entry. For a result, answered is its call.
func (s Seen) Apply(e session.Entry, answered *tools.Call) {
	switch e.Type {
	case session.UserMessage:
		s.add(e.Body, source{})
	case session.OutcomeBegun:
		s.add(e.Private, source{})
	case session.AgentToolResult, session.UserCustomToolResult:
		if answered != nil && (answered.Custom || isFromOutside(answered, e)) {
			s.add(e.Body, source{Tool: answered.Name, Custom: answered.Custom})
		}
	}
}

// isFromOutside reports whether a result is free of the model's own words. Results
// from the sandbox, get_events and our own errors can all echo what the model wrote.
func isFromOutside(c *tools.Call, result session.Entry) bool {
	return c.Route != nil && c.Name != session.GetEvents && !tools.IsError(result)
}

func (s Seen) add(message json.RawMessage, from source) {
	for _, block := range gjson.GetBytes(message, "content").Array() {
		texts := append(block.Get("content.#.text").Array(), block.Get("text"), block.Get("source"))
		for _, text := range texts {
			for _, url := range findURLs(text.Str) {
				if !slices.Contains(s[url], from) {
					s[url] = append(s[url], from)
				}
			}
		}
	}
}

var urlInText = regexp.MustCompile("https?://[^\\s<>\"`\\\\]+")

// findURLs returns each URL in a text, in every way that it may end: a bracket
// or a full stop can belong to the URL or to the sentence.
func findURLs(text string) (urls []string) {
	const maxEndings = 8
	for _, found := range urlInText.FindAllString(text, -1) {
		for part := range strings.SplitSeq(found, "](") { // a Markdown link that shows its URL
			for range maxEndings {
				urls = append(urls, strings.Clone(normalize(part)))
				if part == "" || !strings.ContainsAny(part[len(part)-1:], ".,;:!?'*_|)]}") {
					break
				}
				part = part[:len(part)-1]
			}
		}
	}
	return urls
}

// normalize drops the parts of a URL that cannot carry anything to a host.
func normalize(url string) string {
	url, _, _ = strings.Cut(url, "#")
	return strings.TrimSuffix(url, "/")
}

// Check says why web_fetch may not have an input, or returns "" if it may.
func (s Seen) Check(allowed *session.URLSources, input json.RawMessage) string {
	if allowed == nil {
		return ""
	}
	isAllowed := func(from source) bool { return from.allowedBy(allowed) }
	for key, url := range gjson.ParseBytes(input).ForEach { // a key may repeat
		if strings.EqualFold(key.Str, "url") && !slices.ContainsFunc(s[normalize(url.Str)], isAllowed) {
			return "this agent may fetch only a URL that has appeared, exactly so, in one of the sources that its url_sources setting allows."
		}
	}
	return ""
}
