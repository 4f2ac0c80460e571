package settings

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/model"
)

const modelsFile = `
providers:
  ollama: {type: openai, base_url: "http://127.0.0.1:11434/v1", api: chat, window: 32768}
  openai: {type: openai, api-key-env: TEST_MODEL_KEY, api: responses}
  gcp:
    project: research
    credentials-file: google.json
    type: vertex
aliases:
  claude-*: ollama/qwen3:32b
prices:
  ollama/*: free
  openai/gpt: {input: 1.25, output: $10, cache-read: 0}
`

func TestProvidersAliasesAndPrices(t *testing.T) {
	s, err := load(t, modelsFile, map[string]string{"WAKEFUL_OPENAI_API_KEY": "sk-variable"})
	if err != nil {
		t.Fatal(err)
	}
	credentials := filepath.Join(filepath.Dir(s.ConfigFile), "google.json")
	providers := map[string]provider{
		"ollama": {kind: "openai", baseURL: "http://127.0.0.1:11434/v1", api: "chat", window: 32768},
		"openai": {kind: "openai", apiKey: "sk-variable", api: "responses"},
		"gcp":    {kind: "vertex", project: "research", credentialsFile: credentials},
	}
	prices := map[string]wakeful.Price{"ollama/*": {}, "openai/gpt": {Input: 1.25, Output: 10, CacheRead: new(0.0)}}
	if !maps.Equal(s.Named(), providers) || !reflect.DeepEqual(s.Prices, prices) || s.Aliases["claude-*"] != "ollama/qwen3:32b" {
		t.Errorf("got %+v", s.modelSettings)
	}
	if !slices.Contains(s.secretPaths(), credentials) {
		t.Errorf("sandboxes may see the credentials: only %v are hidden", s.secretPaths())
	}
}

func TestBadModelSettingsAreNamedAndKeysAreNot(t *testing.T) {
	const key = "sk-Hunter2"
	const entry = "providers:\n  p:\n    type: openai\n    "
	for file, want := range map[string]string{
		"providers:\n  - type: openai":                     "line 2: providers must hold indented lines with no dash",
		"providers:\n  p: " + key:                          "line 2: a provider needs a line `type: …`",
		"providers:\n  p: {type: " + key + "}":             "openai, anthropic, bedrock or vertex",
		"providers:\n  " + key + ": {type: openai}":        "line 2: a provider's name",
		"providers:\n  scripted: {type: openai}":           "is not scripted",
		"providers:\n  openai: {type: vertex}":             "choose another",
		"providers:\n  p: {type: openai}":                  "needs a base-url",
		"providers:\n  p: {type: anthropic}":               "needs api-key",
		"providers:\n  p: {type: openai, key:" + key + "}": "a colon and a space",
		entry + "region: " + key:                           `line 4: a provider of type openai has no "region"`,
		entry + "base-url: " + key:                         "line 4: base-url must be a URL",
		entry + "api: " + key:                              "line 4: api must be chat or responses",
		entry + "api-key: [" + key + "]":                   "line 4: api-key must have one value",
		entry + "api-key: ${KEY}":                          "does not expand variables",
		entry + "api-key-env: " + key:                      "must be a variable's name",
		entry + "api-key: a\n    api_key: " + key:          "line 5: api-key is set twice",
		entry + "api-key-env: A\n    api-key: " + key:      "not both",
		entry + "api-key-env: TEST_MODEL_KEY":              "TEST_MODEL_KEY, which is not set",
		entry + "window: 32k":                              "line 4: window must be a number of tokens",
		"aliases:\n  a: b\n  b: c":                         "line 2: this alias cannot be set",
		"aliases:\n  a: [b]":                               "line 2: an alias takes one model id",
		"aliases:\n  a: olama/qwen3":                       "there is no provider olama",
		"prices:\n  a: 3":                                  "line 2: a price is `free`, or",
		"prices:\n  a: {input: 3}":                         "has input and output",
		"prices:\n  a:\n    input: 1,5":                    "line 3: input must be dollars",
		"prices:\n  a: {input: 1.5e-7, output: 1}":         "per million tokens",
		"prices:\n  a: {input: 1, output: 1, cached: 1}":   `a price has no "cached"`,
		"prices:\n  a*b: free":                             "only at its end",
		"context-policy: slide":                            `"slide" is not a policy`,
		"model-byte-timeout: 0s":                           "must be above zero",
		"context-window: 32":                               "at least 1000",
		"openai-base-url: localhost:11434":                 "must be a URL",
	} {
		s, err := load(t, file, map[string]string{"TEST_MODEL_KEY": ""})
		if err == nil {
			_, err = s.OpenModels()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), key) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestProvidersKeepTheirOwnByteTimeoutByDefault(t *testing.T) {
	for file, want := range map[string]time.Duration{"": 0, "model-byte-timeout: 3m": 3 * time.Minute} {
		if s, err := load(t, file, nil); err != nil || s.byteTimeout != want {
			t.Errorf("%q: got %v, %v", file, s.byteTimeout, err)
		}
	}
}

func TestANamedProviderHasItsOwnKeyAndAdvice(t *testing.T) {
	sent := make(chan string, 1)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent <- cmp.Or(r.Header.Get("X-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer service.Close()
	s, err := load(t, fmt.Sprintf("providers:\n  gateway: {type: anthropic, base-url: %[1]q, api-key: its-own}\n  local: {type: openai, base-url: %[1]q}", service.URL),
		map[string]string{"WAKEFUL_ANTHROPIC_API_KEY": "for-anthropic", "WAKEFUL_OPENAI_API_KEY": "for-openai", "OPENAI_API_KEY": "for-others"})
	if err != nil {
		t.Fatal(err)
	}
	models, err := s.OpenModels()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]struct{ key, advice string }{"gateway": {"its-own", "the provider gateway"}, "local": {"", "the provider's key"}} {
		_, err := models[name].Generate(t.Context(), &model.Request{Model: "m"}, nil)
		if len(sent) == 0 {
			t.Fatalf("%s sent nothing: %v", name, err)
		}
		if key := <-sent; key != want.key || err == nil || !strings.Contains(err.Error(), want.advice) || strings.Contains(err.Error(), "ANTHROPIC") {
			t.Errorf("%s: sent the key %q, and got %v", name, key, err)
		}
	}
}
