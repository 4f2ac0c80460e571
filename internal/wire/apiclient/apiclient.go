// Package apiclient sends requests to a Wakeful server for the commands and the
// worker.
//
// It knows no routes or objects but the stream of a session's events: callers
// give a path and read the reply as JSON. It retries as Anthropic's SDKs do, and
// obeys the same headers. The Go SDK itself is left to tests and examples,
// because its generated types would add a third to the binary's size and build time.
package apiclient

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/format/messages"
)

const (
	defaultRetries = 2
	firstPause     = 500 * time.Millisecond // before a retry; it doubles each time
	maxPause       = time.Minute            // even if the server asks for longer
	maxReplyBytes  = 1 << 30                // of a reply that is read into memory
)

// A Client sends requests to one server. It is safe for concurrent use.
type Client struct {
	baseURL string
	options []Option
}

// New returns a client that applies options to every request. It reads no key or
// address from the environment.
func New(baseURL string, options ...Option) Client {
	return Client{baseURL: strings.TrimRight(baseURL, "/") + "/", options: options}
}

// An Option changes a request.
type Option func(*request)

type request struct {
	client  *http.Client
	header  http.Header
	retries int
	json    []byte    // the body, if it can be sent again
	stream  io.Reader // the body, if it cannot
}

// Header sets a header.
func Header(name, value string) Option {
	return func(r *request) { r.header.Set(name, value) }
}

// NoRetries has a request sent only once.
func NoRetries() Option {
	return func(r *request) { r.retries = 0 }
}

// Body streams a request's body. Such a request is sent only once.
func Body(contentType string, body io.Reader) Option {
	return func(r *request) {
		r.header.Set("Content-Type", contentType)
		r.stream = body
		r.retries = 0
	}
}

// HTTPClient replaces [http.DefaultClient].
func HTTPClient(client *http.Client) Option {
	return func(r *request) { r.client = client }
}

// Get is [Client.Execute] for a GET.
func (c Client) Get(ctx context.Context, path string, out any, options ...Option) error {
	return c.Execute(ctx, http.MethodGet, path, nil, out, options...)
}

// Post is [Client.Execute] for a POST.
func (c Client) Post(ctx context.Context, path string, in, out any, options ...Option) error {
	return c.Execute(ctx, http.MethodPost, path, in, out, options...)
}

// Delete is [Client.Execute] for a DELETE whose reply is of no interest.
func (c Client) Delete(ctx context.Context, path string, options ...Option) error {
	return c.Execute(ctx, http.MethodDelete, path, nil, nil, options...)
}

// Execute sends in as JSON, unless it is nil, and decodes the reply into out,
// unless that is nil. A []byte is sent as it is, and a *[]byte gets the reply as
// it came. A status of 400 or more is returned as an [*Error].
func (c Client) Execute(ctx context.Context, method, path string, in, out any, options ...Option) error {
	var reply []byte
	err := c.send(ctx, method, path, in, options, func(res *http.Response) (err error) {
		defer res.Body.Close()
		reply, err = io.ReadAll(http.MaxBytesReader(nil, res.Body, maxReplyBytes))
		if err != nil {
			return fmt.Errorf("reading the server's reply: %w", err)
		}
		return nil
	})
	if err != nil || out == nil {
		return err
	}
	if raw, ok := out.(*[]byte); ok {
		*raw = reply
		return nil
	}
	if err := json.Unmarshal(reply, out); err != nil {
		return fmt.Errorf("the server's reply is not the JSON expected: %w", err)
	}
	return nil
}

// Open sends a GET and returns the response, whose body the caller reads and closes.
func (c Client) Open(ctx context.Context, path string, options ...Option) (*http.Response, error) {
	var opened *http.Response
	err := c.send(ctx, http.MethodGet, path, nil, options, func(res *http.Response) error {
		opened = res
		return nil
	})
	return opened, err
}

// send retries until accept succeeds with a response, or no retries are left.
func (c Client) send(ctx context.Context, method, path string, in any, options []Option, accept func(*http.Response) error) error {
	address, err := c.resolve(path)
	if err != nil {
		return err
	}
	r, err := newRequest(in, slices.Concat(c.options, options))
	if err != nil {
		return err
	}
	for attempt := 0; ; attempt++ {
		header, err := r.attempt(ctx, method, address, accept)
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil || attempt == r.retries || !shouldRetry(err, header) {
			return err
		}
		select {
		case <-time.After(pause(attempt, header)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// resolve refuses a path in which an id such as ".." would lead to another route.
func (c Client) resolve(path string) (string, error) {
	u, err := url.Parse(c.baseURL + path)
	if err != nil {
		return "", err
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		if segment == "." || segment == ".." {
			return "", fmt.Errorf("%q cannot be part of a request's path", segment)
		}
	}
	return u.String(), nil
}

func newRequest(in any, options []Option) (*request, error) {
	r := &request{client: http.DefaultClient, retries: defaultRetries, header: messages.Header()}
	switch in := in.(type) {
	case nil:
	case []byte:
		r.json = in
	default:
		encoded, err := json.Marshal(in)
		if err != nil {
			return nil, err
		}
		r.json = encoded
	}
	if r.json != nil {
		r.header.Set("Content-Type", "application/json")
	}
	for _, apply := range options {
		apply(r)
	}
	return r, nil
}

// attempt sends the request once. It returns the response's header, if one came.
func (r *request) attempt(ctx context.Context, method, address string, accept func(*http.Response) error) (http.Header, error) {
	var body io.Reader = bytes.NewReader(r.json)
	if r.stream != nil {
		body = io.NopCloser(r.stream) // the caller closes it
	}
	req, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, r.header)
	res, err := r.client.Do(req)
	if err != nil {
		return nil, err
	}
	if res.StatusCode >= http.StatusBadRequest {
		return res.Header, readError(res)
	}
	return res.Header, accept(res)
}

func shouldRetry(err error, header http.Header) bool {
	if told, parseErr := strconv.ParseBool(header.Get("X-Should-Retry")); parseErr == nil {
		return told
	}
	switch status := Status(err); status {
	case 0: // the connection failed
		return true
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	default:
		return status >= http.StatusInternalServerError
	}
}

func pause(attempt int, header http.Header) time.Duration {
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxPause)
	}
	longest := firstPause << attempt
	return longest - rand.N(longest/4)
}
