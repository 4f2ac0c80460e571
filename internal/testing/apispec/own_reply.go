package apispec

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// An ownChecker judges by Wakeful's own file.
type ownChecker struct {
	spec      *Spec
	operation OwnOperation
	known     bool // the file has the operation

	request  *http.Request // to send in place of the caller's
	sentBody func() ([]byte, error)

	content node // what the file says of the response's media type, once its head has come
}

func (s *Spec) newOwnChecker(r *http.Request) *ownChecker {
	c := &ownChecker{spec: s}
	c.operation, c.known = s.OwnOperation(r)
	c.request = r
	if c.known && c.operation.takesJSON() {
		c.request, c.sentBody = watchBody(r)
	}
	return c
}

// response returns what the file says of a status. A success must be declared by its number.
func (c *ownChecker) response(status int) (node, error) {
	failed := status >= http.StatusBadRequest
	declared := c.operation.node.at("responses", strconv.Itoa(status))
	switch {
	case declared.exists():
		return declared, nil
	case c.known && failed && status != http.StatusNotFound:
		return c.operation.node.at("responses", "default"), nil
	case c.known:
		return node{}, fmt.Errorf("%s does not declare the status %d", c.operation.Pattern(), status)
	case failed:
		return c.spec.own.at("components", "responses", "Error"), nil
	}
	return node{}, errors.New("there is no operation for it in openapi.yaml")
}

func (c *ownChecker) head(resp *http.Response) error {
	response, err := c.response(resp.StatusCode)
	if err != nil {
		return err
	}
	c.content = response.at("content", mediaType(resp))
	if !c.content.exists() && (response.at("content").exists() || mediaType(resp) != "") {
		return fmt.Errorf("the content type is %q", resp.Header.Get("Content-Type"))
	}
	if err := c.checkHeaders(response.at("headers"), resp.Header); err != nil {
		return err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return nil
	}
	if err := c.checkRequest(); err != nil {
		return fmt.Errorf("the server accepted a request that openapi.yaml does not allow: %w", err)
	}
	return nil
}

func (c *ownChecker) checkHeaders(declared node, header http.Header) error {
	for name := range header {
		if strings.HasPrefix(name, "Wakeful-") && !declared.at(name).exists() {
			return fmt.Errorf("the header %s is not declared", name)
		}
	}
	for _, name := range declared.keys() {
		if err := c.spec.checkParameter(name, declared.at(name), header.Values(name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *ownChecker) body(resp *http.Response, body []byte) error {
	if mediaType(resp) != jsonType || c.request.Method == http.MethodHead {
		return nil
	}
	// A model's failure has the form of the API that was called, which may have no request_id.
	id := gjson.GetBytes(body, "request_id")
	if resp.StatusCode >= http.StatusBadRequest && id.Str != "" && id.Str != resp.Header.Get("Request-Id") {
		return errRequestID
	}
	return c.checkJSON(body)
}

func (c *ownChecker) frame(frame []byte) error {
	data, ok := frameFields(frame)["data"]
	if !ok {
		return nil // a comment, which keeps the connection open
	}
	return c.checkJSON([]byte(data))
}

func (c *ownChecker) checkJSON(text []byte) error {
	if !utf8.Valid(text) {
		return errNotUTF8
	}
	schema := c.content.at("schema")
	if !schema.exists() {
		return nil
	}
	value, err := decode(text)
	if err != nil {
		return err
	}
	return c.spec.validateOwn(schema, value)
}
