package harness

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// A source is where a URL was seen: in a user's message, or in a tool's result.
type source struct {
	tool   string
	custom bool
}

// applyURLs notes the URLs that others have shown the model. It must see a
// result while its call is still open.
func (t *thread) applyURLs(e session.Entry) {
	from, data := source{}, e.Body
	switch e.Type {
	case session.UserMessage:
	case session.OutcomeBegun:
		data = e.Private
	case session.AgentToolResult, session.UserCustomToolResult:
		// Our own errors quote what the model asked for.
		c := t.call(projection.AnsweredCall(e))
		if c == nil || !c.custom && (c.Route == nil || c.Name == wire.GetEvents || gjson.GetBytes(e.Body, "is_error").Bool()) {
			return
		}
		from = source{c.Name, c.custom}
	default:
		return
	}
	for _, block := range gjson.GetBytes(data, "content").Array() {
		texts := append(block.Get("content.#.text").Array(), block.Get("text"), block.Get("source"))
		for _, text := range texts {
			for _, url := range findURLs(text.Str) {
				if !slices.Contains(t.s.urls[url], from) {
					t.s.urls[url] = append(t.s.urls[url], from)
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
				urls = append(urls, strings.Clone(sameURL(part)))
				if part == "" || !strings.ContainsAny(part[len(part)-1:], ".,;:!?'*_|)]}") {
					break
				}
				part = part[:len(part)-1]
			}
		}
	}
	return urls
}

// sameURL drops what cannot carry anything to a host.
func sameURL(url string) string {
	url, _, _ = strings.Cut(url, "#")
	return strings.TrimSuffix(url, "/")
}

// unsourced says why web_fetch may not have an input, if it may not. A URL that
// the model has made up could carry out what it has read.
func (t *thread) unsourced(allowed *wire.URLSources, input json.RawMessage) string {
	if allowed == nil {
		return ""
	}
	for key, url := range gjson.ParseBytes(input).ForEach { // a key may repeat
		if strings.EqualFold(key.Str, "url") && !slices.ContainsFunc(t.s.urls[sameURL(url.Str)], func(from source) bool {
			switch {
			case from.custom:
				return allowed.ClientToolResults.Has(from.tool)
			case from.tool != "":
				return allowed.ServerToolResults.Has(from.tool)
			}
			return allowed.UserInput.Has("")
		}) {
			return "this agent may fetch only a URL that has appeared, exactly so, in one of the sources that its url_sources setting allows."
		}
	}
	return ""
}
