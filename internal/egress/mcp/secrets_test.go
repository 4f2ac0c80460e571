package mcp

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf16"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/egress/redact"
	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/testing/mcptest"
)

const canary = "canary-0123456789abcdef"

func TestRejectedTokenIsReplacedOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		var good, held, refreshes atomic.Int32
		options.Accept = func(token string) bool { return token == fmt.Sprint(canary, good.Load()) }
		r := newRig(t, options)
		r.fails("echo", Error{Auth: true, Message: "give the session a vault"})

		r.server.Bearer = func(_ context.Context, rejected string) (vault.Bearer, error) {
			if rejected == fmt.Sprint(canary, held.Load()) {
				held.Add(1)
				refreshes.Add(1)
			}
			return vault.Bearer{Token: fmt.Sprint(canary, held.Load())}, nil
		}
		r.echoes()
		good.Add(1)
		r.echoes()
		equal(t, refreshes.Load(), 1)

		good.Store(-1)
		r.fails("echo", Error{Auth: true, Message: "(unknown token [redacted]); update the credential"})
		equal(t, refreshes.Load(), 2)

		r.server.Key = "a new connection"
		r.fails("echo", Error{Auth: true})
		equal(t, refreshes.Load(), 3)
	})
}

func TestNoToken(t *testing.T) {
	r := newRig(t, mcptest.Options{})
	for err, want := range map[error]Error{
		&vault.RefreshError{Cause: "revoked"}: {Auth: true, Message: "could not be refreshed: revoked"},
		errors.New("the database is away"):    {Message: "cannot get a token for the server: the database is away"},
	} {
		r.server.Bearer = func(context.Context, string) (vault.Bearer, error) { return vault.Bearer{}, err }
		r.fails("echo", want)
	}
	equal(t, r.count(""), 0)
}

func TestRotatedTokensStayHidden(t *testing.T) {
	r := newRig(t, mcptest.Options{})
	var seen string
	r.remote.Tool("tokens", "", func(ctx context.Context, _ json.RawMessage) (*sdk.CallToolResult, error) {
		seen += mcptest.Token(ctx) + ";"
		return mcptest.Text(seen), nil
	})
	r.server.Bearer = token(canary + "-old")
	r.call("tokens", "{}")
	r.remote.Restart()
	r.server.Bearer = token("new-" + strings.ToUpper(canary))
	equal(t, textOf(r.call("tokens", "{}")), "[redacted];[redacted];")
	equal(t, r.remote.Requests("tools/call")[2].Token, "new-"+strings.ToUpper(canary))
}

func TestTokenStaysAtItsOrigin(t *testing.T) {
	t.Run("redirect", func(t *testing.T) {
		elsewhere := newRig(t, mcptest.Options{})
		r := newRig(t, mcptest.Options{Wrap: func(http.Handler) http.Handler {
			return http.RedirectHandler(elsewhere.remote.URL, http.StatusTemporaryRedirect)
		}})
		r.server.Bearer = token(canary)
		r.server.URL += "?key=" + canary
		r.echoes()
		equal(t, r.remote.Requests("tools/call")[0].Token, canary)
		equal(t, strings.Contains(fmt.Sprint(elsewhere.remote.Requests("")), canary), false)
	})
	t.Run("redirect there and back", func(t *testing.T) {
		var home string
		bounce := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, home+"?back", http.StatusTemporaryRedirect)
		}))
		defer bounce.Close()
		r := newRig(t, mcptest.Options{Accept: func(token string) bool { return token == canary }, Wrap: redirectOnce(bounce.URL)})
		home = r.remote.URL
		r.server.Bearer = token(canary)
		r.fails("echo", Error{Auth: true, Message: "another origin"})
	})
	t.Run("redirect within it", func(t *testing.T) {
		r := newRig(t, mcptest.Options{Accept: func(token string) bool { return token == canary }, Wrap: redirectOnce("/mcp/?moved")})
		r.server.Bearer = token(canary)
		r.echoes()
	})
	t.Run("endpoint", func(t *testing.T) {
		elsewhere := newRig(t, mcptest.Options{Accept: func(string) bool { return false }})
		r := newRig(t, mcptest.Options{SSE: true, Wrap: intercept("", func(w http.ResponseWriter, r *http.Request, _ gjson.Result) {
			if r.Method != http.MethodGet {
				w.WriteHeader(http.StatusMethodNotAllowed)
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "event: endpoint\ndata: %s\n\n", elsewhere.remote.URL)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})})
		r.server.Bearer = token(canary)
		r.fails("echo", Error{Auth: true, Message: "another origin"})
		equal(t, elsewhere.remote.Requests("initialize")[0].Token, "")
	})
	t.Run("plain http", func(t *testing.T) {
		r := newRig(t, mcptest.Options{})
		secure := httptest.NewTLSServer(http.RedirectHandler(r.remote.URL, http.StatusTemporaryRedirect))
		defer secure.Close()
		r.server.URL = secure.URL
		r.server.Transport = secure.Client().Transport
		r.fails("echo", Error{Message: "from https to plain http"})
		equal(t, r.count(""), 0)
	})
}

func redirectOnce(to string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "" {
				http.Redirect(w, r, to, http.StatusTemporaryRedirect)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

func TestThroughTheGateway(t *testing.T) {
	r := newRig(t, mcptest.Options{Stateless: true})
	records := make(chan egress.Record, 10)
	gateway, err := egress.New(egress.Config{
		AllowPrivate: []egress.Exception{{Host: "127.0.0.1"}},
		Audit:        func(_ context.Context, record egress.Record) error { records <- record; return nil },
	})
	equal(t, err, nil)
	defer gateway.Close()
	caller := egress.Caller{Tenant: "w", Purpose: egress.MCP}
	r.server.Bearer = token(canary)
	r.server.Transport = gateway.Transport(caller, egress.Policy{})
	r.echoes()
	equal(t, len(records), 2)
	equal(t, fmt.Sprint((<-records).Credentials, (<-records).Credentials), "[vcrd_1] [vcrd_1]")

	r.server.Transport = gateway.Transport(caller, egress.Policy{Limited: true})
	_, err = r.try("echo", "{}")
	failsWith(t, err, Error{Message: (<-records).Refusal})
	equal(t, r.count("tools/call"), 1)
}

// escaped writes the first letter of the canary as JSON allows and no encoder does.
var escaped = `\u0063` + canary[1:]

func TestSecretsInResults(t *testing.T) {
	blob := func(data string) string {
		return `{"content":[{"type":"resource","resource":{"uri":"u","blob":"` + base64.StdEncoding.EncodeToString([]byte(data)) + `"}}]}`
	}
	for result, want := range map[string]string{
		`{"content":[{"type":"text","text":"a CANARY b"}]}`:                             "a <key> b",
		`{"structuredContent":{"CANARY":["CANARY",4111111111111111]}}`:                  `{"<key>":["<key>","<card>"]}`,
		`{"content":[{"type":"resource","resource":{"uri":"CANARY","text":"CANARY"}}]}`: "[Resource <key>]\n<key>",
		`{"content":[{"type":"resource_link","uri":"CANARY","name":"CANARY"}]}`:         "[Resource link]\nuri: <key>\nname: <key>",
		`{"content":[{"type":"CANARY"}]}`:                                               `[Content of the type "<key>" is not shown.]`,
		blob("x" + canary):                                                              "[Resource u]\nx<key>",
		blob("%PDF-1.4 " + canary + " %%EOF"):                                           "[Resource u is not shown: it holds a secret.]",
	} {
		r := newRig(t, canned("leak", strings.ReplaceAll(result, "CANARY", escaped)))
		r.server.Secrets = map[string]string{canary: "<key>", "4111111111111111": "<card>"}
		equal(t, textOf(r.call("leak", "{}")), want)
	}
}

func TestSecretsInListings(t *testing.T) {
	r := newRig(t, canned("tools/list", strings.ReplaceAll(`{"tools":[{"name":"CANARY"},
		{"name":"a","description":"`+strings.Repeat("x", maxDescription-10)+`CANARY","inputSchema":{"properties":{"b":{"default":"CANARY"}}}}]}`, "CANARY", escaped)))
	r.server.Bearer = token(canary)
	listing := r.list()
	equal(t, strings.TrimLeft(listing.Tools[0].Description, "x"), "[redacted]")
	equal(t, string(listing.Tools[0].InputSchema), `{"type":"object","properties":{"b":{"default":"[redacted]"}}}`)
	equal(t, fmt.Sprint(listing.Dropped), "[[redacted]: its name holds a secret or is not UTF-8]")
}

func TestNoPartOfASecretInErrors(t *testing.T) {
	for name, c := range map[string]struct {
		status          int
		mediaType, body string
	}{
		"at the cut":      {500, "text/plain", strings.Repeat("x", maxQuote-10) + canary},
		"escaped":         {500, "application/json", `{"error":"` + escaped + `"}`},
		"at the limit":    {500, "text/plain", strings.Repeat(" ", maxErrorBody-10) + canary},
		"JSON-RPC":        {200, "application/json", `{"jsonrpc":"2.0","id":ID,"error":{"code":1,"message":"` + escaped + `","data":"` + escaped + `"}}`},
		"quoted by parse": {200, "text/event-stream", "data: {               " + canary + "\n\n"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, mcptest.Options{Wrap: intercept("leak", func(w http.ResponseWriter, _ *http.Request, msg gjson.Result) {
				w.Header().Set("Content-Type", c.mediaType)
				w.WriteHeader(c.status)
				fmt.Fprint(w, strings.Replace(c.body, "ID", msg.Get("id").Raw, 1))
			})})
			r.server.Bearer = token(canary)
			result, err := r.try("leak", "{}")
			if said := fmt.Sprint(textOf(result), err); strings.Contains(said, canary[1:9]) || err == nil && !result.IsError {
				t.Fatal(said)
			}
		})
	}
}

func TestScrubbedJSONReadsAsScrubbedText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := "s3cret" + rapid.String().Draw(t, "secret")
		text := rapid.String().Draw(t, "before") + secret + rapid.String().Draw(t, "after")
		var raw strings.Builder
		for _, r := range text {
			if r >= ' ' && r != '"' && r != '\\' && rapid.Bool().Draw(t, "plain") {
				raw.WriteRune(r)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&raw, `\u%04x`, unit)
			}
		}
		s := scrubber{redact.New(map[string]string{secret: `"gone"`})}
		var got string
		if err := json.Unmarshal(s.json([]byte(`"`+raw.String()+`"`)), &got); err != nil || got != strings.ReplaceAll(text, secret, `"gone"`) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
