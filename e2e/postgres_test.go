//go:build linux

package e2e

import (
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/storetest"
)

// onProxy returns a serving rig whose PostgreSQL can be taken away.
func onProxy(t *testing.T, replies ...standin.Reply) (*rig, *storetest.Proxy) {
	t.Helper()
	proxy := storetest.NewProxy(t, storetest.Postgres(t))
	r := newRig(t, replies...)
	r.env["WAKEFUL_DATABASE"] = proxy.URL
	return r.serve(), proxy
}

func TestWorkResumesWhenTheDatabaseIsBack(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*storetest.Proxy){"cut": (*storetest.Proxy).Cut, "frozen": (*storetest.Proxy).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, proxy := onProxy(t)
			survivesOutage(t, r, "cannot be reached", func() { fault(proxy) }, proxy.Mend)
		})
	}
}

// The commit stands, but nobody in the server hears of it.
func TestACommitWhoseAnswerIsLostStillCounts(t *testing.T) {
	t.Parallel()
	endless, _ := held(says("Never finished."))
	r, proxy := onProxy(t, endless, says("Said once."))
	s := r.session()
	s.send(message("hello"))
	events := s.until(opens)
	r.awaitRequests(1)

	proxy.LoseCommit("user.interrupt")
	r.refuses(503, "cannot be reached", "POST "+s.path+"/events", batch(interrupt))
	events = append(events, s.untilIdle("end_turn")...)

	proxy.LoseCommit("Said once.")
	events = append(events, s.turn("again")...)
	equal(t, "the agent's words", events.of("agent.message").texts(), []string{"Said once."})

	key := option.WithHeader("Idempotency-Key", "rename")
	proxy.LoseCommit("renamed")
	r.refuses(503, "cannot be reached", "POST "+s.path, obj{"title": "renamed"}, key)
	r.post(s.path, obj{"title": "renamed"}, key)
	events = append(events, s.turn("$ true")...)
	equal(t, "the updates", len(events.of("session.updated")), 1)
	equal(t, "the history", s.history().raw(), events.raw())
}

func TestAServerWithAFreshDataDirectoryGoesOn(t *testing.T) {
	t.Parallel()
	endless, _ := held(says("Never finished."))
	r, _ := onProxy(t, endless, says("Back again."))
	s := r.session()
	s.send(message("hello"))
	s.until(opens)
	r.awaitRequests(1)
	r.restart(os.Kill)
	s.reconnect()
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "Back again.")
	s.turn("$ echo kept > note")
	s.stillWorks() // its tool waits for the checkpoint

	fresh := filepath.Join(r.home, "fresh")
	r.server.signal(syscall.SIGTERM)
	r.destroySandboxes()
	r.data = fresh
	s = r.serve("--data", fresh).attach(s.id)
	contains(t, s.turn("$ cat note").of("agent.tool_result").texts()[0], "kept")
	equal(t, "there is an SQLite file", exists(filepath.Join(fresh, "wakeful.db")), false)
}

func TestADatabasePasswordIsNeverShown(t *testing.T) {
	t.Parallel()
	r, proxy := newRig(t), storetest.NewProxy(t, storetest.Postgres(t))
	proxy.Cut()
	u, err := url.Parse(proxy.URL)
	must(t, err)
	fails := func(words string, flags ...string) {
		t.Helper()
		p := r.wakeful(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
		equal(t, "the exit status", p.wait(), 1)
		contains(t, p.stderr.String(), words)
		lacks(t, p.stdout.String()+p.stderr.String(), "hunter")
	}
	for database, words := range map[string]string{
		"postgres://u:hunter@" + u.Host + "/d":                  "cannot be reached",
		"postgres://" + u.Host + "/d?user=u&password=hunter":    "cannot be reached",
		"postgres://u:hunter%zz@" + u.Host + "/d":               "percent-encoding",
		"postgres://u:hunter@" + u.Host + "/d?sslmode=mistyped": "parameters",
		"postgres://u:a@hunter@" + u.Host + "/d":                "percent-encoded",
		"mysql://u:hunter@" + u.Host + "/d":                     "postgres://",
	} {
		r.env["WAKEFUL_DATABASE"] = database
		fails(words)
		fails("WAKEFUL_DATABASE", "--database", database)
	}
}
