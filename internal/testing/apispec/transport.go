package apispec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// A Transport checks every response and stream frame that passes through it,
// and passes each on unchanged.
type Transport struct {
	Spec   *Spec
	Base   http.RoundTripper
	Report func(error) // called for each departure, by whoever reads it
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	var check checker = publicChecker{t.Spec, r}
	if strings.HasPrefix(r.URL.Path, OwnPrefix) {
		own := t.Spec.newOwnChecker(r)
		check = own
		r = own.request
	}
	resp, err := t.Base.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	report := func(err error, text []byte) {
		if err != nil {
			t.Report(fmt.Errorf("%s %s (%d) departs from the API: %w\n%.2000s", r.Method, r.URL.Path, resp.StatusCode, err, text))
		}
	}
	if resp.Header.Get("Request-Id") == "" {
		report(errors.New("there is no request-id header"), nil)
	}
	report(check.head(resp), nil)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return resp, nil // its body is the connection
	}
	if mediaType(resp) == eventStream {
		resp.Body = &frames{ReadCloser: resp.Body, each: func(frame []byte) { report(check.frame(frame), frame) }}
		return resp, nil
	}

	body, err := io.ReadAll(resp.Body)
	resp.Body.Close()
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	report(check.body(resp, body), body)
	return resp, nil
}

const (
	jsonType    = "application/json"
	eventStream = "text/event-stream"
)

func mediaType(resp *http.Response) string {
	name, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	return name
}

// A checker judges the response to one request: first its head, and then its body or each of its frames.
type checker interface {
	head(resp *http.Response) error
	body(resp *http.Response, body []byte) error
	frame(frame []byte) error
}

// A publicChecker judges by Anthropic's file.
type publicChecker struct {
	spec    *Spec
	request *http.Request
}

func (publicChecker) head(*http.Response) error { return nil }

func (c publicChecker) body(resp *http.Response, body []byte) error {
	healthCheck := resp.StatusCode == http.StatusOK && !strings.HasPrefix(c.request.URL.Path, "/v1/") // it is in neither file
	switch {
	case resp.StatusCode == http.StatusOK && c.spec.offers(c.request, resp.Header.Get("Content-Type")):
		return nil
	case mediaType(resp) != jsonType:
		return fmt.Errorf("the content type is %q", resp.Header.Get("Content-Type"))
	case !utf8.Valid(body):
		return errNotUTF8
	case resp.StatusCode >= http.StatusBadRequest && gjson.GetBytes(body, "request_id").Str != resp.Header.Get("Request-Id"):
		return errRequestID
	case healthCheck:
		return nil
	}
	return c.spec.Check(c.request, resp.StatusCode, body)
}

var (
	errNotUTF8   = errors.New("the body is not UTF-8")
	errRequestID = errors.New("the error's request_id is not the header's")
)

func frameFields(frame []byte) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(string(frame)) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		fields[name] += strings.TrimPrefix(value, " ")
	}
	return fields
}

func (c publicChecker) frame(frame []byte) error {
	fields := frameFields(frame)
	switch event := gjson.Parse(fields["data"]); {
	case !utf8.Valid(frame):
		return errors.New("the frame is not UTF-8")
	case fields["event"] == "" || fields["event"] != event.Get("type").Str:
		return errors.New("the frame's name is not its event's type")
	case fields["id"] != event.Get("id").Str:
		return errors.New("the frame's id is not its event's id")
	case fields["event"] == "ping":
		return nil
	case event.Get("delta.type").Str == "tool_output" && c.request.URL.Query().Has("tool_output"): // Wakeful's own, for those who ask
		return nil
	case fields["event"] == "error": // SDKs know it, though the file does not
		return c.spec.validate(anyError, []byte(fields["data"]))
	}
	return c.spec.Check(c.request, http.StatusOK, []byte(fields["data"]))
}

// frames watches a stream at its reader's pace, so a slow reader stays slow.
type frames struct {
	io.ReadCloser
	each    func(frame []byte)
	partial []byte
}

func (f *frames) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	for line := range bytes.Lines(p[:n]) {
		f.partial = append(f.partial, line...)
		if frame, ok := bytes.CutSuffix(f.partial, []byte("\n\n")); ok {
			f.each(frame)
			f.partial = nil
		}
	}
	return n, err
}
