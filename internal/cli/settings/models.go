package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/modelid"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
	"github.com/wakeful/wakeful/model/scripted"
)

// defaultScriptedDelay is long enough for a client that sends a message first and
// opens its stream second to see the whole reply.
const defaultScriptedDelay = 200 * time.Millisecond

// modelSettings choose the models, their prices and their context limits.
type modelSettings struct {
	AnthropicAPIKey, AnthropicBaseURL string
	OpenAIAPIKey, OpenAIBaseURL       string

	anthropicWorkspaceID, anthropicHeaders string
	anthropicMaxOutputTokens               int

	byteTimeout, contentTimeout time.Duration

	scripts       []string
	scriptedDelay time.Duration

	maxRequests int

	ContextPolicy string
	ContextWindow int

	// These can be set only in the settings file.
	providers map[string]provider
	Aliases   modelid.Aliases
	Prices    map[string]wakeful.Price
}

func (s *modelSettings) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.AnthropicBaseURL, "anthropic-base-url", "", "the `URL` of the Messages API (default: Anthropic's)")
	f.StringVar(&s.anthropicWorkspaceID, "anthropic-workspace-id", "", "the `id` of the Anthropic workspace to act in, for a key that spans several")
	f.IntVar(&s.anthropicMaxOutputTokens, "anthropic-max-output-tokens", 0, "the limit in `tokens` of one reply from the Messages API (default: the model's own)")
	f.StringVar(&s.OpenAIBaseURL, "openai-base-url", "", "the `URL` of an OpenAI-compatible API, for the models openai/NAME (default: OpenAI's)")
	f.DurationVar(&s.byteTimeout, "model-byte-timeout", 0, "how long the model service may send nothing before a retry (default: 3m, or 10m if it is OpenAI-compatible)")
	f.DurationVar(&s.contentTimeout, "model-content-timeout", anthropic.DefaultContentTimeout, "how long the model service may send only pings before a retry")
	f.IntVar(&s.maxRequests, "max-requests", 0, "how many `requests` each model provider may have under way (default: any)")
	f.StringArrayVar(&s.scripts, "script", nil, "a script `file` NAME.yaml to serve as the model scripted/NAME (repeatable)")
	f.DurationVar(&s.scriptedDelay, "scripted-delay", defaultScriptedDelay, "how long the scripted models wait before each reply")
	f.StringVar(&s.ContextPolicy, "context-policy", string(harness.MaskFirst), "the `policy` for a full context window: mask, summarize or keep")
	f.IntVar(&s.ContextWindow, "context-window", 0, "the window in `tokens` of models whose provider does not tell it (default: found by overflowing it)")
	f.StringVar(&s.AnthropicAPIKey, "anthropic-api-key", "", "")
	f.StringVar(&s.anthropicHeaders, "anthropic-headers", "", "")
	f.StringVar(&s.OpenAIAPIKey, "openai-api-key", "", "")
}

func (s *modelSettings) check(flags *pflag.FlagSet) error {
	switch {
	case s.byteTimeout <= 0 && flags.Changed("model-byte-timeout"), s.contentTimeout <= 0:
		return errors.New("model-byte-timeout and model-content-timeout must be above zero")
	case s.scriptedDelay < 0, s.maxRequests < 0, s.anthropicMaxOutputTokens < 0:
		return errors.New("scripted-delay, max-requests and anthropic-max-output-tokens must not be negative")
	case !slices.Contains(wire.Policies, s.ContextPolicy):
		return fmt.Errorf("context-policy: %q is not a policy; use %s", s.ContextPolicy, strings.Join(wire.Policies, " or "))
	case s.ContextWindow != 0 && s.ContextWindow < wire.LeastWindow:
		return fmt.Errorf("context-window must be at least %d tokens", wire.LeastWindow)
	}
	if _, err := parseHeaders(s.anthropicHeaders); err != nil {
		return fmt.Errorf("anthropic-headers %w", err)
	}
	return cmp.Or(checkURL("anthropic-base-url", s.AnthropicBaseURL), checkURL("openai-base-url", s.OpenAIBaseURL))
}

// Named returns the providers in the settings file. The openai-… settings override the
// provider named openai.
func (s *modelSettings) Named() map[string]provider {
	all := map[string]provider{}
	maps.Copy(all, s.providers)
	if s.OpenAIAPIKey != "" || s.OpenAIBaseURL != "" {
		p := all["openai"]
		p.kind, p.baseURL = "openai", cmp.Or(s.OpenAIBaseURL, p.baseURL)
		if s.OpenAIAPIKey != "" {
			p.apiKey = s.OpenAIAPIKey
			p.apiKeyEnv = ""
		}
		all["openai"] = p
	}
	return all
}

// OpenModels returns the providers by name. It reads the keys that the file only
// names, which commands that start no server do not need.
func (s *modelSettings) OpenModels() (map[string]model.Provider, error) {
	standIn, err := scripted.New(scripted.Config{Scripts: s.scripts, Delay: s.scriptedDelay})
	if err != nil {
		return nil, err
	}
	all := s.Named()
	all[""] = provider{
		kind: "anthropic", apiKey: s.AnthropicAPIKey, baseURL: s.AnthropicBaseURL,
		workspaceID: s.anthropicWorkspaceID, headers: s.anthropicHeaders, maxOutputTokens: s.anthropicMaxOutputTokens,
	}
	if _, ok := all["openai"]; !ok && s.AnthropicBaseURL == "" {
		all["openai"] = provider{kind: "openai"} // its errors say what to set
	}
	models := map[string]model.Provider{"scripted": standIn}
	for name, p := range all {
		if p.apiKeyEnv != "" {
			p.apiKey = strings.TrimSpace(os.Getenv(p.apiKeyEnv))
			if p.apiKey == "" {
				return nil, fmt.Errorf("the provider %s takes its key from %s, which is not set", name, p.apiKeyEnv)
			}
		}
		if models[name], err = s.open(name, p); err != nil {
			return nil, fmt.Errorf("the provider %s: %w", name, err)
		}
	}
	// A typo in a provider's name must not send conversations to Anthropic. A gateway that
	// replaces Anthropic may serve any id.
	for alias, target := range s.Aliases {
		if name, _, ok := strings.Cut(target, "/"); ok && models[name] == nil && s.AnthropicBaseURL == "" {
			return nil, fmt.Errorf("the alias %s stands for %s, but there is no provider %s; add it under providers", alias, target, name)
		}
	}
	return models, nil
}

// AnthropicSearch returns the search that reaches Anthropic as its models do.
func (s *modelSettings) AnthropicSearch() wakeful.Search {
	headers, _ := parseHeaders(s.anthropicHeaders) // they have been checked
	if s.anthropicWorkspaceID != "" {
		headers.Set("Anthropic-Workspace-Id", s.anthropicWorkspaceID)
	}
	return wakeful.Search{AnthropicKey: s.AnthropicAPIKey, AnthropicURL: s.AnthropicBaseURL, AnthropicHeaders: headers}
}

// RequestLimits returns the limit of each provider that has been opened.
func (s *modelSettings) RequestLimits(models map[string]model.Provider) map[string]int {
	limits := map[string]int{}
	for name := range models {
		limits[name] = cmp.Or(s.providers[name].maxRequests, s.maxRequests)
	}
	return limits
}

// DescribeModels names the models for the banner, without asking any provider.
func (s *modelSettings) DescribeModels() string {
	var names []string
	if s.AnthropicAPIKey != "" {
		names = append(names, "Claude")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Named())) {
		names = append(names, name+"/…")
	}
	for _, alias := range slices.Sorted(maps.Keys(s.Aliases)) {
		names = append(names, alias+" (served by "+s.Aliases[alias]+")")
	}
	if names == nil {
		return "scripted (a stand-in with no AI); " + ModelAdvice
	}
	return strings.Join(names, ", ") + ", and scripted (a stand-in with no AI)"
}

// ModelAdvice tells a user who has no model how to get one.
const ModelAdvice = "set WAKEFUL_ANTHROPIC_API_KEY for Claude, or WAKEFUL_OPENAI_API_KEY or WAKEFUL_OPENAI_BASE_URL for others"

// credentialFiles lists the files that providers may read keys from.
func (s *modelSettings) credentialFiles() []string {
	var paths []string
	for _, name := range []string{
		"GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE",
		"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
	} {
		paths = append(paths, os.Getenv(name))
	}
	for _, p := range s.providers {
		paths = append(paths, p.credentialsFile)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}
