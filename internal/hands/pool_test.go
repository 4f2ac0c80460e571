package hands

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local"
	"github.com/wakeful/wakeful/session"
)

func newPool(t *testing.T, maxLive int) *Pool { return newPoolIn(t, t.TempDir(), maxLive) }

func newPoolIn(t *testing.T, dir string, maxLive int) *Pool {
	provider, err := local.New(t.Context(), local.Config{Dir: dir, Unisolated: true})
	if err != nil {
		t.Skip(err)
	}
	return poolOf(t, Config{Provider: provider, Store: storetest.Open(t), MaxLive: maxLive, IdleAfter: time.Hour, WorkdirSize: 1 << 20})
}

func poolOf(t *testing.T, cfg Config) *Pool {
	p, err := NewPool(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

// A turn is a session's hold on its sandbox.
type turn struct {
	*testing.T
	*SessionSandboxes
}

func newTurn(t *testing.T, p *Pool) turn {
	id := storetest.Session(t, p.Store)
	if _, err := p.Store.Log(store.DefaultTenant).Emit(t.Context(), id, storetest.Message("hi")); err != nil {
		t.Fatal(err)
	}
	lease, err := p.Store.Claim(t.Context(), id)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Provider.Destroy(context.Background(), lease.Sandbox); err != nil {
			t.Error(err)
		}
	})
	return turn{t, p.ForSession(t.Context(), lease)}
}

func (t turn) again() turn { return turn{t.T, t.pool.ForSession(t.Context(), t.lease)} }

func on(instance string, call sandbox.Call) ExecuteRequest {
	return ExecuteRequest{Instance: instance, Call: call}
}

func bash(command string, epoch int64) sandbox.Call {
	input, _ := json.Marshal(map[string]string{"command": command})
	return sandbox.Call{ID: ids.New("sevt"), Name: "bash", Input: input, Session: "s", Epoch: epoch}
}

// start starts the sandbox with a call that must not be sent.
func (t turn) start() Instance {
	t.Helper()
	instance, result, err := t.Execute(t.Context(), on("another", bash("touch sent", 2)))
	if instance.ID == "" || result != nil || err != nil {
		t.Fatalf("got %+v, %v, %v", instance, result, err)
	}
	return instance
}

func (t turn) succeeds(command string) {
	t.Helper()
	if _, result, err := t.Execute(t.Context(), on(t.start().ID, bash(command, 2))); err != nil || result == nil || result.IsError {
		t.Fatalf("%s: %+v, %v", command, result, err)
	}
}

func wantLive(t *testing.T, p *Pool, turns ...turn) {
	t.Helper()
	var want []string
	for _, turn := range turns {
		want = append(want, turn.lease.Sandbox)
	}
	live, _, err := p.Store.Live(t.Context())
	if err != nil || !slices.EqualFunc(live, want, func(box store.Sandbox, id string) bool { return box.ID == id }) {
		t.Fatalf("live: %v, want %v: %v", live, want, err)
	}
}

func TestACallGoesOnlyToTheInstanceNamed(t *testing.T) {
	newTurn(t, newPool(t, 1)).succeeds("test ! -e sent")
}

func TestProvisionStartsTheInstanceThatCallsThenReach(t *testing.T) {
	a := newTurn(t, newPool(t, 1))
	instance, err := a.Provision(t.Context(), "")
	if err != nil || instance.Files == "" {
		t.Fatalf("got %+v, %v", instance, err)
	}
	if got, result, err := a.Execute(t.Context(), on(instance.ID, bash("true", 2))); got != instance || result == nil || err != nil {
		t.Fatalf("got %+v, %+v, %v", got, result, err)
	}
}

func TestAFencedCallerLeavesTheSandboxAlone(t *testing.T) {
	a := newTurn(t, newPool(t, 1))
	a.succeeds("kept=yes")
	if _, _, err := a.Execute(t.Context(), on(a.start().ID, bash("kept=no", 1))); !errors.Is(err, sandbox.ErrFenced) {
		t.Fatalf("got %v", err)
	}
	a.succeeds("test $kept = yes")
}

func TestASandboxThatDiesInACallIsLostAndReplaced(t *testing.T) {
	a := newTurn(t, newPool(t, 1))
	first := a.start()
	if got, result, err := a.Execute(t.Context(), on(first.ID, bash("echo >>runs; kill $PPID; sleep 600", 2))); got != first || result != nil || err == nil {
		t.Fatalf("got %+v, %+v, %v", got, result, err)
	}
	if second := a.start(); second.ID == first.ID || second.Files != first.Files {
		t.Fatalf("%+v followed %+v", second, first)
	}
	a.succeeds("test $(wc -l <runs) = 1")
}

func TestAtTheCapTheLongestIdleSandboxMakesRoom(t *testing.T) {
	p := newPool(t, 2)
	a, b, c := newTurn(t, p), newTurn(t, p), newTurn(t, p)
	a.succeeds("kept=yes")
	b.succeeds("kept=yes; touch file")
	b.Release(true)
	a.Release(true)
	c.start()
	wantLive(t, p, a, c)
	last, err := p.Store.Log(store.DefaultTenant).Events(t.Context(), b.lease.Session, session.Query{Last: 2})
	if err != nil || last[0].Type != session.SandboxStopped || last[1].Type != session.CheckpointSaved {
		t.Errorf("the log does not tell of the stop and its save: %v, %v", last, err)
	}

	a.again().succeeds("test $kept = yes")
	c.Release(true)
	b.again().succeeds(`test -e file -a -z "$kept"`)
	wantLive(t, p, a, b)
}

func TestAtTheCapACallWaitsForATurnToEnd(t *testing.T) {
	p := newPool(t, 1)
	a, b := newTurn(t, p), newTurn(t, p)
	a.start()

	call, interrupt := bash("true", 2), make(chan struct{})
	call.Interrupt = interrupt
	close(interrupt)
	if _, _, err := b.Execute(t.Context(), on("", call)); !errors.Is(err, ErrInterrupted) {
		t.Fatalf("got %v", err)
	}
	b.Warm()
	wantLive(t, p, a)
	a.Release(true)
	b.start()
	b.Release(true)
	wantLive(t, p, b)
}

func TestTheNextServerLinksStopsAndSparesAsIsDue(t *testing.T) {
	p := newPool(t, 3)
	idle, busy, dead := newTurn(t, p), newTurn(t, p), newTurn(t, p)
	idle.start()
	running := busy.start()
	dead.start()
	err := errors.Join(
		p.Store.Decide(t.Context(), idle.lease, store.Decision{After: 2, Done: true}),
		p.Provider.Stop(t.Context(), dead.lease.Sandbox), p.Close())
	if err != nil {
		t.Fatal(err)
	}

	cfg := p.Config
	cfg.IdleAfter = time.Nanosecond
	next := poolOf(t, cfg)
	next.adopting.Wait()
	wantLive(t, next, idle, busy)
	if next.slots[idle.lease.Sandbox].hand == nil {
		t.Error("the idle sandbox has no link, and would end by itself")
	}
	// No brain has taken the busy one yet.
	if err := next.Tend(t.Context()); err != nil {
		t.Fatal(err)
	}
	next.backgroundJobs.Wait()
	wantLive(t, next, busy)
	if _, err := next.Provider.Join(t.Context(), idle.lease.Sandbox); !errors.Is(err, sandbox.ErrNotRunning) {
		t.Errorf("joining the idle sandbox: %v", err)
	}
	busy.pool = next
	if got := busy.again().start(); got != running {
		t.Errorf("the busy sandbox is %+v, and was %+v", got, running)
	}
}

func TestAnOlderCopyOfTheFilesGivesWayToTheCheckpoint(t *testing.T) {
	dir := t.TempDir()
	p := newPoolIn(t, dir, 1)
	a := newTurn(t, p)
	folder, aside := filepath.Join(dir, a.lease.Sandbox), filepath.Join(dir, "aside")
	saveAndStop := func() error {
		_, _, err := a.Save(t.Context(), SaveRequest{Turn: 1})
		return errors.Join(err, p.stop(t.Context(), a.handles[a.lease.Sandbox].slot))
	}

	a.succeeds("echo old >file")
	if err := errors.Join(saveAndStop(), os.Rename(folder, aside)); err != nil {
		t.Fatal(err)
	}
	a.succeeds("grep old file && echo new >file")
	if err := errors.Join(saveAndStop(), os.RemoveAll(folder), os.Rename(aside, folder)); err != nil {
		t.Fatal(err)
	}
	a.succeeds("grep new file")
}

func TestFilesThatWereOnlyOutOfSightAreKept(t *testing.T) {
	dir := t.TempDir()
	p := newPoolIn(t, dir, 1)
	a := newTurn(t, p)
	folder, aside := filepath.Join(dir, a.lease.Sandbox), filepath.Join(dir, "aside")

	a.succeeds("touch unsaved")
	if err := errors.Join(p.stop(t.Context(), a.handles[a.lease.Sandbox].slot), os.Rename(folder, aside)); err != nil {
		t.Fatal(err)
	}
	a.start() // over new files, in which no call runs
	if err := errors.Join(p.stop(t.Context(), a.handles[a.lease.Sandbox].slot), os.RemoveAll(folder), os.Rename(aside, folder)); err != nil {
		t.Fatal(err)
	}
	a.succeeds("test -e unsaved")
}

func TestATemporaryPoolLeavesUnfinishedTurnsTheirSandboxes(t *testing.T) {
	p := newPool(t, 1)
	unfinished := newTurn(t, p)
	unfinished.start()
	cfg := p.Config
	cfg.Temporary = true
	temporary := poolOf(t, cfg)

	own := newTurn(t, temporary)
	own.start()
	own.Release(true)
	if err := temporary.Close(); err != nil {
		t.Fatal(err)
	}
	wantLive(t, p, unfinished)
}

func TestPlacesGoRoundTheWorkspaces(t *testing.T) {
	p := poolOf(t, Config{Store: storetest.Open(t), MaxLive: 1})
	seated := make(chan *slot)
	ask := func(tenant string, n int) {
		s := p.enter(fmt.Sprint(tenant, n))
		s.record.Store(&store.Sandbox{Tenant: tenant})
		go func() {
			if p.admit(t.Context(), s, func() {}) == nil {
				seated <- s
			}
		}()
		for joined := false; !joined; runtime.Gosched() {
			p.mu.Lock()
			joined = s.admission != nil || p.live[s]
			p.mu.Unlock()
		}
	}
	for n := range 1000 {
		ask("crowd", n)
	}
	ask("lone", 0)
	var order []string
	for range 4 {
		s := <-seated
		order = append(order, s.id)
		if len(order) < 4 {
			p.forget(s)
		}
	}
	if want := []string{"crowd0", "crowd1", "lone0", "crowd2"}; !slices.Equal(order, want) {
		t.Errorf("got %v, want %v", order, want)
	}
}

func TestAPlaceIsGivenUpBetweenTurnsThatFollowAtOnce(t *testing.T) {
	p := newPool(t, 1)
	a, b := newTurn(t, p), newTurn(t, p)
	a.succeeds("touch file")
	save := SaveRequest{Turn: 1}
	a.EndTurn([]string{""}, nil)
	b.Warm()
	wantLive(t, p, a)
	if _, _, err := a.Save(t.Context(), save); err != nil {
		t.Fatal(err)
	}
	b.start()
	wantLive(t, p, b)
	b.EndTurn(nil, nil)
	a.succeeds("test -e file")
}

func TestATurnThatEndsDuringALinkGivesUpItsPlace(t *testing.T) {
	p := newPool(t, 1)
	a := newTurn(t, p)
	held := func() bool { return a.handles[a.lease.Sandbox] != nil }

	link := a.use("")
	a.EndTurn(nil, nil)
	link.done()
	if held() {
		t.Error("the place outlasted the turn and its link")
	}

	link = a.use("")
	a.EndTurn([]string{""}, nil)
	link.done()
	if !held() {
		t.Error("the place was given up before the checkpoint")
	}

	b := newTurn(t, p)
	link = b.use("")
	b.EndTurn(nil, nil)
	b.use("").done()
	link.done()
	if b.handles[b.lease.Sandbox] == nil {
		t.Error("the place was given up during the next turn")
	}
}

func TestACheckpointThatEndsJustBeforeItsTurnKeepsNoPlace(t *testing.T) {
	a := newTurn(t, newPool(t, 1))
	a.use("").doneSaving()
	a.EndTurn([]string{""}, nil)
	if a.handles[a.lease.Sandbox] != nil {
		t.Error("the place outlasted the turn and its checkpoint")
	}
}

func TestFilesThatWereNeverSavedOutlastTheFirstStart(t *testing.T) {
	dir := t.TempDir()
	a := newTurn(t, newPoolIn(t, dir, 1))
	workdir := filepath.Join(dir, a.lease.Sandbox, "workspace")
	if err := errors.Join(os.MkdirAll(workdir, 0o700), os.WriteFile(filepath.Join(workdir, "old"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	a.succeeds("test -e old")
}
