package mcp

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
)

func TestCall(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		r := newRig(t, options)
		r.remote.Tool("structured", "", func(_ context.Context, input json.RawMessage) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{StructuredContent: input, IsError: true}, nil
		})
		r.remote.Tool("refuse", "", func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) {
			// The SDK uses this code for a connection that is closing.
			return nil, &jsonrpc.Error{Code: -32003, Message: "no", Data: json.RawMessage(`{"why":1}`)}
		})
		large := strings.Repeat("é", 2<<20)
		r.remote.Tool("large", "", func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) { return mcptest.Text(large), nil })

		const input = `{"z":12345678901234567890123,"a":1.10}`
		equal(t, textOf(r.call("echo", input)), input)
		equal(t, textOf(r.call("echo", "")), "{}")
		equal(t, textOf(r.call("large", "{}")), large)
		for tool, want := range map[string]string{"structured": input, "refuse": "MCP error -32003: no\n{\"why\":1}", "absent": `MCP error -32602: unknown tool "absent"`} {
			result := r.call(tool, input)
			equal(t, textOf(result), want)
			equal(t, result.IsError, true)
		}
		equal(t, r.call("echo", "[1]").IsError, true)
		equal(t, r.count("tools/call"), 6)
	})
}

func TestVersionHeader(t *testing.T) {
	r := newRig(t, mcptest.Options{Version: "2025-06-18"})
	r.echoes()
	for _, method := range []string{"notifications/initialized", "tools/call"} {
		equal(t, r.remote.Requests(method)[0].Header.Get(versionHeader), "2025-06-18")
	}
}

func TestOldServersThatStumbleOverDiscovery(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter){
		"accepted": func(w http.ResponseWriter) { w.WriteHeader(http.StatusAccepted) },
		"crashed":  func(w http.ResponseWriter) { w.WriteHeader(http.StatusInternalServerError) },
		"no id": func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"?"}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			wrap := intercept(methodDiscover, func(w http.ResponseWriter, _ *http.Request, _ gjson.Result) { answer(w) })
			newRig(t, mcptest.Options{Wrap: wrap}).echoes()
		})
	}
}

func TestKeepAlivesOnTheOlderTransport(t *testing.T) {
	newRig(t, mcptest.Options{SSE: true, Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(chatty{w, r.Method == http.MethodGet}, r) })
	}}).echoes()
}

type chatty struct {
	http.ResponseWriter
	on bool
}

func (c chatty) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c chatty) Write(p []byte) (int, error) {
	if c.on {
		fmt.Fprint(c.ResponseWriter, ": hello\r\n\r\nevent: ping\r\ndata: 12:00\r\n\r\n")
	}
	return c.ResponseWriter.Write(p)
}

func TestServerMayPingDuringACall(t *testing.T) {
	r := newRig(t, mcptest.Options{})
	r.remote.SDK.AddTool(&sdk.Tool{Name: "ping", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return mcptest.Text("pong"), req.Session.Ping(ctx, nil)
		})
	for range 16 {
		equal(t, textOf(r.call("ping", "{}")), "pong")
	}
}

func TestArgumentsInHeaders(t *testing.T) {
	r := newRig(t, mcptest.Options{Stateless: true})
	r.remote.Tool("regional", `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`, mcptest.Echo)
	equal(t, textOf(r.call("regional", `{"region":"eu"}`)), `{"region":"eu"}`)
	calls := r.remote.Requests("tools/call")
	equal(t, calls[len(calls)-1].Header.Get("Mcp-Param-Region"), "eu")
}

func TestRestart(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		r := newRig(t, options)
		r.echoes()
		r.remote.Restart()
		r.echoes()
		r.remote.Restart()
		equal(t, namesOf(r.list()), "echo")
	})
}

func TestRestartUnderManyCalls(t *testing.T) {
	r := newRig(t, mcptest.Options{})
	r.echoes()
	r.remote.Restart()
	var calls sync.WaitGroup
	for i := range 20 {
		calls.Go(func() {
			input := fmt.Sprintf(`{"i":%d}`, i)
			if result, err := r.try("echo", input); err != nil || textOf(result) != input {
				t.Errorf("call %d gave %v, %v", i, result, err)
			}
		})
	}
	calls.Wait()
	equal(t, r.count("initialize"), 2)
}

// The TypeScript reference server answers 400 for a session that it does not know.
func TestRestartAnswered400(t *testing.T) {
	var forgotten sync.Map
	r := newRig(t, mcptest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, gone := forgotten.Load(r.Header.Get(sessionHeader)); gone {
				http.Error(w, "no valid session", http.StatusBadRequest)
				return
			}
			next.ServeHTTP(w, r)
		})
	}})
	r.echoes()
	forgotten.Store(r.remote.Requests("tools/call")[0].Header.Get(sessionHeader), true)
	r.echoes()
	equal(t, r.count("initialize"), 2)
}

func TestFaultsOfACall(t *testing.T) {
	status := func(code int) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) {
			w.Header().Set("Location", "/mcp")
			http.Error(w, "sorry\x1b[2J", code)
		}
	}
	write := func(mediaType, body string) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", mediaType)
			fmt.Fprint(w, body)
		}
	}
	endless := func(mediaType, piece string, zipped bool) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", mediaType)
			out := io.Writer(w)
			if zipped {
				w.Header().Set("Content-Encoding", "gzip")
				out = gzip.NewWriter(w)
			}
			for range 4 * maxMessage / len(piece) {
				if _, err := io.WriteString(out, piece); err != nil {
					return
				}
			}
			if zipped {
				out.(*gzip.Writer).Close()
			}
		}
	}
	const stream, plain = "text/event-stream", "application/json"
	filler := strings.Repeat("x", 1<<16)
	notice := `data: {"jsonrpc":"2.0","method":"notifications/message","params":{"data":"` + filler + "\"}}\n\n"
	tooLarge := Error{Sent: true, Message: "limit of 16 MiB"}
	for name, c := range map[string]struct {
		answer func(http.ResponseWriter)
		want   Error
		tries  int
	}{
		"400":             {status(400), Error{Message: "HTTP 400 Bad Request (sorry [2J)"}, 1},
		"403":             {status(403), Error{Auth: true, Message: "HTTP 403"}, 1},
		"404":             {status(404), Error{Message: "HTTP 404"}, 2},
		"429":             {status(429), Error{Message: "HTTP 429"}, 1},
		"500":             {status(500), Error{Sent: true, Message: "HTTP 500"}, 1},
		"504":             {status(504), Error{Sent: true, Message: "HTTP 504"}, 1},
		"303":             {status(303), Error{Sent: true, Message: "exact URL"}, 1},
		"redirect loop":   {status(307), Error{Message: "more than 5"}, 6},
		"hang-up":         {func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, Error{Sent: true, Message: "connection to the server failed"}, 1},
		"web page":        {write("text/html", "<p>"), Error{Sent: true, Message: "not an MCP message"}, 1},
		"another's id":    {write(plain, `{"jsonrpc":"2.0","id":999,"result":{}}`), Error{Sent: true, Message: "not an MCP message"}, 1},
		"empty stream":    {write(stream, ""), Error{Sent: true, Message: "before it answered"}, 1},
		"bad event":       {write(stream, "data: {\n\n"), Error{Sent: true, Message: "before it answered"}, 1},
		"endless JSON":    {endless(plain, filler, false), tooLarge, 1},
		"endless line":    {endless(stream, filler, false), tooLarge, 1},
		"endless notices": {endless(stream, notice, false), tooLarge, 1},
		"JSON bomb":       {endless(plain, filler, true), tooLarge, 1},
		"stream bomb":     {endless(stream, filler, true), tooLarge, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, mcptest.Options{Wrap: intercept("bad", func(w http.ResponseWriter, _ *http.Request, _ gjson.Result) { c.answer(w) })})
			r.echoes()
			r.fails("bad", c.want)
			equal(t, r.count("tools/call"), 1+c.tries)
			r.echoes()
		})
	}
}

func TestTooLargeOnTheOlderTransport(t *testing.T) {
	r := newRig(t, mcptest.Options{SSE: true})
	r.remote.Tool("huge", "", func(context.Context, json.RawMessage) (*sdk.CallToolResult, error) {
		return mcptest.Text(strings.Repeat("x", maxMessage)), nil
	})
	r.fails("huge", Error{Sent: true, Message: "limit of 16 MiB"})
	r.echoes()
}

func TestBrokenStreamIsResumedNotRepeated(t *testing.T) {
	for name, lost := range map[string]bool{"resumed": false, "session lost": true} {
		t.Run(name, func(t *testing.T) {
			ids := make(chan string, 1)
			start := intercept("slow", func(w http.ResponseWriter, _ *http.Request, msg gjson.Result) {
				ids <- msg.Get("id").Raw
				w.Header().Set("Content-Type", "text/event-stream")
				fmt.Fprint(w, "id: e1\nretry: 1\ndata:\n\n")
			})
			r := newRig(t, mcptest.Options{Wrap: func(next http.Handler) http.Handler {
				return start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					switch {
					case r.Header.Get("Last-Event-ID") != "e1":
						next.ServeHTTP(w, r)
					case lost:
						http.NotFound(w, r)
					default:
						w.Header().Set("Content-Type", "text/event-stream")
						fmt.Fprintf(w, `data: {"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"late"}]}}`+"\n\n", <-ids)
					}
				}))
			}})
			if lost {
				r.fails("slow", Error{Sent: true, Message: "HTTP 404"})
			} else {
				equal(t, textOf(r.call("slow", "{}")), "late")
			}
			equal(t, r.count("tools/call"), 1)
		})
	}
}

func TestCallForMoreInputIsNotRepeated(t *testing.T) {
	options := canned("ask", `{"resultType":"input_required","inputRequests":{},"requestState":"1"}`)
	options.Stateless = true
	r := newRig(t, options)
	equal(t, r.call("ask", "{}").IsError, true)
	equal(t, r.count("tools/call"), 1)
}

// hang adds a tool that runs until the server is told to stop it.
func (r *rig) hang() (started, stopped chan struct{}) {
	started = make(chan struct{}, 1)
	stopped = make(chan struct{}, 1)
	r.remote.Tool("hang", "", func(ctx context.Context, _ json.RawMessage) (*sdk.CallToolResult, error) {
		started <- struct{}{}
		select {
		case <-ctx.Done():
			stopped <- struct{}{}
		case <-r.Context().Done():
		}
		return mcptest.Text("stopped"), nil
	})
	return started, stopped
}

func TestCancel(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		r := newRig(t, options)
		started, stopped := r.hang()
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-started; cancel() }()
		if _, err := r.pool.Call(ctx, r.server, "hang", nil); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		await(t, stopped)
		r.echoes()
	})
}

func TestSlowCall(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		t.Parallel()
		r := newRig(t, options)
		r.pool.limits.call = time.Second
		_, stopped := r.hang()
		r.fails("hang", Error{Sent: true, Message: "did not answer within 1s"})
		await(t, stopped)
		equal(t, r.count("tools/call"), 1)
	})
}

func TestConnectionCutDuringACall(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		r := newRig(t, options)
		r.server.Transport = &http.Transport{DisableKeepAlives: true} // so that no later call meets a cut one
		started, _ := r.hang()
		cut := make(chan struct{})
		go func() { <-started; r.remote.Disconnect(); close(cut) }()
		r.fails("hang", Error{Sent: true})
		await(t, cut)
		equal(t, r.count("tools/call"), 1)
		r.echoes()
	})
}

func TestServerThatIsDown(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		r := newRig(t, options)
		r.echoes()
		r.server.Transport = transportFunc(func(*http.Request) (*http.Response, error) { return nil, errors.New("no route") })
		r.fails("echo", Error{Message: "no route"})
	})
}

func TestHandshakeFaults(t *testing.T) {
	always := func(h http.HandlerFunc) mcptest.Options {
		return mcptest.Options{Wrap: func(http.Handler) http.Handler { return h }}
	}
	silent := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	for name, c := range map[string]struct {
		options mcptest.Options
		want    string
	}{
		"silent":    {always(silent), "did not answer within 1s"},
		"not found": {always(http.NotFound), "HTTP 404"},
		"web page":  {always(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }), "not an MCP message"},
		"version":   {canned("initialize", `{"protocolVersion":"1999-01-01"}`), "does not: 1999-01-01"},
		"stream with no endpoint": {always(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				w.WriteHeader(http.StatusMethodNotAllowed)
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			w.(http.Flusher).Flush()
			silent(w, r)
		}), "HTTP 405"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.options)
			r.pool.limits.connect = time.Second
			r.fails("echo", Error{Message: c.want})
		})
	}
}
