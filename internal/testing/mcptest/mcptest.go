// Package mcptest runs real MCP servers on loopback, built on the official SDK.
package mcptest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// Options choose a kind of server. The zero value is streamable HTTP with
// sessions and streamed replies.
type Options struct {
	SSE       bool   // the older transport
	JSON      bool   // replies are not streamed
	Stateless bool   // no sessions, which the newest version of MCP requires
	Version   string // the only version of MCP that it speaks
	PageSize  int

	Instructions string

	// Accept says whether a bearer token is good. Nil lets everybody in.
	Accept func(token string) bool

	// Wrap puts a handler in front of the server, to add faults.
	Wrap func(next http.Handler) http.Handler
}

// A Request is an HTTP request that the server got.
type Request struct {
	Method string // the MCP method, or else the HTTP one
	Token  string
	Header http.Header
}

// A Func is the body of a tool.
type Func func(ctx context.Context, input json.RawMessage) (*sdk.CallToolResult, error)

// A Server starts with no tools, and stops with its test.
type Server struct {
	URL string
	SDK *sdk.Server

	options Options
	http    *httptest.Server

	mu       sync.Mutex
	handler  http.Handler
	requests []Request
}

// Start starts a server.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	config := &sdk.ServerOptions{PageSize: options.PageSize, Instructions: options.Instructions}
	if options.Version != "" {
		config.SupportedProtocolVersions = []string{options.Version}
	}
	s := &Server{SDK: sdk.NewServer(&sdk.Implementation{Name: "mcptest", Version: "1"}, config), options: options}
	s.Restart()
	var handler http.Handler = http.HandlerFunc(s.serve)
	if options.Wrap != nil {
		handler = options.Wrap(handler)
	}
	s.http = httptest.NewServer(s.record(handler))
	s.URL = s.http.URL + "/mcp"
	t.Cleanup(s.Stop)
	return s
}

// Tool adds a tool. An empty schema takes any object.
func (s *Server) Tool(name, schema string, run Func) {
	tool := &sdk.Tool{Name: name, Description: "The tool " + name, InputSchema: json.RawMessage(cmp.Or(schema, `{"type":"object"}`))}
	s.SDK.AddTool(tool, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if req.Extra != nil {
			ctx = context.WithValue(ctx, tokenKey{}, tokenOf(req.Extra.Header))
		}
		return run(ctx, req.Params.Arguments)
	})
}

type tokenKey struct{}

// Token returns the bearer token of a tool's call over streamable HTTP.
func Token(ctx context.Context) string {
	token, _ := ctx.Value(tokenKey{}).(string)
	return token
}

// Text returns a result of one text.
func Text(text string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
}

// Echo is a tool that returns its input as text.
func Echo(_ context.Context, input json.RawMessage) (*sdk.CallToolResult, error) {
	return Text(string(input)), nil
}

// Requests returns the requests so far with a method, or with "" all of them.
func (s *Server) Requests(method string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool { return method != "" && r.Method != method })
}

// Restart forgets every session, and keeps the address and the tools.
func (s *Server) Restart() {
	get := func(*http.Request) *sdk.Server { return s.SDK }
	var handler http.Handler = sdk.NewSSEHandler(get, nil)
	if !s.options.SSE {
		handler = sdk.NewStreamableHTTPHandler(get, &sdk.StreamableHTTPOptions{
			JSONResponse: s.options.JSON, Stateless: s.options.Stateless, PropagateRequestCancellation: true,
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

// Disconnect cuts every open connection.
func (s *Server) Disconnect() { s.http.CloseClientConnections() }

// Stop ends the server. It waits for tools that are running.
func (s *Server) Stop() {
	s.http.Listener.Close()
	s.Disconnect()
	for session := range s.SDK.Sessions() {
		session.Close()
	}
	s.http.Close()
}

func (s *Server) record(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one is the server's to refuse
		r.Body = io.NopCloser(bytes.NewReader(body))
		seen := Request{cmp.Or(gjson.GetBytes(body, "method").Str, r.Method), tokenOf(r.Header), r.Header.Clone()}
		s.mu.Lock()
		s.requests = append(s.requests, seen)
		s.mu.Unlock()
		next.ServeHTTP(w, r)
	})
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	if token := tokenOf(r.Header); s.options.Accept != nil && !s.options.Accept(token) {
		// Like some real servers, it repeats the token.
		http.Error(w, "unknown token "+token, http.StatusUnauthorized)
		return
	}
	s.mu.Lock()
	handler := s.handler
	s.mu.Unlock()
	handler.ServeHTTP(w, r)
}

func tokenOf(h http.Header) string { return strings.TrimPrefix(h.Get("Authorization"), "Bearer ") }
