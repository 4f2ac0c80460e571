package egress

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/wakeful/wakeful/internal/egress/redact"
)

// A shorter secret could be part of an ordinary field's name by chance.
const minSecretInName = 8

var errPartial = &failure{errors.New("the host answered with part of a resource, which could hold part of a secret: ask for the whole")}

// relayResponse passes a response on, or returns an error having written nothing. The host's
// reason phrase and its interim responses are not passed on.
func (x *exchange) relayResponse(ctx context.Context, w http.ResponseWriter, resp *http.Response) error {
	if resp.StatusCode < http.StatusOK {
		return x.upgrade(ctx, w, resp)
	}
	body, err := x.redactBody(resp)
	if err != nil {
		return err
	}
	dropHopByHop(resp.Header)
	if x.git {
		resp.Header.Del("Set-Cookie") // a login cookie would reach further than the token may
	}
	h := w.Header()
	h["Content-Type"] = nil // or net/http guesses one
	maps.Copy(h, x.redactHeader(resp.Header))
	for name := range x.redactHeader(resp.Trailer) {
		h.Add("Trailer", name)
	}
	w.WriteHeader(resp.StatusCode)

	if x.hasBody(resp) {
		out := flushWriter{w}
		if resp.ContentLength < 0 {
			_, _ = out.Write(nil)
		}
		readErr, writeErr := pump(out, body)
		if readErr != nil || writeErr != nil {
			panic(http.ErrAbortHandler) // so that the client sees that the body is cut short
		}
	}
	for name, values := range x.redactHeader(resp.Trailer) {
		h[http.TrailerPrefix+name] = values
	}
	return nil
}

func (x *exchange) hasBody(resp *http.Response) bool {
	return x.in.Method != http.MethodHead && resp.Body != http.NoBody &&
		resp.StatusCode != http.StatusNoContent && resp.StatusCode != http.StatusNotModified &&
		(resp.ContentLength != 0 || len(resp.Trailer) > 0)
}

// redactBody returns the body to pass on, and updates the response's length to match.
func (x *exchange) redactBody(resp *http.Response) (io.Reader, error) {
	if x.redactor.Empty() || !x.hasBody(resp) {
		return resp.Body, nil
	}
	body, err := x.searchableBody(resp)
	if err != nil {
		return nil, err
	}
	resp.Header.Del("Content-Length")
	length := resp.ContentLength
	resp.ContentLength = -1
	body = x.redactor.Reader(body)
	if length < 0 || length > maxBuffered || mediaType(resp.Header) == "text/event-stream" {
		return body, nil
	}

	head, err := io.ReadAll(io.LimitReader(body, maxBuffered+1))
	if err != nil {
		return nil, err
	}
	if len(head) <= maxBuffered {
		resp.ContentLength = int64(len(head))
		resp.Header.Set("Content-Length", strconv.Itoa(len(head)))
	}
	return io.MultiReader(bytes.NewReader(head), body), nil
}

// searchableBody returns a body in which a secret would show as it is, and whole.
func (x *exchange) searchableBody(resp *http.Response) (io.Reader, error) {
	if x.readsObject() && isStoredObject(resp) {
		return resp.Body, nil
	}
	if resp.StatusCode == http.StatusPartialContent {
		return nil, errPartial
	}
	resp.Header.Del("Accept-Ranges")
	return decode(resp)
}

func (x *exchange) redactHeader(h http.Header) http.Header {
	return redactHeader(h, x.redactor, x.redactions)
}

// redactHeader redacts a header's values. It drops a field whose name holds a secret, in
// whatever letter case net/http has given the name.
func redactHeader(h http.Header, redactor *redact.Replacer, redactions map[string]string) http.Header {
	if redactor.Empty() {
		return h
	}
	clean := make(http.Header, len(h))
	for name, values := range h {
		clean[name] = nil // a trailer is announced with no value
		for _, value := range values {
			// A short secret could be among a length's digits by chance.
			if name != "Content-Length" || strings.Trim(value, "0123456789") != "" {
				value = redactor.String(value)
			}
			clean[name] = append(clean[name], value)
		}
	}
	for secret := range redactions {
		secret = strings.ToLower(secret)
		maps.DeleteFunc(clean, func(name string, _ []string) bool {
			return len(secret) >= minSecretInName && strings.Contains(strings.ToLower(name), secret)
		})
	}
	return clean
}

type flushWriter struct{ w http.ResponseWriter }

func (f flushWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
