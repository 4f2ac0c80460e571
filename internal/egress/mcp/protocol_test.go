package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
)

// It fails when an upgrade of the SDK brings a version that we do not speak.
func TestVersionsAreTheSDKs(t *testing.T) {
	equal(t, strings.Join(slices.Concat([]string{statelessVersion}, sessionVersions), " "), strings.Join(sdk.SupportedProtocolVersions(), " "))
	equal(t, codeHeaderMismatch, sdk.CodeHeaderMismatch)
}

// The SDK's server refuses a call whose headers differ from its arguments.
func TestEveryKindOfArgumentInHeaders(t *testing.T) {
	r := newRig(t, mcptest.Options{Stateless: true})
	r.remote.Tool("routed", `{"type":"object","properties":{
		"text":{"type":"string","x-mcp-header":"Text"},
		"flag":{"type":"boolean","x-mcp-header":"Flag"},
		"in":{"type":"object","properties":{"count":{"type":"integer","x-mcp-header":"Count"}}}}}`, mcptest.Echo)
	r.list()
	inputs := []string{
		`{}`, `{"text":null}`, `{"text":"a <b>","flag":false,"in":{"count":-12}}`, `{"in":{"count":1e3}}`,
		`{"text":" a"}`, `{"text":"é"}`, `{"text":"a\r\nX-Other: 1"}`, `{"text":"=?base64?YQ==?="}`,
	}
	for _, input := range inputs {
		equal(t, textOf(r.call("routed", input)), input)
	}
	equal(t, r.count(methodCall), len(inputs))
}

func TestInvalidHeaderAnnotations(t *testing.T) {
	for _, properties := range []string{
		`"a":{"type":"number","x-mcp-header":"A"}`,
		`"a":{"type":"string","x-mcp-header":"A B"}`,
		`"a":{"type":"string","x-mcp-header":""}`,
		`"a":{"type":"string","x-mcp-header":1}`,
		`"a":{"type":"string","x-mcp-header":"A"},"b":{"properties":{"c":{"type":"string","x-mcp-header":"a"}}}`,
	} {
		if _, valid := headerParamsIn(`{"properties":{` + properties + `}}`); valid {
			t.Errorf("%s is accepted", properties)
		}
	}
}

func TestOtherRequestsOfAServerAreRefused(t *testing.T) {
	for _, options := range []mcptest.Options{{}, {SSE: true}} {
		r := newRig(t, options)
		r.remote.SDK.AddTool(&sdk.Tool{Name: "roots", InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				_, err := req.Session.ListRoots(ctx, nil) //nolint:staticcheck // older servers still ask
				return mcptest.Text(errors.Join(err, req.Session.Ping(ctx, nil)).Error()), nil
			})
		equal(t, textOf(r.call("roots", "{}")), `calling "roots/list": Wakeful only calls tools`)
	}
}

func TestEventsInEveryLayout(t *testing.T) {
	stream := ": hello\r\n\r\nevent: ping\ndata: x\n\nid: 1\nretry: 5\ndata:\n\ndata: a\r\ndata:b\r\n\r\nevent: message\nid: 2\ndata: c"
	events := newEventReader(iotest.OneByteReader(strings.NewReader(stream)))
	for _, want := range []string{"a\nb", "c"} {
		data, err := events.next("message")
		equal(t, err, nil)
		equal(t, string(data), want)
	}
	_, err := events.next("message")
	equal(t, err, io.EOF)
	equal(t, events.lastID+" "+events.retry.String(), "2 5ms")
}

// Resuming after the id of an event that did not arrive whole would skip that event.
func TestBrokenEventIsNotCounted(t *testing.T) {
	events := newEventReader(io.MultiReader(strings.NewReader("id: 1\n\nid: 2\ndata: {"), iotest.ErrReader(net.ErrClosed)))
	_, err := events.next("message")
	equal(t, canResume(err), true)
	equal(t, events.lastID, "1")
}

func FuzzEvents(f *testing.F) {
	f.Add([]byte("event: message\r\nid: 1\nretry: 9\ndata: a\ndata\n\n:\n\ndata: b"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole := newEventReader(bytes.NewReader(stream))
		pieces := newEventReader(iotest.OneByteReader(bytes.NewReader(stream)))
		for {
			want, err := whole.next("message")
			got, _ := pieces.next("message")
			equal(t, string(got), string(want))
			if err != nil {
				equal(t, err, io.EOF)
				return
			}
		}
	})
}

func BenchmarkCall(b *testing.B) {
	remote := mcptest.Start(b, mcptest.Options{})
	remote.Tool("echo", "", mcptest.Echo)
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	pool := NewPool()
	defer pool.Close()
	for b.Loop() {
		if _, err := pool.Call(b.Context(), Server{URL: remote.URL, Transport: transport}, "echo", nil); err != nil {
			b.Fatal(err)
		}
	}
}
