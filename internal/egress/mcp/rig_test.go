package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/testing/mcptest"
	"github.com/wakeful/wakeful/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var kinds = map[string]mcptest.Options{
	"streamed":           {},
	"json":               {JSON: true},
	"stateless streamed": {Stateless: true},
	"stateless json":     {Stateless: true, JSON: true},
	"2025-03-26":         {Version: "2025-03-26"},
	"sse":                {SSE: true},
	"sse 2024-11-05":     {SSE: true, Version: "2024-11-05"},
}

func eachKind(t *testing.T, test func(*testing.T, mcptest.Options)) {
	for name, options := range kinds {
		t.Run(name, func(t *testing.T) { test(t, options) })
	}
}

// A rig is a pool and a real server with the tool echo.
type rig struct {
	*testing.T
	pool   *Pool
	remote *mcptest.Server
	server Server
}

func newRig(t *testing.T, options mcptest.Options) *rig {
	r := &rig{T: t, pool: NewPool(), remote: mcptest.Start(t, options)}
	r.remote.Tool("echo", "", mcptest.Echo)
	transport := &http.Transport{}
	r.server = Server{Key: "session", URL: r.remote.URL, Transport: transport}
	t.Cleanup(transport.CloseIdleConnections)
	t.Cleanup(r.pool.Close)
	return r
}

func (r *rig) list() Listing {
	r.Helper()
	listing, err := r.pool.List(r.Context(), r.server)
	if err != nil {
		r.Fatal(err)
	}
	return listing
}

func (r *rig) try(tool, input string) (sandbox.Result, error) {
	return r.pool.Call(r.Context(), r.server, tool, json.RawMessage(input))
}

func (r *rig) call(tool, input string) sandbox.Result {
	r.Helper()
	result, err := r.try(tool, input)
	if err != nil {
		r.Fatal(err)
	}
	return result
}

func (r *rig) echoes() {
	r.Helper()
	equal(r.T, textOf(r.call("echo", `{"a":1}`)), `{"a":1}`)
}

// fails checks the error of a call. Of want's message, a part is enough.
func (r *rig) fails(tool string, want Error) {
	r.Helper()
	_, err := r.try(tool, "{}")
	failsWith(r.T, err, want)
}

func (r *rig) count(method string) int { return len(r.remote.Requests(method)) }

func failsWith(t *testing.T, err error, want Error) {
	t.Helper()
	got, ok := errors.AsType[*Error](err)
	if !ok || got.Auth != want.Auth || got.Sent != want.Sent || !strings.Contains(got.Message, want.Message) {
		t.Fatalf("got %#v, want %#v", err, want)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got  %.2000s\nwant %.2000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(30 * time.Second):
		t.Fatal("it did not happen")
		panic("unreachable")
	}
}

func textOf(result sandbox.Result) string {
	var texts []string
	for _, block := range result.Content {
		if block.Source != nil {
			block.Text = "<" + block.Source.MediaType + ">"
		}
		texts = append(texts, block.Text)
	}
	return strings.Join(texts, "|")
}

func namesOf(listing Listing) string {
	var names []string
	for _, tool := range listing.Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

func token(value string) func(context.Context, string) (vault.Bearer, error) {
	return func(context.Context, string) (vault.Bearer, error) {
		return vault.Bearer{CredentialID: "vcrd_1", Token: value}, nil
	}
}

// intercept answers in the server's place a method, or the calls of a tool.
func intercept(name string, answer func(w http.ResponseWriter, r *http.Request, msg gjson.Result)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if msg := gjson.ParseBytes(body); msg.Get("method").Str == name || msg.Get("params.name").Str == name {
				answer(w, r, msg)
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		})
	}
}

func reply(w http.ResponseWriter, msg gjson.Result, result string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, msg.Get("id").Raw, result)
}

// canned answers with a result that the SDK's server could not write.
func canned(name, result string) mcptest.Options {
	return mcptest.Options{Wrap: intercept(name, func(w http.ResponseWriter, _ *http.Request, msg gjson.Result) { reply(w, msg, result) })}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
