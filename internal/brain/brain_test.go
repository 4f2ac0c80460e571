package brain

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/observe"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox/local"
	"github.com/wakeful/wakeful/session"
)

// A thinker is a model whose replies a function makes.
type thinker struct {
	model.Provider
	reply func(context.Context, *model.Request) (*model.Reply, error)
}

func (m thinker) Generate(ctx context.Context, r *model.Request, _ func(model.Delta)) (*model.Reply, error) {
	return m.reply(ctx, r)
}

func say(text string) (*model.Reply, error) {
	return &model.Reply{Content: []model.Block{model.TextBlock(text)}, Stop: model.EndTurn}, nil
}

func run(command string) (*model.Reply, error) {
	input, err := json.Marshal(map[string]string{"command": command})
	return &model.Reply{Content: []model.Block{{Type: model.ToolUse, ID: "c", Name: "bash", Input: input}}, Stop: model.CallTools}, err
}

type rig struct {
	*testing.T
	store     *store.Store
	sandboxes *local.Provider
	session   string
	harness   harness.Harness
}

func newRig(t *testing.T) *rig {
	sandboxes, err := local.New(t.Context(), local.Config{Dir: t.TempDir(), Unisolated: true})
	if err != nil {
		t.Skip(err)
	}
	r := &rig{T: t, store: storetest.Open(t), sandboxes: sandboxes, harness: harness.Default}
	r.session = storetest.Session(t, r.store)
	t.Cleanup(func() {
		if err := sandboxes.Destroy(context.Background(), store.SandboxID(r.session)); err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *rig) brain(reply func(context.Context, *model.Request) (*model.Reply, error)) {
	pool, err := hands.NewPool(r.Context(), hands.Config{Provider: r.sandboxes, Store: r.store, MaxLive: 1, IdleAfter: time.Hour, WorkdirSize: 1 << 20})
	if err != nil {
		r.Fatal(err)
	}
	b := Start(Config{Store: r.store, Harnesses: map[string]harness.Harness{"": r.harness}, Setup: harness.Setup{Tools: r.sandboxes.Tools()},
		Model: thinker{reply: reply}, Hands: pool, Observer: observe.New(nil), Log: slog.New(slog.DiscardHandler)})
	r.Cleanup(func() {
		b.Close()
		pool.Close()
	})
}

func (r *rig) send(text string) {
	if _, err := r.store.Log(store.DefaultTenant).Emit(r.Context(), r.session, storetest.Message(text)); err != nil {
		r.Fatal(err)
	}
}

// await returns the entries of a type, once there is one.
func (r *rig) await(entryType string) []session.Entry {
	updates, cancel := r.store.Subscribe(r.session, false)
	defer cancel()
	for {
		found, err := r.store.Log(store.DefaultTenant).Events(r.Context(), r.session, session.Query{Types: []string{entryType}})
		if err != nil {
			r.Fatal(err)
		}
		if len(found) > 0 {
			return found
		}
		<-updates.Ready
	}
}

func text(entries []session.Entry) string {
	var parts []string
	for _, e := range entries {
		parts = append(parts, wire.As[session.Message](e.Body).Content[0].Text)
	}
	return strings.Join(parts, "|")
}

func TestAnIdleSessionHasNoGoroutine(t *testing.T) {
	r := newRig(t)
	r.brain(func(context.Context, *model.Request) (*model.Reply, error) { return say("hello") })
	before := goleak.IgnoreCurrent()
	r.send("hi")
	r.await(session.StatusIdle)
	goleak.VerifyNone(t, before)
}

func TestAFencedBrainsReplyIsDropped(t *testing.T) {
	r := newRig(t)
	asked, release := make(chan struct{}), make(chan struct{})
	var requests atomic.Int32
	r.brain(func(context.Context, *model.Request) (*model.Reply, error) {
		if requests.Add(1) > 1 {
			return say("fresh")
		}
		close(asked)
		<-release
		return say("stale")
	})
	r.send("hi")
	<-asked

	r.fence()
	close(release)
	r.await(session.StatusIdle)
	if got := text(r.await(session.AgentMessage)); got != "fresh" {
		t.Errorf("the messages are %q", got)
	}
}

// fence ends the lease that is out, as a takeover does.
func (r *rig) fence() {
	if _, err := r.store.Claim(r.Context(), r.session); err != nil {
		r.Fatal(err)
	}
}

func TestACallThatOutlastsItsLeaseRunsOnce(t *testing.T) {
	r := newRig(t)
	dir := t.TempDir()
	started, finish := filepath.Join(dir, "started"), filepath.Join(dir, "finish")
	for _, fifo := range []string{started, finish} {
		if err := syscall.Mkfifo(fifo, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	reply := func(_ context.Context, request *model.Request) (*model.Reply, error) {
		if len(request.Messages) == 1 {
			return run("echo ran >>runs; : >" + started + "; cat " + finish + " runs")
		}
		return say("done")
	}
	r.brain(reply)
	r.send("go")
	if _, err := os.ReadFile(started); err != nil {
		t.Fatal(err)
	}

	r.brain(reply) // which takes the lease, since the store is the same node's
	r.await(session.Resumed)
	if err := os.WriteFile(finish, nil, 0); err != nil {
		t.Fatal(err)
	}
	r.await(session.StatusIdle)
	if got := text(r.await(session.AgentToolResult)); got != "ran\n" {
		t.Errorf("the results are %q", got)
	}
}

func TestAPanickingModelIsAFailedRequest(t *testing.T) {
	r := newRig(t)
	calls := 0
	r.brain(func(context.Context, *model.Request) (*model.Reply, error) {
		calls++
		if calls == 1 {
			panic("oops")
		}
		return say("hello")
	})
	r.send("hi")
	if got := text(r.await(session.AgentMessage)); got != "hello" || len(r.await(session.Error)) != 1 {
		t.Errorf("the messages are %q", got)
	}
}

func TestPreviewsMatchTheEventsToCome(t *testing.T) {
	var got []string
	p := previewer{ids: map[int]string{}, blocks: map[int]*textBlock{}, send: func(v wire.Preview) {
		got = append(got, fmt.Sprintf("%s %d %q", v.EventType, v.Index, v.Text))
	}}
	for _, d := range []model.Delta{
		{Index: 0, Type: model.Text}, {Index: 0, Type: model.Text, Text: "\n"}, // never an event
		{Index: 1, Type: model.Thinking}, {Index: 1, Type: model.Thinking, Text: "secret"},
		{Index: 2, Type: model.Text}, // stays empty
		{Index: 3, Type: model.Text}, {Index: 3, Type: model.Text, Text: " "}, {Index: 3, Type: model.Text, Text: "a"},
		{Index: 4, Type: model.Text}, {Index: 4, Type: model.Text, Text: "b"},
	} {
		p.add(d)
	}
	want := []string{`agent.thinking 0 ""`, `agent.message 0 ""`, `agent.message 0 " "`, `agent.message 0 "a"`, `agent.message 1 "b"`}
	if !slices.Equal(got, want) || len(p.ids) != 2 || p.ids[2] == "" {
		t.Errorf("got %q, with ids %v", got, p.ids)
	}
}

type brokenState struct {
	harness.State
	next func() harness.Step
}

func (s brokenState) Next() harness.Step { return s.next() }

func TestABrokenHarnessEndsItsTurn(t *testing.T) {
	for name, next := range map[string]func() harness.Step{
		"panics":      func() harness.Step { panic("oops") },
		"never waits": func() harness.Step { return harness.Step{Emit: []session.Entry{{Type: "again"}}} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.harness = func(setup harness.Setup) harness.State { return brokenState{harness.Default(setup), next} }
			r.brain(nil)
			r.send("hi")
			if stop := wire.As[session.Stop](r.await(session.StatusIdle)[0].Body); stop.Reason.Type != session.RetriesExhausted {
				t.Errorf("stopped with %+v", stop)
			}
		})
	}
}
