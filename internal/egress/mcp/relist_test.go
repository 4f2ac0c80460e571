package mcp

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
)

func TestInstructionsAndChangesOnEveryKindOfServer(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		options.Instructions = " Search first, with the key hunter2hunter2.\n"
		r := newRig(t, options)
		r.server.Secrets = map[string]string{"hunter2hunter2": "[secret]"}
		first := r.list()
		equal(t, first.Instructions, "Search first, with the key [secret].")
		equal(t, first.Dynamic, true)

		r.remote.Tool("more", "", mcptest.Echo)
		equal(t, namesOf(r.list()), "echo more")
		r.remote.Restart()
		r.remote.SDK.RemoveTools("echo")
		equal(t, namesOf(r.list()), "more")
	})
}

func TestInstructionsAreScrubbedBeforeTheyAreCut(t *testing.T) {
	start := strings.Repeat("x", maxInstructions-4)
	r := newRig(t, mcptest.Options{Instructions: start + "hunter2hunter2 and more"})
	r.server.Secrets = map[string]string{"hunter2hunter2": "[secret]"}
	equal(t, r.list().Instructions, start+"[sec…")
}

func TestABusyServerKeepsItsSession(t *testing.T) {
	var busy atomic.Bool
	r := newRig(t, mcptest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if busy.Load() {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			next.ServeHTTP(w, req)
		})
	}})
	r.list()
	busy.Store(true)
	_, err := r.pool.List(t.Context(), r.server)
	failsWith(t, err, Error{Message: "429"})
	busy.Store(false)
	r.echoes()
	equal(t, r.count(methodInitialize), 1)
}
