package mcp

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
)

func TestConnectionsAreKeptApart(t *testing.T) {
	r := newRig(t, mcptest.Options{})
	r.list()
	r.echoes()
	equal(t, r.count("initialize"), 1)
	r.server.Key = "another session"
	r.echoes()
	equal(t, r.count("initialize"), 2)

	other := newRig(t, mcptest.Options{})
	r.server.URL = other.remote.URL
	r.echoes()
	equal(t, other.count("tools/call"), 1)
}

func TestIdleConnectionsCostNoGoroutine(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		r := newRig(t, options)
		before := goleak.IgnoreCurrent()
		r.pool.limits.idle = time.Millisecond
		r.server.Transport = &http.Transport{DisableKeepAlives: true}
		r.echoes()
		r.pool.closing.Wait()
		goleak.VerifyNone(t, before)
		r.echoes()
	})
}

func TestConnectionsAreBounded(t *testing.T) {
	ended := make(chan string, 3)
	r := newRig(t, mcptest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				ended <- r.Header.Get(sessionHeader)
			}
			next.ServeHTTP(w, r)
		})
	}})
	r.pool.limits.connections = 2
	for _, key := range []string{"a", "b", "a", "c"} {
		r.server.Key = key
		r.echoes()
	}
	equal(t, await(t, ended), r.remote.Requests("tools/call")[1].Header.Get(sessionHeader))

	started, _ := r.hang()
	for _, key := range []string{"a", "c"} {
		busy := r.server
		busy.Key = key
		go r.pool.Call(t.Context(), busy, "hang", nil) //nolint:errcheck // it ends with the test
		await(t, started)
	}
	r.server.Key = "d"
	r.fails("echo", Error{Message: "all 2 MCP connections are in use"})
}

func TestCloseEndsCalls(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcptest.Options{})
	started, _ := r.hang()
	go func() { <-started; r.pool.Close() }()
	r.fails("hang", Error{Sent: true, Message: "shutting down"})
	r.fails("echo", Error{Message: "shutting down"})
}

func TestCancelledHandshakeLeavesOthersAlone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := newRig(t, mcptest.Options{Wrap: func(next http.Handler) http.Handler {
		stall := intercept("initialize", func(_ http.ResponseWriter, r *http.Request, _ gjson.Result) {
			cancel()
			<-r.Context().Done()
		})(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if ctx.Err() == nil {
				stall.ServeHTTP(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}})
	if _, err := r.pool.List(ctx, r.server); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.echoes()
}

func TestBadURL(t *testing.T) {
	r := newRig(t, mcptest.Options{})
	for _, r.server.URL = range []string{"", "stdio:server", "http://", "http://a b"} {
		r.fails("echo", Error{Message: "http or https address"})
	}
}
