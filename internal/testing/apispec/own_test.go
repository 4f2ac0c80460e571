package apispec_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/wakeful/wakeful/internal/testing/apispec"
	"github.com/wakeful/wakeful/internal/wire/openapi"
)

var loadSpec = sync.OnceValues(func() (*apispec.Spec, error) { return apispec.Load(context.Background()) })

func parseOwnFile(t *testing.T) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData([]byte(openapi.YAML))
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestTheOwnFileIsValidOpenAPI(t *testing.T) {
	doc := parseOwnFile(t)
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	// The validator counts a path's parameters, and does not compare their names.
	for path, item := range doc.Paths.Map() {
		for _, operation := range item.Operations() {
			for _, p := range slices.Concat(item.Parameters, operation.Parameters) {
				if p.Value.In == openapi3.ParameterInPath && !strings.Contains(path, "{"+p.Value.Name+"}") {
					t.Errorf("%s has no parameter %s", path, p.Value.Name)
				}
			}
		}
	}
}

func TestOwnObjectsAreClosed(t *testing.T) {
	mayBeOpen := []string{
		"KeyFields", "PreviewFields", // closed by the schemas that are made of them
		"ProviderRequest", "ChatCompletion", "ModelResponse", // of other APIs
	}
	isFalse := func(keyword openapi3.BoolSchema) bool { return keyword.Has != nil && !*keyword.Has }
	for name, ref := range parseOwnFile(t).Components.Schemas {
		schema := ref.Value
		isObject := schema.Type.Includes("object") || schema.AllOf != nil
		closed := isFalse(schema.AdditionalProperties) || isFalse(schema.UnevaluatedProperties)
		if isObject && !closed && schema.Extensions["x-anthropic-schema"] == nil && !slices.Contains(mayBeOpen, name) {
			t.Errorf("%s allows fields that it does not list", name)
		}
	}
}

// An exchange is a request, and the response that it gets.
type exchange struct {
	route, sent string
	status      int
	reply       string
	header      http.Header // of the response
}

func (x exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	_, err := io.Copy(io.Discard, r.Body)
	header := http.Header{"Request-Id": {"r"}, "Content-Type": {"application/json"}}
	maps.Copy(header, x.header)
	return &http.Response{StatusCode: x.status, Header: header, Body: io.NopCloser(strings.NewReader(x.reply))}, err
}

func TestTransportReportsDeparturesFromTheOwnFile(t *testing.T) {
	spec, err := loadSpec()
	if err != nil {
		t.Fatal(err)
	}
	const (
		log, quota, claim = "GET sessions/s/events", "POST workspaces/w/storage", "POST harnesses/h/claim"
		heartbeat         = "POST sessions/s/wakes/w/heartbeat"

		page    = `{"data":[{"position":3,"type":"agent.thinking","id":"e1","processed_at":"2030-01-01T00:00:00Z"}],"has_more":false}`
		storage = `{"type":"storage","workspace":"w","used_bytes":0,"quota_bytes":1048576,"default_quota":true}`
		refusal = `{"type":"error","request_id":"r","error":{"type":"invalid_request_error","message":"no"}}`
		key     = `{"type":"api_key","id":"k","name":"","workspace":"w","role":"admin","operator":false,"hint":"",` +
			`"rate_limit":null,"created_at":"2030-01-01T00:00:00Z","revoked_at":null}`
	)
	swap := func(text, from, to string) string { return strings.Replace(text, from, to, 1) }
	noType := http.Header{"Content-Type": nil}
	stream := http.Header{"Content-Type": {"text/event-stream"}}
	wakeError := func(code string) http.Header { return http.Header{"Wakeful-Wake-Error": {code}} }
	for _, tc := range []struct {
		name string
		exchange
		want string // in the report; empty for none
	}{
		{"good page", exchange{log + "?limit=5&types=a&beta=true", "", 200, page, nil}, ""},
		{"good body", exchange{quota, `{"quota_bytes":null}`, 200, storage, nil}, ""},
		{"null for an optional field", exchange{claim, `{"wait_seconds":null}`, 204, "", noType}, ""},
		{"bad request that was refused", exchange{quota + "?odd=1", `{"odd":1}`, 400, refusal, nil}, ""},
		{"good header", exchange{heartbeat, "", 409, refusal, wakeError("wake_over")}, ""},
		{"good key", exchange{"GET keys/k", "", 200, key, nil}, ""},

		{"extra field", exchange{log, "", 200, swap(page, `"has_more"`, `"n":1,"has_more"`), nil}, "'n' not allowed"},
		{"missing field", exchange{"GET storage", "", 200, swap(storage, `"used_bytes":0,`, ""), nil}, "missing property 'used_bytes'"},
		{"secret in a key", exchange{"GET keys/k", "", 200, swap(key, `"hint"`, `"secret":"s","hint"`), nil}, "/secret"},
		{"extra field in Anthropic's object", exchange{log, "", 200, swap(page, `"id"`, `"seq":1,"id"`), nil}, "'seq' not allowed"},
		{"missing addition", exchange{log, "", 200, swap(page, `"position":3,`, ""), nil}, "missing property 'position'"},
		{"neutral request as a provider's", exchange{"GET sessions/s/context", "", 200, `{"model_request_start_id":"e1"}`, nil}, "missing properties"},
		{"undeclared success", exchange{log, "", 201, page, nil}, "does not declare the status 201"},
		{"undeclared 404", exchange{"GET storage", "", 404, refusal, nil}, "does not declare the status 404"},
		{"unknown route", exchange{"GET nothing", "", 200, "{}", nil}, "no operation"},
		{"unknown error", exchange{"GET nothing", "", 404, swap(refusal, "invalid_request", "odd"), nil}, "/error/type"},
		{"another request id", exchange{log, "", 400, swap(refusal, `"r"`, `"q"`), nil}, "request_id is not"},
		{"wrong media type", exchange{"GET sessions/s/export", "", 200, "{}", nil}, "the content type is"},
		{"missing header", exchange{heartbeat, "", 409, refusal, nil}, "Wakeful-Wake-Error is missing"},
		{"unknown header value", exchange{heartbeat, "", 409, refusal, wakeError("odd")}, "must be one of"},
		{"undeclared header", exchange{log, "", 200, page, wakeError("wake_over")}, "is not declared"},
		{"bad frame", exchange{"POST sessions/s/wakes/w/model/v1/messages", "{}", 200, "data: {\"type\":\"odd\"}\n\n", stream}, "not valid MessageStreamEvent"},

		{"accepted parameter", exchange{log + "?odd=1", "", 200, page, nil}, "odd=1 are not declared"},
		{"accepted value", exchange{log + "?limit=1001", "", 200, page, nil}, "maximum"},
		{"accepted path", exchange{"POST workspaces/W/storage", `{"quota_bytes":null}`, 200, storage, nil}, "does not match pattern"},
		{"accepted field", exchange{quota, `{"quota_bytes":null,"odd":1}`, 200, storage, nil}, "'odd' not allowed"},
		{"accepted without a body", exchange{quota, "", 200, storage, nil}, "the body is missing"},
		{"accepted with a body", exchange{"POST keys/k/revoke", `{"odd":1}`, 200, key, nil}, "takes no body"},
		{"accepted without a header", exchange{heartbeat, "", 200, `{"type":"wake_lease","lease_seconds":1}`, nil}, "Wakeful-Lease is missing"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var got error
			transport := &apispec.Transport{Spec: spec, Base: tc.exchange, Report: func(err error) { got = errors.Join(got, err) }}
			method, path, _ := strings.Cut(tc.route, " ")
			resp, err := transport.RoundTrip(httptest.NewRequest(method, apispec.OwnPrefix+path, strings.NewReader(tc.sent)))
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if body, _ := io.ReadAll(resp.Body); string(body) != tc.reply {
				t.Errorf("the body became %q", body)
			}
			if (got == nil) != (tc.want == "") || got != nil && !strings.Contains(got.Error(), tc.want) {
				t.Errorf("reported %v, want %q", got, tc.want)
			}
		})
	}
}
