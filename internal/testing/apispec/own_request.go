package apispec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// checkRequest judges a request that the server has accepted.
func (c *ownChecker) checkRequest() error {
	query := c.request.URL.Query()
	query.Del("beta") // SDKs add it to every path, and the server ignores it
	for _, p := range c.operation.parameters {
		name := p.text("name")
		var values []string
		switch p.text("in") {
		case "path":
			values = []string{c.pathValue(name)}
		case "header":
			values = c.request.Header.Values(name)
		case "query":
			values = takeParameter(query, name)
		}
		if err := c.spec.checkParameter(name, p, values); err != nil {
			return err
		}
	}
	if len(query) > 0 {
		return fmt.Errorf("the parameters %s are not declared", query.Encode())
	}
	if !c.operation.takesJSON() {
		return nil
	}
	return c.checkRequestBody()
}

func (c *ownChecker) pathValue(name string) string {
	i := slices.Index(strings.Split(c.operation.Path, "/"), "{"+name+"}")
	value, _ := url.PathUnescape(strings.Split(c.request.URL.EscapedPath(), "/")[i]) // it was escaped just now
	return value
}

// takeParameter removes a parameter from a query. The server takes a list with or without
// its brackets, and an empty value as none.
func takeParameter(query url.Values, name string) (values []string) {
	for _, spelling := range []string{name, strings.TrimSuffix(name, "[]")} {
		values = append(values, query[spelling]...)
		query.Del(spelling)
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

// checkParameter judges the values of a parameter or a header.
func (s *Spec) checkParameter(name string, parameter node, values []string) error {
	if len(values) == 0 && parameter.required() {
		return fmt.Errorf("%s is missing", name)
	}
	if len(values) == 0 {
		return nil
	}
	schema := parameter.at("schema")
	var value any = values[0]
	switch schema.text("type") {
	case "integer", "boolean":
		_ = json.Unmarshal([]byte(values[0]), &value) // other text stays a string, which the schema refuses
	case "array":
		var list []any
		for _, item := range values {
			list = append(list, item)
		}
		value = list
	}
	if err := s.validateOwn(schema, value); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// takesJSON reports whether the operation's body is JSON. One that declares no body takes an empty object.
func (o OwnOperation) takesJSON() bool {
	return o.bodySchema().exists() || o.Method != http.MethodGet && !o.node.at("requestBody").exists()
}

func (c *ownChecker) checkRequestBody() error {
	body, err := c.sentBody()
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(body)) == 0 {
		if c.operation.node.at("requestBody").required() {
			return errors.New("the body is missing")
		}
		return nil
	}
	value, err := decode(body)
	if err != nil {
		return err
	}
	schema := c.operation.bodySchema()
	if !schema.exists() {
		if fields, _ := value.(object); len(fields) > 0 {
			return errors.New("the operation takes no body")
		}
		return nil
	}
	// A null in an optional field counts as leaving the field out.
	required, _ := schema.fields["required"].([]any)
	value = without(value, func(field string, value any) bool { return value == nil && !slices.Contains(required, any(field)) })
	return c.spec.validateOwn(schema, value)
}

// watchBody returns a request to send in place of r, and a function that returns its body
// once it has been sent. It reads nothing ahead, so a slow sender stays slow.
func watchBody(r *http.Request) (*http.Request, func() ([]byte, error)) {
	if r.GetBody != nil {
		return r, func() ([]byte, error) {
			body, err := r.GetBody()
			if err != nil {
				return nil, err
			}
			defer body.Close()
			return io.ReadAll(body)
		}
	}
	recorded := &recordedBody{ReadCloser: r.Body}
	if r.Body != nil && r.Body != http.NoBody {
		r = r.Clone(r.Context())
		r.Body = recorded
	}
	return r, func() ([]byte, error) { return recorded.bytes(), nil }
}

// A recordedBody keeps what is read from it. A transport reads on a goroutine of its own.
type recordedBody struct {
	io.ReadCloser
	mu   sync.Mutex
	read []byte
}

func (b *recordedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.read = append(b.read, p[:n]...)
	return n, err
}

func (b *recordedBody) bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.read
}
