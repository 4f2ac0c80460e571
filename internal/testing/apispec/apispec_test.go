package apispec_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/apispec"
)

// canned answers every request from memory.
type canned struct {
	status          int
	requestID, body string
}

func (c canned) RoundTrip(r *http.Request) (*http.Response, error) {
	header := http.Header{"Request-Id": {c.requestID}, "Content-Type": {"application/json"}}
	if strings.HasSuffix(r.URL.Path, "/stream") {
		header.Set("Content-Type", "text/event-stream")
	}
	return &http.Response{StatusCode: c.status, Header: header, Body: io.NopCloser(strings.NewReader(c.body))}, nil
}

func TestTransportReportsDepartures(t *testing.T) {
	spec, err := loadSpec()
	if err != nil {
		t.Fatal(err)
	}
	const (
		list, stream = "/v1/sessions/s/events?beta=true", "/v1/sessions/s/events/stream?beta=true"

		event   = `{"type":"agent.message","id":"e1","processed_at":"2030-01-01T00:00:00Z","content":[{"type":"text","text":"hi"}]}`
		page    = `{"data":[` + event + `]}`
		frame   = "id: e1\nevent: agent.message\ndata: " + event + "\n\n"
		missing = `{"type":"error","request_id":"r","error":{"type":"not_found_error","message":"no"}}`
	)
	swap := func(text, from, to string) canned { return canned{200, "r", strings.Replace(text, from, to, 1)} }
	for _, tc := range []struct {
		name, path string
		response   canned
		want       string // in the report; empty for none
	}{
		{"good page", list, canned{200, "r", page}, ""},
		{"good frames", stream, canned{200, "r", frame + "event: ping\ndata: {\"type\":\"ping\"}\n\n" + frame}, ""},
		{"good error", list, canned{404, "r", missing}, ""},
		{"extra field", list, swap(page, `"text":"hi"`, `"text":"hi","seq":1`), "'seq' not allowed"},
		{"extra field where the file is lenient", "/v1/environments?beta=true", canned{200, "r", `{"data":[],"next_page":null,"n":0}`}, "'n' not allowed"},
		{"missing field", list, swap(page, `"id":"e1",`, ""), "missing property 'id'"},
		{"wrong type", list, swap(page, `"hi"`, "1"), "want string"},
		{"unknown event", list, swap(page, "agent.message", "agent.secret"), "must be one of"},
		{"bad time", list, swap(page, "2030-01-01T", ""), "date-time"},
		{"no request id", list, canned{200, "", page}, "no request-id"},
		{"another request id", list, canned{404, "other", missing}, "request_id is not"},
		{"unknown error", list, canned{404, "r", strings.Replace(missing, "not_found", "odd", 1)}, "/error/type"},
		{"undeclared status", list, canned{418, "r", missing}, "does not declare"},
		{"unknown route", "/v1/nothing", canned{200, "r", "{}"}, "no operation"},
		{"frame with an extra field", stream, swap(frame, `"id":"e1"`, `"id":"e1","seq":1`), "'seq' not allowed"},
		{"frame with another id", stream, swap(frame, "id: e1", "id: 7"), "frame's id"},
		{"frame with no name", stream, swap(frame, "event: agent.message\n", ""), "frame's name"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var got error
			transport := &apispec.Transport{Spec: spec, Base: tc.response, Report: func(err error) { got = errors.Join(got, err) }}
			resp, err := transport.RoundTrip(httptest.NewRequest(http.MethodGet, tc.path, nil))
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if body, _ := io.ReadAll(resp.Body); string(body) != tc.response.body {
				t.Errorf("the body became %q", body)
			}
			if (got == nil) != (tc.want == "") || got != nil && !strings.Contains(got.Error(), tc.want) {
				t.Errorf("reported %v, want %q", got, tc.want)
			}
		})
	}
}
