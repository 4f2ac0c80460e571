package store_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
)

func tryOpen(t *testing.T, database string) error {
	s, err := store.Config{Dir: t.TempDir(), Triggers: triggers.All, Database: database}.Open(t.Context())
	if err != nil {
		return err
	}
	return s.Close()
}

// eventually waits for what sends no event.
func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// Both read before either writes, which also shows that readers share an object.
func TestADeadlockIsRetriedAndLosesNoUpdate(t *testing.T) {
	t.Parallel()
	s := storetest.OpenAt(t, storetest.Postgres(t))
	putEnvironments(t, s, "env")
	var reading sync.WaitGroup
	reading.Add(2)
	together(2, func() {
		hasRead := sync.OnceFunc(reading.Done)
		write(t, s, func(tx *store.Tx) error {
			env := must(store.Environments.Get(tx.View, "env"))
			hasRead()
			reading.Wait()
			env.Name += "."
			return store.Environments.Put(tx, env)
		})
	})
	if env := must(store.Environments.Get(s.View(t.Context(), store.DefaultTenant), "env")); env.Name != ".." {
		t.Errorf("got %q", env.Name)
	}
}

func TestADecisionWhoseAnswerIsLostCanBeOfferedAgain(t *testing.T) {
	t.Parallel()
	proxy := storetest.NewProxy(t, storetest.Postgres(t))
	s := storetest.OpenAt(t, proxy.URL)
	lease, d := newLease(t, s), decision(2, "unanswered")
	proxy.LoseCommit("unanswered")
	first, second := s.Decide(t.Context(), lease, d), s.Decide(t.Context(), lease, d)
	if !errors.Is(first, store.ErrUnavailable) || !errors.Is(second, store.ErrBehind) {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestANewerFormatIsRefusedOnPostgres(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	s := must(store.Config{Dir: t.TempDir(), Triggers: triggers.All, Database: database}.Open(t.Context()))
	newLease(t, s)
	s.Close()
	storetest.Exec(t, database, `INSERT INTO migrations (version_id, is_applied) VALUES (999, TRUE)`)
	if err := tryOpen(t, database); err == nil || !strings.Contains(err.Error(), "format 999") {
		t.Errorf("got %v", err)
	}
	if storetest.Exec(t, database, `SELECT FROM sessions WHERE lease_holder <> ''`) != 1 {
		t.Error("the database was changed")
	}
}

func TestAReadOnlyDatabaseIsAnOutage(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	if err := tryOpen(t, database); err != nil {
		t.Fatal(err)
	}
	if err := tryOpen(t, database+"&default_transaction_read_only=on"); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestPasswordsAreRecognized(t *testing.T) {
	for url, want := range map[string]bool{
		"postgres://u:secret@h/d": true, "postgres://u:se/c@ret@h/d": true, "postgres://h/d?password=secret": true,
		"postgres://h/d?pass%77ord=secret": true, "postgres://u@x:secret@h/d": true,
		"postgres://u@h:5432/d": false, "postgres://h:5432/d?sslmode=require": false,
	} {
		if store.HasPassword(url) != want {
			t.Errorf("%s: want %v", url, want)
		}
	}
}

func TestTheNextServerNeedNotWaitForLeases(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	first := must(store.Config{Dir: t.TempDir(), Triggers: triggers.All, Database: database}.Open(t.Context()))
	lease := newLease(t, first)
	first.Close()
	if _, err := storetest.OpenAt(t, database).Claim(t.Context(), lease.Session); err != nil {
		t.Error(err)
	}
}

func TestNodesWorkThroughPgBouncerWithTheirSettings(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	pooled := storetest.PgBouncer(t, database) + "&lock_timeout=21s"
	a, b := node(t, pooled), node(t, pooled)
	settings := must(a.Column(t.Context(), `SELECT current_setting(name) FROM unnest(
		ARRAY['statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout', 'synchronous_commit']) name`))
	if got := strings.Join(settings, " "); got != "1min 21s 7s on" {
		t.Errorf("the settings are %s", got)
	}

	woken := make(chan string, 100)
	b.Listen(func(n store.Notice) {
		if n.Wake != "" {
			woken <- n.Wake
		}
	})
	eventually(t, "the nodes to meet", func() bool { return a.Peers() == 1 })
	id := sessionWithInput(t, a)
	eventually(t, "a notification", func() bool { return len(woken) > 0 && <-woken == id })
	is(t, "deciding", b.Decide(t.Context(), must(b.Claim(t.Context(), id)), decision(2, "pooled")), nil)
	if storetest.Exec(t, database, `SELECT FROM entries WHERE type = 'pooled'`) != 1 {
		t.Error("the entry is not in the schema that the URL names")
	}
}
