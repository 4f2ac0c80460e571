package standin

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"
)

// A Page is a result that a search stand-in finds.
type Page struct{ Title, URL, Date, Text string }

// WebSearch serves POST /v1/messages for requests that do not stream and have
// the web search server tool. It searches for the user's first text and cites
// every page. It checks the tool's domain lists but does not apply them, so that
// a client's own filter is put to work.
type WebSearch struct {
	Key       string
	Pages     []Page
	ErrorCode string // if set, the search fails with it, inside the result
	Pause     bool   // stop with pause_turn between the results and the answer
}

var (
	searchToolShape = shapeOf(`type:string! name:string! max_uses:number|null allowed_domains:array|null
		blocked_domains:array|null user_location:object|null allowed_callers:array cache_control:object|null`)
	locationShape = shapeOf("type:string! city:string|null region:string|null country:string|null timezone:string|null")
	pausedShapes  = []shape{
		shapeOf("id:string! name:string! input:object! caller:object" + markable),
		shapeOf("tool_use_id:string! content:array|object! caller:object" + markable),
	}
	searchDomain = regexp.MustCompile(`^[a-zA-Z0-9_.-]+(/\S*)?$`)
)

func (s WebSearch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := s.read(r)
	if refusal, ok := errors.AsType[*Error](err); ok {
		refusal.write(w)
	}
	if err != nil {
		return
	}
	content, stop := s.answer(), "end_turn"
	switch search := s.search(body.Get("messages.0.content.0.text").Str); {
	case !s.Pause:
		content = append(search, content...)
	case !body.Get("messages.1").Exists():
		content = search
		stop = "pause_turn"
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{ // fails only if the client has left
		"id": "msg_standin", "type": "message", "role": "assistant", "model": body.Get("model").Str,
		"content": content, "stop_reason": stop, "stop_sequence": nil,
		"usage": object{"input_tokens": 1, "output_tokens": 1},
	})
}

func (s WebSearch) read(r *http.Request) (body gjson.Result, err error) {
	if err := checkHead(r, s.Key); err != nil {
		return body, err
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes))
	if err != nil {
		return body, err
	}
	body = gjson.ParseBytes(data)
	f, err := requestShape.read("body", body)
	if err != nil {
		return body, err
	}
	switch traits, ok := models[f["model"].Str]; {
	case !ok:
		return body, &Error{Status: http.StatusNotFound, Message: "model: " + f["model"].Str}
	case f["max_tokens"].Int() > int64(traits.maxTokens):
		return body, invalid("max_tokens", "is over the model's limit")
	case f["stream"].Bool():
		return body, invalid("stream", "this stand-in does not stream")
	case body.Get("messages.0.role").Str != "user" || body.Get("messages.0.content.0.text").Str == "":
		return body, invalid("messages.0", "must be the user's text")
	}
	return body, errors.Join(checkSearchTool(body.Get("tools.0")), s.checkResumed(body.Get("messages.1")))
}

func checkSearchTool(v gjson.Result) error {
	tool, err := searchToolShape.read("tools.0", v)
	switch {
	case err != nil:
		return err
	case tool["type"].Str != "web_search_20250305" || tool["name"].Str != "web_search":
		return invalid("tools.0", "must be web_search, of type web_search_20250305")
	case tool["allowed_domains"].IsArray() && tool["blocked_domains"].IsArray():
		return invalid("tools.0", "only one of allowed_domains and blocked_domains may be set")
	}
	for _, name := range []string{"allowed_domains", "blocked_domains"} {
		bad := func(d gjson.Result) bool { return !searchDomain.MatchString(d.Str) }
		if list := tool[name].Array(); tool[name].IsArray() && len(list) == 0 || slices.ContainsFunc(list, bad) {
			return invalid("tools.0."+name, "must list one or more domains, with no scheme, port or wildcard")
		}
	}
	if !tool["user_location"].IsObject() {
		return nil
	}
	location, err := locationShape.read("tools.0.user_location", tool["user_location"])
	for name, value := range location {
		if value.Raw == `""` || name == "type" && value.Str != "approximate" {
			return invalid("tools.0.user_location."+name, "is not valid")
		}
	}
	return err
}

// checkResumed wants a paused reply back with its encrypted content intact.
func (s WebSearch) checkResumed(message gjson.Result) error {
	if !message.Exists() {
		return nil
	}
	blocks := message.Get("content").Array()
	if !s.Pause || message.Get("role").Str != "assistant" || len(blocks) != len(pausedShapes) {
		return errPrefill()
	}
	for i, block := range blocks {
		if _, err := pausedShapes[i].read("messages.1.content", block); err != nil {
			return err
		}
	}
	results := blocks[1].Get("content").Array()
	for i, p := range s.Pages {
		if i >= len(results) || results[i].Get("encrypted_content").Str != encrypted(p) {
			return invalid("messages.1.content.1", "invalid encrypted_content in a search result")
		}
	}
	return nil
}

func encrypted(p Page) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(p.URL+p.Text))) }

func (s WebSearch) search(query string) []object {
	results := []object{}
	for _, p := range s.Pages {
		result := object{"type": "web_search_result", "title": p.Title, "url": p.URL, "page_age": nil, "encrypted_content": encrypted(p)}
		if p.Date != "" {
			result["page_age"] = p.Date
		}
		results = append(results, result)
	}
	var content any = results
	if s.ErrorCode != "" {
		content = object{"type": "web_search_tool_result_error", "error_code": s.ErrorCode}
	}
	const id = "srvtoolu_standin"
	caller := object{"type": "direct"}
	return []object{
		{"type": "server_tool_use", "id": id, "name": "web_search", "input": object{"query": query}, "caller": caller},
		{"type": "web_search_tool_result", "tool_use_id": id, "content": content, "caller": caller},
	}
}

func (s WebSearch) answer() []object {
	blocks := []object{{"type": "text", "text": "Here is what I found.", "citations": nil}}
	for _, p := range s.Pages {
		if p.Text != "" {
			blocks = append(blocks, object{"type": "text", "text": "See " + p.URL, "citations": []object{{
				"type": "web_search_result_location", "url": p.URL, "title": p.Title, "cited_text": p.Text, "encrypted_index": encrypted(p),
			}}})
		}
	}
	return blocks
}
