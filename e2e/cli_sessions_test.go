//go:build linux

package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const hostileText = "red\x1b[31m\u009b\u202e\nforged"

func harmless(t *testing.T, shown string) {
	t.Helper()
	contains(t, shown, "red")
	lacks(t, shown, "\x1b", "\u009b", "\u202e")
}

func TestCLIWatchesAndSteersASession(t *testing.T) {
	t.Parallel()
	r := start(t, says(hostileText))
	s := r.sessionWith(nil, nil, obj{"title": hostileText})
	s.turn("hello")
	logs := r.wakeful("sessions", "logs", "-f", "last")
	logs.await("forged")

	table := r.cli("sessions", "list")
	harmless(t, table)
	equal(t, "the table's lines", len(strings.Split(table, "\n")), 2)
	harmless(t, r.cli("sessions", "show", s.id))
	shown := r.cliJSON("sessions", "show", s.id)
	harmless(t, shown.Raw)
	has(t, shown, obj{"title": hostileText})

	sleep, marker := sleeper()
	r.cli("sessions", "send", s.id, "$ "+sleep)
	eventually(t, "the command to start", func() bool { return running(marker) })
	has(t, r.cliJSON("sessions", "list", "--status", "running"), obj{"#.id": list{s.id}})
	r.cli("sessions", "interrupt", "--wait", s.id)
	equal(t, "the command runs on", running(marker), false)

	r.restart(os.Kill)
	answer, _ := r.piped("$ echo $((6 * 7))", 0, "sessions", "send", "--wait", s.id)
	contains(t, answer, "42")
	logs.await("\n42\n")
	equal(t, "times that the first message is shown", strings.Count(logs.stdout.String(), "> hello"), 1)
	harmless(t, logs.stdout.String())

	var ids []string
	for line := range strings.Lines(r.cli("sessions", "logs", s.id, "--json")) {
		ids = append(ids, gjson.Get(line, "id").Str)
	}
	equal(t, "the events as JSON", ids, s.history().ids())
	r.cli("sessions", "rm", s.id)
	equal(t, "the exit status of logs -f", logs.wait(), 0)
	equal(t, "the sessions left", len(r.all("/v1/sessions")), 0)
}

func TestCLICopiesASessionToAnotherServer(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	s.turn("$ echo kept > 'a note'")
	fork := r.cli("sessions", "fork", s.id, "--model", "claude-haiku-5-5")
	archive := filepath.Join(r.home, "session.tar")
	r.cli("sessions", "export", fork, archive)
	contains(t, r.cliFails("sessions", "export", fork, archive), "exists")

	there := start(t)
	r.env["WAKEFUL_URL"] = there.url
	r.env["WAKEFUL_API_KEY"] = there.key
	copied := r.cli("sessions", "import", archive)
	has(t, there.get("/v1/sessions/"+copied), obj{"agent.model.id": "claude-haiku-5-5"})
	equal(t, "the file there", r.cli("sessions", "exec", copied, "--", "cat", "a note"), "kept")
	stdout, _ := r.piped("", 3, "sessions", "exec", copied, "echo failing; exit 3")
	equal(t, "the output of a failure", stdout, "failing\n")
	contains(t, r.cliFails("sessions", "show", s.id), s.id)
	r.cli("sessions", "rm", "--archive", copied)
	contains(t, r.cli("sessions", "list", "--status", "terminated"), copied)
}

func TestCLILogsEndWellIfTheSessionGoesBetweenTwoStreams(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	server, err := url.Parse(r.url)
	must(t, err)
	proxy, reached, deleted := httputil.NewSingleHostReverseProxy(server), make(chan struct{}, 1), make(chan struct{})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.HasSuffix(req.URL.Path, "/stream") {
			reached <- struct{}{}
			select {
			case <-deleted:
			case <-req.Context().Done():
			}
		}
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(front.Close)
	r.env["WAKEFUL_API_KEY"] = r.key
	logs := r.wakeful("sessions", "logs", "-f", s.id, "--url", front.URL)
	eventually(t, "the stream's request", func() bool { return len(reached) > 0 })
	r.cli("sessions", "rm", s.id)
	close(deleted)
	equal(t, "the exit status", logs.wait(), 0)
}
