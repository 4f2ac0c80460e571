package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

const (
	lookupTimeout = 3 * time.Second
	maxListBytes  = 16 << 20
	maxWindow     = remote.MaxWindow
)

var notForChat = re(`embed|rerank|whisper|\btts\b|transcribe|realtime|audio|dall-e|gpt-image|sora|moderation|davinci|babbage`)

// Models implements [model.Provider], by asking the server. It lists nothing if
// the settings are unusable.
func (p *Provider) Models(ctx context.Context) ([]model.Info, error) {
	if p.unusable != nil {
		return nil, nil // Generate says what to set
	}
	if p.azure {
		return nil, nil // it lists its catalogue, but serves only deployments
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	list, err := p.get(ctx, p.base.JoinPath("models"))
	if err != nil {
		return nil, p.publish(err)
	}
	entries := list.Get("data").Array()
	if p.official { // its list is in no order
		slices.SortStableFunc(entries, func(a, b gjson.Result) int { return cmp.Compare(b.Get("created").Int(), a.Get("created").Int()) })
	}
	var infos []model.Info
	for _, entry := range entries {
		if info, ok := p.Describe(entry.Get("id").Str); ok && !notForChat.MatchString(info.ID) {
			info.MaxInputTokens = cmp.Or(listedWindow(entry), info.MaxInputTokens)
			infos = append(infos, info)
		}
	}
	return infos, nil
}

// Describe implements [model.Provider]. Only the server knows its models, so any name is
// assumed to be a model that accepts any effort.
func (p *Provider) Describe(id string) (model.Info, bool) {
	return model.Info{
		ID:              id,
		DisplayName:     id,
		MaxInputTokens:  cmp.Or(p.windows.get(id).size(), p.cfg.Window),
		MaxOutputTokens: p.cfg.MaxOutputTokens,
		Efforts:         []string{"low", "medium", "high", "xhigh", "max"},
		NoInferenceGeo:  true,
		SystemMessages:  true,
	}, id != ""
}

// findWindow asks the server for a model's window, in each of the ways that servers have. It
// returns 0 if none of them gives an answer.
func (p *Provider) findWindow(id string) int {
	if p.official || p.azure {
		return 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	ask := func(at *url.URL, path string) gjson.Result {
		answer, _ := p.get(ctx, at) // most servers have only one of these
		return answer.Get(path)
	}
	entries := ask(p.base.JoinPath("models"), "data").Array()
	base := id
	for _, entry := range entries {
		if entry.Get("id").Str == id {
			base = cmp.Or(entry.Get("parent").Str, id) // vLLM gives a LoRA adapter no window of its own
		}
	}
	for _, entry := range entries {
		// A server with one model may answer to any name.
		if n := listedWindow(entry); n > 0 && (entry.Get("id").Str == id || entry.Get("id").Str == base || len(entries) == 1) {
			return n
		}
	}
	if !strings.HasSuffix(p.base.Path, "/v1") {
		return 0
	}
	for _, running := range ask(p.base.JoinPath("../api/ps"), "models").Array() { // Ollama
		if name := running.Get("name").Str; strings.EqualFold(name, id) || strings.EqualFold(name, id+":latest") {
			return tokenCount(running.Get("context_length"))
		}
	}
	props := p.base.JoinPath("../props") // llama.cpp
	props.RawQuery = strings.TrimPrefix(props.RawQuery+"&model="+url.QueryEscape(id), "&")
	return tokenCount(ask(props, "default_generation_settings.n_ctx"))
}

// listedWindow does not read llama.cpp's n_ctx_train, which is often far more
// than the server was started with.
func listedWindow(entry gjson.Result) int {
	return tokenCount(first(entry, "max_model_len", "meta.n_ctx", "max_input_tokens", "context_length", "context_window", "max_context_length"))
}

func tokenCount(r gjson.Result) int {
	if n := r.Int(); n > 0 && n <= maxWindow {
		return int(n)
	}
	return 0
}

func (p *Provider) get(ctx context.Context, at *url.URL) (gjson.Result, error) {
	res, err := p.send(ctx, http.MethodGet, at, nil)
	if err != nil {
		return gjson.Result{}, err
	}
	defer res.Body.Close()
	if res.StatusCode >= http.StatusBadRequest {
		return gjson.Result{}, parseError(res.StatusCode, remote.ErrorBody(res)).classify(newPrompt(&model.Request{}, p.cfg.API))
	}
	body, err := io.ReadAll(io.LimitReader(res.Body, maxListBytes))
	if err != nil {
		return gjson.Result{}, err
	}
	if !json.Valid(body) {
		return gjson.Result{}, remote.Failure(model.Rejected, "the model service's list is not JSON of at most %d MB: %s", maxListBytes>>20, fixURL)
	}
	return gjson.ParseBytes(body), nil
}
