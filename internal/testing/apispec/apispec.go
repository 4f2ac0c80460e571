// Package apispec checks responses against two OpenAPI files, for tests.
//
// Anthropic's file describes the public API, under /v1. It is read from the official SDK's
// module in the module cache. It is applied more strictly than it is written: an object may
// carry only the fields that the file lists, and a status must be one that the operation declares.
//
// Wakeful's own file, in package openapi, describes the routes under /wakeful/v1. A request
// to one of those that succeeds is checked too. Where that file names one of Anthropic's
// schemas, the value is held against that schema.
package apispec

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	sdkModule = "github.com/anthropics/anthropic-sdk-go/v2"
	location  = "urn:apispec"

	// anyError is the schema of a refusal that belongs to no operation.
	anyError = "/components/schemas/BetaErrorResponse"
)

type object = map[string]any

// A Spec holds both files. It is safe for concurrent use.
type Spec struct {
	paths     object // of Anthropic's file
	templates templates

	own          node // the root of Wakeful's file
	ownTemplates templates

	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

// Load reads the files. It must run inside this module, with go on PATH.
func Load(ctx context.Context) (*Spec, error) {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", sdkModule).Output()
	if err != nil {
		return nil, fmt.Errorf("find %s in the module cache: %w", sdkModule, err)
	}
	file, err := os.Open(filepath.Join(strings.TrimSpace(string(dir)), "scripts", "mock-spec.json.gz"))
	if err != nil {
		return nil, fmt.Errorf("%w; run `go mod download`", err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	doc, err := jsonschema.UnmarshalJSON(text)
	if err != nil {
		return nil, err
	}
	tighten(doc)
	widenEnabledEvents(doc)

	s := &Spec{paths: child(doc, "paths"), compiler: jsonschema.NewCompiler()}
	s.templates = templatesOf(s.paths)
	s.compiler.AssertFormat()
	s.compiler.UseRegexpEngine(compilePattern)
	if err := s.loadOwn(child(child(doc, "components"), "schemas")); err != nil {
		return nil, fmt.Errorf("load Wakeful's OpenAPI file: %w", err)
	}
	return s, s.compiler.AddResource(location, doc)
}

var unicodeEscape = regexp.MustCompile(`\\u([0-9a-fA-F]{4})`)

// compilePattern also takes JavaScript's \u2028, which Anthropic's file has and Go spells \x{2028}.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	return regexp.Compile(unicodeEscape.ReplaceAllString(pattern, `\x{$1}`))
}

// widenEnabledEvents is the one place where the file is applied less strictly: an
// endpoint may ask for any webhook that the file defines.
func widenEnabledEvents(doc any) {
	var types []any
	for name := range child(doc, "webhooks") {
		types = append(types, name)
	}
	for _, name := range []string{"BetaOrganizationWebhookEndpoint", "BetaNewOrganizationWebhookEndpoint"} {
		fields := child(child(child(child(doc, "components"), "schemas"), name), "properties")
		child(fields["enabled_events"], "items")["enum"] = types
	}
}

// CheckWebhook judges the body of a delivery.
func (s *Spec) CheckWebhook(body []byte) error {
	return s.validate("/components/schemas/BetaWebhookEvent", body)
}

// Check judges the JSON of a response to r, or of one event of its stream.
func (s *Spec) Check(r *http.Request, status int, body []byte) error {
	pointer, err := s.schemaOf(r, status)
	if err != nil {
		return err
	}
	return s.validate(pointer, body)
}

// validate holds JSON against a schema of Anthropic's file.
func (s *Spec) validate(pointer string, body []byte) error {
	value, err := decode(body)
	if err != nil {
		return err
	}
	return s.validateValue(location+"#"+pointer, value)
}

func (s *Spec) validateValue(schemaURL string, value any) error {
	s.mu.Lock()
	schema, err := s.compiler.Compile(schemaURL) // cached after the first time
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

func decode(body []byte) (any, error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("the body is not JSON: %w", err)
	}
	return value, nil
}

// schemaOf returns the JSON pointer of a response's schema.
func (s *Spec) schemaOf(r *http.Request, status int) (string, error) {
	path, method, code := s.route(r.URL), strings.ToLower(r.Method), strconv.Itoa(status)
	operation := child(s.paths[path], method)
	response := child(operation["responses"], code)
	switch {
	case operation == nil && status >= http.StatusBadRequest:
		return anyError, nil
	case operation == nil:
		return "", fmt.Errorf("the API has no operation %s %s", r.Method, r.URL)
	case response == nil:
		return "", fmt.Errorf("%s %s does not declare the status %d", r.Method, path, status)
	}
	pointer := "/paths/" + pointerToken(path) + "/" + method + "/responses/" + code
	if ref, ok := response["$ref"].(string); ok {
		pointer = strings.TrimPrefix(ref, "#")
	}
	return pointer + "/content/application~1json/schema", nil
}

// offers reports whether an operation answers with a download of this type.
func (s *Spec) offers(r *http.Request, mediaType string) bool {
	response := child(child(s.paths[s.route(r.URL)], strings.ToLower(r.Method))["responses"], "200")
	return mediaType != "application/json" && child(response["content"], mediaType) != nil
}

// route returns the file's path for u. SDKs may leave out the beta parameter,
// so it only decides where the file has a route in both forms.
func (s *Spec) route(u *url.URL) string {
	segments := strings.Split(u.EscapedPath(), "/")
	if u.Query().Has("beta") {
		return cmp.Or(s.templates.find(segments, "beta=true"), s.templates.find(segments, ""))
	}
	return cmp.Or(s.templates.find(segments, ""), s.templates.find(segments, "beta=true"))
}

func child(node any, key string) object {
	parent, _ := node.(object)
	value, _ := parent[key].(object)
	return value
}

// pointerToken escapes a key for a JSON pointer in a URL's fragment.
func pointerToken(key string) string { return url.PathEscape(strings.ReplaceAll(key, "/", "~1")) }
