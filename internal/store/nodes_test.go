package store_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/session"
)

// node returns a store that has brains, and lasts as long as the test.
func node(t *testing.T, database string) *store.Store {
	t.Helper()
	return nodeIn(t, t.TempDir(), database)
}

func nodeIn(t *testing.T, dir, database string) *store.Store {
	t.Helper()
	s, err := store.Config{Dir: dir, Triggers: triggers.All, Database: database, Brains: true}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func is(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func claim(t *testing.T, s *store.Store, id string) error {
	_, err := s.Claim(t.Context(), id)
	return err
}

// takeOver waits until a node can claim a session.
func takeOver(t *testing.T, s *store.Store, id string) (lease store.Lease) {
	t.Helper()
	eventually(t, "the takeover", func() bool {
		var err error
		lease, err = s.Claim(t.Context(), id)
		return err == nil
	})
	return lease
}

func TestNodesThatStartAtOnceAllJoin(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	var preparing atomic.Int32
	together(4, func() {
		s, err := store.Config{Dir: t.TempDir(), Triggers: triggers.All, Database: database, Prepare: func(s *store.Store) error {
			defer preparing.Add(-1)
			if preparing.Add(1) > 1 {
				return errors.New("two nodes prepared at once")
			}
			return s.Ping(t.Context())
		}}.Open(t.Context())
		if err != nil {
			t.Error(err)
			return
		}
		t.Cleanup(func() { s.Close() })
	})
	if storetest.Exec(t, database, `SELECT FROM migrations GROUP BY version_id HAVING count(*) > 1`) > 0 {
		t.Error("a migration ran twice")
	}
	last := node(t, database)
	eventually(t, "four peers", func() bool { return last.Peers() == 4 })
}

func TestANodeDoesNotMigrateUnderOthers(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	node(t, database)
	storetest.Exec(t, database, `DELETE FROM migrations WHERE version_id = (SELECT max(version_id) FROM migrations)`)
	if err := tryOpen(t, database); err == nil || !strings.Contains(err.Error(), "older nodes are running") {
		t.Errorf("got %v", err)
	}
}

func TestOneOfCompetingNodesGetsASession(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	nodes := []*store.Store{node(t, database), node(t, database), node(t, database)}
	for range 20 {
		id := sessionWithInput(t, nodes[0])
		var next, won atomic.Int32
		together(len(nodes), func() {
			if err := claim(t, nodes[next.Add(1)-1], id); err == nil {
				won.Add(1)
			} else if !errors.Is(err, store.ErrNoWork) {
				t.Error(err)
			}
		})
		if won.Load() != 1 {
			t.Fatalf("%d claims won", won.Load())
		}
	}
}

func TestANodeThatWasCutOffCanNeitherActNorAppend(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	proxy := storetest.NewProxy(t, database)
	a, b := node(t, proxy.URL), node(t, database)
	lost, kept := newLease(t, a), newLease(t, a)
	is(t, "claiming a live node's session", claim(t, b, lost.Session), store.ErrNoWork)

	proxy.Cut()
	taken := takeOver(t, b, lost.Session)
	is(t, "its readiness", a.Ready(t.Context()), store.ErrUnavailable)
	proxy.Mend()
	is(t, "confirming the lost lease", a.Confirm(t.Context(), lost), store.ErrFenced)
	is(t, "appending under it", a.Decide(t.Context(), lost, decision(2, "late")), store.ErrFenced)
	is(t, "confirming one that nobody took", a.Confirm(t.Context(), kept), nil)
	// No write can be made in a context that has ended. A busy machine may cause a further lapse.
	ended, end := context.WithCancel(t.Context())
	end()
	eventually(t, "a confirmation that takes no write", func() bool {
		return a.Confirm(t.Context(), kept) == nil && a.Confirm(ended, kept) == nil
	})
	is(t, "confirming the lost lease again", a.Confirm(t.Context(), lost), store.ErrFenced)
	is(t, "appending under the new one", b.Decide(t.Context(), taken, decision(2, "due")), nil)
	is(t, "claiming what it has kept", claim(t, b, kept.Session), store.ErrNoWork)
}

func TestTheFirstNodeBackFromAnOutageWaitsForTheOthers(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	early, late := storetest.NewProxy(t, database), storetest.NewProxy(t, database)
	a, b := node(t, early.URL), node(t, late.URL)
	lease := newLease(t, b)
	early.Cut()
	late.Cut()
	const now = `(extract(epoch FROM clock_timestamp()) * 1e6)`
	eventually(t, "both terms to end", func() bool { return storetest.Exec(t, database, `SELECT FROM nodes WHERE alive_until > `+now) == 0 })

	storetest.Exec(t, database, `CREATE TABLE mended AS SELECT `+now+` AS at`)
	early.Mend()
	takeOver(t, a, lease.Session)
	if storetest.Exec(t, database, `SELECT FROM mended WHERE `+now+` < at + 2e6`) > 0 {
		t.Error("the other node had no time to come back")
	}
}

func TestANodeThatLeavesHandsOverAtOnce(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	a, b := node(t, database), node(t, database)
	lease := newLease(t, a)
	is(t, "leaving", a.Leave(0), nil)
	if chances := must(b.Claimable(t.Context())); len(chances) != 1 || chances[0].Session != lease.Session || chances[0].Held {
		t.Errorf("claimable: %v", chances)
	}
	is(t, "claiming", claim(t, b, lease.Session), nil)
	is(t, "the readiness of the one that left", a.Ready(t.Context()), store.ErrUnavailable)
}

func TestASessionFollowsItsSandboxWhileThatNodeLives(t *testing.T) {
	t.Parallel()
	database, dir := storetest.Postgres(t), t.TempDir()
	a, b := nodeIn(t, dir, database), node(t, database)
	lease := newLease(t, a)
	must(a.Starting(t.Context(), lease))
	is(t, "the origin", a.SetOrigin(t.Context(), lease, "first"), nil)
	is(t, "ending the turn", a.Decide(t.Context(), lease, store.Decision{After: 2, Done: true}), nil)
	must(b.Log(store.DefaultTenant).Emit(t.Context(), lease.Session, storetest.Message("more")))
	is(t, "claiming it elsewhere", claim(t, b, lease.Session), store.ErrNoWork)

	is(t, "leaving for a restart", errors.Join(a.Leave(time.Hour), a.Close()), nil)
	is(t, "claiming it during the grace", claim(t, b, lease.Session), store.ErrNoWork)
	nodeIn(t, dir, database).Close()

	lease = must(b.Claim(t.Context(), lease.Session))
	if start := must(b.Starting(t.Context(), lease)); start.Origin != "first" || start.Stale {
		t.Errorf("got %+v", start)
	}
	a = nodeIn(t, dir, database)
	if strays := must(a.Strays(t.Context(), "")); len(strays) != 1 || strays[0].Obsolete || must(a.Here(t.Context(), lease.Sandbox)) {
		t.Errorf("before a call has run elsewhere: %+v", strays)
	}
	is(t, "the origin", b.SetOrigin(t.Context(), lease, "second"), nil)
	strays := must(a.Strays(t.Context(), ""))
	if len(strays) != 1 || !strays[0].Obsolete {
		t.Fatalf("after one has: %+v", strays)
	}
	is(t, "stopping the stray", a.Stopped(t.Context(), lease.Sandbox), nil)
	is(t, "clearing it", a.Cleared(t.Context(), strays[0]), nil)
	if live, _, err := b.Live(t.Context()); err != nil || len(live) != 1 || len(must(a.Strays(t.Context(), ""))) > 0 {
		t.Errorf("in the end: %v, %v", live, err)
	}
}

func TestASharedHandIsNotPulledFromUnderATurn(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	a, b := node(t, database), node(t, database)
	here, there := newLease(t, a), newLease(t, b)
	must(a.Starting(t.Context(), here))
	must(b.Starting(t.Context(), there))
	id := sessionWithInput(t, a)
	write(t, a, func(tx *store.Tx) error {
		head := must(tx.Head(id))
		return errors.Join(tx.Attach(head, "here", store.Sandbox{ID: here.Sandbox}, false), tx.Attach(head, "there", store.Sandbox{ID: there.Sandbox}, false))
	})
	is(t, "claiming it away from its oldest shared hand", claim(t, b, id), store.ErrNoWork)
	lease := must(a.Claim(t.Context(), id))
	lease.Sandbox = there.Sandbox
	_, err := a.Starting(t.Context(), lease)
	is(t, "taking a hand that is in use", err, store.ErrElsewhere)
	is(t, "ending that turn", b.Decide(t.Context(), there, store.Decision{After: 2, Done: true}), nil)
	_, err = a.Starting(t.Context(), lease)
	is(t, "taking it then", err, nil)
}

func TestACopiedDataDirectoryReplacesItsNode(t *testing.T) {
	t.Parallel()
	database, copied := storetest.Postgres(t), t.TempDir()
	first := node(t, database)
	lease := newLease(t, first)
	is(t, "copying", os.WriteFile(filepath.Join(copied, "node"), []byte(first.Node()), 0o600), nil)
	is(t, "claiming", claim(t, nodeIn(t, copied, database), lease.Session), nil)
	eventually(t, "the first to stand back", func() bool {
		err := first.Ping(t.Context())
		return err != nil && strings.Contains(err.Error(), "copies of one data directory")
	})
}

func TestOnlyOldSettledSessionsExpire(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		log, settled, busy := s.Log(store.DefaultTenant), storetest.Session(t, s), sessionWithInput(t, s)
		if n := must(s.Expire(t.Context(), time.Hour)); n != 0 {
			t.Errorf("%d young sessions expired", n)
		}
		if n := must(s.Expire(t.Context(), -time.Hour)); n != 1 {
			t.Errorf("%d old sessions expired", n)
		}
		_, err := log.Get(t.Context(), settled)
		is(t, "the settled one", err, session.ErrNotFound)
		must(log.Get(t.Context(), busy))
	})
}
