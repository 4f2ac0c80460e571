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
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		resp.Body = &frames{ReadCloser: resp.Body, each: func(frame []byte) { report(t.checkFrame(r, frame), frame) }}
		return resp, nil
	}

	body, err := io.ReadAll(resp.Body)
	resp.Body.Close()
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	report(t.checkBody(r, resp, body), body)
	return resp, nil
}

func (t *Transport) checkBody(r *http.Request, resp *http.Response, body []byte) error {
	own := resp.StatusCode == http.StatusOK && !strings.HasPrefix(r.URL.Path, "/v1/") // Wakeful's routes are not in the file
	switch {
	case own && strings.HasSuffix(r.URL.Path, "/export") && resp.Header.Get("Content-Type") == "application/x-tar":
		return nil
	case own && strings.HasSuffix(r.URL.Path, "/content") && resp.Header.Get("Content-Type") == "application/octet-stream":
		return nil
	case resp.StatusCode == http.StatusOK && t.Spec.offers(r, resp.Header.Get("Content-Type")):
		return nil
	case !strings.HasPrefix(resp.Header.Get("Content-Type"), "application/json"):
		return fmt.Errorf("the content type is %q", resp.Header.Get("Content-Type"))
	case !utf8.Valid(body):
		return errors.New("the body is not UTF-8")
	case resp.StatusCode >= http.StatusBadRequest && gjson.GetBytes(body, "request_id").Str != resp.Header.Get("Request-Id"):
		return errors.New("the error's request_id is not the header's")
	case own:
		return nil
	}
	return t.Spec.Check(r, resp.StatusCode, body)
}

func (t *Transport) checkFrame(r *http.Request, frame []byte) error {
	fields := map[string]string{}
	for line := range strings.Lines(string(frame)) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		fields[name] += strings.TrimPrefix(value, " ")
	}
	switch event := gjson.Parse(fields["data"]); {
	case !utf8.Valid(frame):
		return errors.New("the frame is not UTF-8")
	case fields["event"] == "" || fields["event"] != event.Get("type").Str:
		return errors.New("the frame's name is not its event's type")
	case fields["id"] != event.Get("id").Str:
		return errors.New("the frame's id is not its event's id")
	case fields["event"] == "ping":
		return nil
	case event.Get("delta.type").Str == "tool_output" && r.URL.Query().Has("tool_output"): // Wakeful's own, for those who ask
		return nil
	case fields["event"] == "error": // SDKs know it, though the file does not
		return t.Spec.validate(anyError, []byte(fields["data"]))
	}
	return t.Spec.Check(r, http.StatusOK, []byte(fields["data"]))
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
