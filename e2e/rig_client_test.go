//go:build linux

package e2e

import (
	"errors"
	"net/url"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

// try sends a request such as "GET /v1/agents?limit=1" through the SDK, whose
// typed methods cannot say null or anything wrong. A string body goes as it is.
func (r *rig) try(route string, body any, opts ...option.RequestOption) (gjson.Result, error) {
	method, path, _ := strings.Cut(route, " ")
	if text, ok := body.(string); ok {
		body = []byte(text)
	} else if body != nil {
		body = []byte(encode(body))
	}
	var reply []byte
	err := r.sdk.Execute(r.t.Context(), method, path[1:], body, &reply, opts...)
	return gjson.ParseBytes(reply), err
}

func (r *rig) do(route string, body any, opts ...option.RequestOption) gjson.Result {
	r.t.Helper()
	reply, err := r.try(route, body, opts...)
	must(r.t, err)
	return reply
}

func (r *rig) get(path string) gjson.Result {
	r.t.Helper()
	return r.do("GET "+path, nil)
}

func (r *rig) post(path string, body any, opts ...option.RequestOption) gjson.Result {
	r.t.Helper()
	return r.do("POST "+path, body, opts...)
}

// create makes an object and returns its id.
func (r *rig) create(path string, body obj) string {
	r.t.Helper()
	return r.post(path, body).Get("id").Str
}

// refuses checks that a request fails with a status and a message that holds words.
func (r *rig) refuses(status int, words, route string, body any, opts ...option.RequestOption) {
	r.t.Helper()
	reply, err := r.try(route, body, opts...)
	refusal, ok := errors.AsType[*anthropic.Error](err)
	if !ok {
		r.t.Errorf("%s gave %.500s (error %v), want a %d about %q", route, reply.Raw, err, status, words)
		return
	}
	message := gjson.Get(refusal.RawJSON(), "error.message").Str
	if refusal.StatusCode != status || !strings.Contains(message, words) {
		r.t.Errorf("%s gave %d %q, want a %d about %q", route, refusal.StatusCode, message, status, words)
	}
}

// all follows a list to its last page.
func (r *rig) all(path string) items {
	r.t.Helper()
	if !strings.Contains(path, "?") {
		path += "?"
	}
	found := items{}
	for page := r.get(path); ; page = r.get(path + "&page=" + url.QueryEscape(page.Get("next_page").Str)) {
		found = append(found, page.Get("data").Array()...)
		if page.Get("next_page").Str == "" {
			return found
		}
	}
}

// items are events, or the objects of a list.
type items []gjson.Result

// each returns the value at a gjson path of every item.
func (all items) each(path string) []string {
	values := []string{}
	for _, item := range all {
		values = append(values, item.Get(path).String())
	}
	return values
}

func (all items) ids() []string   { return all.each("id") }
func (all items) types() []string { return all.each("type") }
func (all items) raw() []string   { return all.each("@ugly") }
func (all items) texts() []string { return all.each("content.0.text") }

func (all items) of(eventType string) items {
	found := items{}
	for _, item := range all {
		if item.Get("type").Str == eventType {
			found = append(found, item)
		}
	}
	return found
}

// last returns the last item, or a value in which nothing exists.
func (all items) last() gjson.Result {
	if len(all) == 0 {
		return gjson.Result{}
	}
	return all[len(all)-1]
}

// answer returns the agent's last words.
func (all items) answer() string { return all.of("agent.message").last().Get("content.0.text").Str }

func message(text string) obj {
	return obj{"type": "user.message", "content": list{obj{"type": "text", "text": text}}}
}

func result(callID, text string) obj {
	return obj{"type": "user.custom_tool_result", "custom_tool_use_id": callID, "content": list{obj{"type": "text", "text": text}}}
}

func confirmation(callID, verdict string) obj {
	return obj{"type": "user.tool_confirmation", "tool_use_id": callID, "result": verdict}
}

func batch(events ...obj) obj { return obj{"events": events} }

var (
	interrupt = obj{"type": "user.interrupt"}
	alwaysAsk = obj{"type": "always_ask"}
)

func toolset(configs ...obj) obj {
	return obj{"type": "agent_toolset_20260401", "configs": append([]obj{}, configs...)}
}

func customTool(name string) obj {
	return obj{"type": "custom", "name": name, "description": "The client runs this.", "input_schema": obj{"type": "object"}}
}
