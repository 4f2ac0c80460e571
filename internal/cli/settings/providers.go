package settings

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
	"github.com/wakeful/wakeful/model/bedrock"
	"github.com/wakeful/wakeful/model/openai"
	"github.com/wakeful/wakeful/model/vertex"
)

// A provider is an entry under providers in the settings file.
type provider struct {
	kind, baseURL, apiKey, apiKeyEnv, api     string
	region, profile, project, credentialsFile string
	workspaceID, headersEnv                   string
	headers                                   string // as [parseHeaders] reads them
	window, maxOutputTokens, maxRequests      int
}

var sharedFields = []string{"base-url", "headers", "headers-env", "window", "max-output-tokens", "max-requests"}

// providerFields lists what each type takes.
var providerFields = map[string][]string{
	"openai":    append([]string{"type", "api-key", "api-key-env", "api"}, sharedFields...),
	"anthropic": append([]string{"type", "api-key", "api-key-env", "workspace-id"}, sharedFields...),
	"bedrock":   append([]string{"type", "region", "profile", "api-key", "api-key-env"}, sharedFields...),
	"vertex":    append([]string{"type", "project", "region", "credentials-file"}, sharedFields...),
}

const maxWindow = 100_000_000

var (
	providerName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,31}$`)
	variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]{0,127}$`)
)

func (s *modelSettings) open(name string, p provider) (model.Provider, error) {
	headers, err := p.readHeaders()
	if err != nil {
		return nil, err
	}
	switch p.kind {
	case "openai":
		return openai.New(openai.Config{
			APIKey: p.apiKey, BaseURL: p.baseURL, API: p.api, Headers: headers, MaxOutputTokens: p.maxOutputTokens,
			Window: p.window, ByteTimeout: s.byteTimeout, ContentTimeout: s.contentTimeout,
		}), nil
	case "bedrock":
		return bedrock.New(bedrock.Config{
			Region: p.region, Profile: p.profile, APIKey: p.apiKey, BaseURL: p.baseURL,
			Headers: headers, MaxOutputTokens: p.maxOutputTokens,
			Window: p.window, ByteTimeout: s.byteTimeout, ContentTimeout: s.contentTimeout,
		})
	case "vertex":
		return vertex.New(vertex.Config{
			Project: p.project, Region: p.region, CredentialsFile: p.credentialsFile, BaseURL: p.baseURL,
			Headers: headers, MaxOutputTokens: p.maxOutputTokens,
			Window: p.window, ByteTimeout: s.byteTimeout, ContentTimeout: s.contentTimeout,
		})
	}
	return anthropic.New(anthropic.Config{
		Name: name, APIKey: p.apiKey, BaseURL: p.baseURL, WorkspaceID: p.workspaceID,
		Headers: headers, MaxOutputTokens: p.maxOutputTokens,
		Window: p.window, ByteTimeout: s.byteTimeout, ContentTimeout: s.contentTimeout,
	}), nil
}

// readHeaders joins the headers in the file to those in the variable that it names.
func (p provider) readHeaders() (http.Header, error) {
	if p.headersEnv == "" {
		return parseHeaders(p.headers)
	}
	more := strings.TrimSpace(os.Getenv(p.headersEnv))
	if more == "" {
		return nil, fmt.Errorf("it takes headers from %s, which is not set", p.headersEnv)
	}
	headers, err := parseHeaders(p.headers + "\n" + more)
	if err != nil {
		return nil, fmt.Errorf("%s %w", p.headersEnv, err)
	}
	return headers, nil
}

// readProvider never quotes a value in its errors, because a mistake can put a key in any field.
func readProvider(name, node *yaml.Node, dir string) (p provider, err error) {
	if !providerName.MatchString(name.Value) || name.Value == "scripted" {
		return p, at(name, "a provider's name is up to 32 of a-z, 0-9, dot, - and _, and is not scripted")
	}
	for pair := range slices.Chunk(pairsOf(node), 2) {
		if pair[0].Value == "type" {
			p.kind = strings.ToLower(strings.TrimSpace(pair[1].Value))
		}
	}
	switch {
	case providerFields[p.kind] == nil:
		return p, at(name, "a provider needs a line `type: …` indented under it, with openai, anthropic, bedrock or vertex")
	case name.Value == "openai" && p.kind != "openai":
		return p, at(name, "the name openai is for a provider of that type; choose another")
	}
	err = readFields(withHeaderLines(node), "a provider of type "+p.kind, providerFields[p.kind], func(field, value string) error { return p.set(field, value, dir) })
	switch {
	case err != nil:
		return p, err
	case p.apiKey != "" && p.apiKeyEnv != "":
		return p, at(name, "give api-key or api-key-env, not both")
	case p.kind == "anthropic" && p.apiKey+p.apiKeyEnv == "":
		return p, at(name, "a provider of type anthropic needs api-key or api-key-env; give any text if the service takes none")
	case p.kind == "openai" && name.Value != "openai" && p.baseURL+p.apiKey+p.apiKeyEnv == "":
		return p, at(name, "a provider of type openai needs a base-url, or a key for OpenAI itself")
	}
	return p, nil
}

func (p *provider) set(field, value, dir string) (err error) {
	switch field {
	case "base-url":
		p.baseURL = value
		if checkURL(field, value) != nil {
			return errors.New("must be a URL that begins with http:// or https://")
		}
	case "api-key":
		p.apiKey = value
		if strings.HasPrefix(value, "$") {
			return errors.New("does not expand variables; name the variable with api-key-env")
		}
	case "api-key-env":
		p.apiKeyEnv = value
		if !variableName.MatchString(value) {
			return errors.New("must be a variable's name in capitals, with no $; the key itself goes in api-key")
		}
	case "headers":
		if strings.Contains(value, "${") {
			return errors.New("does not expand variables; name a variable that holds `Name: value` with headers-env")
		}
		p.headers = value
		_, err = parseHeaders(value)
	case "headers-env":
		p.headersEnv = value
		if !variableName.MatchString(value) {
			return errors.New("must be a variable's name in capitals, with no $; the headers themselves go in headers")
		}
	case "workspace-id":
		p.workspaceID = value
	case "api":
		p.api = value
		if value != openai.Chat && value != openai.Responses {
			return errors.New("must be chat or responses")
		}
	case "window":
		p.window, err = tokens(value, wire.LeastWindow)
	case "max-output-tokens":
		p.maxOutputTokens, err = tokens(value, 1)
	case "max-requests":
		if p.maxRequests, err = strconv.Atoi(value); err != nil || p.maxRequests < 1 {
			return errors.New("must be a number from 1 up, in digits alone")
		}
	case "region":
		p.region = value
	case "profile":
		p.profile = value
	case "project":
		p.project = value
	case "credentials-file":
		p.credentialsFile = resolvePath(value, dir)
	}
	return err
}

func tokens(text string, least int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > maxWindow {
		return 0, fmt.Errorf("must be a number of tokens from %d to %d, in digits alone", least, maxWindow)
	}
	return n, nil
}
