// Package apispec checks responses against the API's OpenAPI file, for tests.
//
// The file is read from the official SDK's module in the module cache. It is
// applied more strictly than it is written: an object may carry only the fields
// that the file lists, and a status must be one that the operation declares.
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
	"slices"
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

// A Spec is the loaded file. It is safe for concurrent use.
type Spec struct {
	paths     object
	templates []template

	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

// Load reads the file. It must run inside this module, with go on PATH.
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
	for path := range s.paths {
		route, query, _ := strings.Cut(path, "?")
		s.templates = append(s.templates, template{path: path, query: query, segments: strings.Split(route, "/")})
	}
	s.compiler.AssertFormat()
	return s, s.compiler.AddResource(location, doc)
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

func (s *Spec) validate(pointer string, body []byte) error {
	s.mu.Lock()
	schema, err := s.compiler.Compile(location + "#" + pointer) // cached after the first time
	s.mu.Unlock()
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("the body is not JSON: %w", err)
	}
	return schema.Validate(value)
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
	pointer := "/paths/" + url.PathEscape(strings.ReplaceAll(path, "/", "~1")) + "/" + method + "/responses/" + code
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
		return cmp.Or(s.find(segments, "beta=true"), s.find(segments, ""))
	}
	return cmp.Or(s.find(segments, ""), s.find(segments, "beta=true"))
}

// find returns the path with this query that matches with the fewest parameters.
func (s *Spec) find(segments []string, query string) (best string) {
	for _, t := range s.templates {
		if t.query == query && t.matches(segments) && (best == "" || strings.Count(t.path, "{") < strings.Count(best, "{")) {
			best = t.path
		}
	}
	return best
}

// A template is one of the file's paths, taken apart once.
type template struct {
	path, query string
	segments    []string
}

func (t template) matches(segments []string) bool {
	return slices.EqualFunc(t.segments, segments, func(want, got string) bool {
		return want == got || strings.HasPrefix(want, "{")
	})
}

func child(node any, key string) object {
	parent, _ := node.(object)
	value, _ := parent[key].(object)
	return value
}
