// Package sandboxtest is the test suite for a [sandbox.Provider] that runs Wakeful's guest,
// such as one from package backend. It covers the contract of package sandbox, the six
// tools, checkpoints, mounts, the proxy and agent programs. It does not test isolation.
//
//	func TestSuite(t *testing.T) {
//		provider := backend.NewProvider(myBackend{})
//		sandboxtest.Run(t, func(*testing.T) sandbox.Provider { return provider })
//	}
//
// The sandboxes need bash, coreutils, grep and setsid.
//
// The tests delete and spoil files, so they first check that a folder is the sandbox's own.
// The workdir, $HOME, $TMPDIR and the guest's folders must either lie below a folder that
// is named by the sandbox's id, or be /workspace, /home/agent, /tmp and /run/wakeful.
// The last is the guest's folder if its StateDir is /run/wakeful.
package sandboxtest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/sandbox"
)

// Run tests the providers that open returns. Each test asks for a provider, makes a sandbox,
// and destroys it when it ends.
func Run(t *testing.T, open func(t *testing.T) sandbox.Provider) { run(t, open, false) }

// RunDiskless is [Run] for providers whose Stop loses a sandbox's files. Their next
// instance must take the files from a checkpoint.
func RunDiskless(t *testing.T, open func(t *testing.T) sandbox.Provider) { run(t, open, true) }

func run(t *testing.T, open func(t *testing.T) sandbox.Provider, diskless bool) {
	for _, group := range []struct {
		name  string
		tests []test
	}{
		{"provider", providerTests},
		{"calls", callTests},
		{"shell", shellTests},
		{"stopping", stoppingTests},
		{"files", fileTests},
		{"checkpoints", checkpointTests},
		{"home", homeTests},
		{"link", linkTests},
	} {
		t.Run(group.name, func(t *testing.T) {
			for _, test := range group.tests {
				t.Run(test.name, func(t *testing.T) {
					b := newBox(t, open(t))
					b.diskless = diskless
					test.run(b)
					b.prints("echo still working", "still working\n")
				})
			}
		})
	}
}

type test struct {
	name string
	run  func(*box)
}

// A box is one caller's view of a sandbox under test.
type box struct {
	*testing.T
	ctx      context.Context
	provider sandbox.Provider
	spec     sandbox.Spec
	hand     sandbox.Hand
	isolated bool
	diskless bool

	session, thread string
	epoch           int64
}

type args map[string]any

func newBox(t *testing.T, p sandbox.Provider) *box {
	// Far more than any test needs: it only turns a hang into a failure.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	b := &box{T: t, ctx: ctx, provider: p, spec: sandbox.Spec{ID: "sbx_" + rand.Text()[:12]}, session: "main", epoch: 1}
	t.Cleanup(func() {
		if err := p.Destroy(context.Background(), b.spec.ID); err != nil {
			t.Errorf("Destroy: %v", err)
		}
	})
	b.attach()
	b.checkWorkdir()
	return b
}

// attach gives b a new link, and leaves the old one as it is.
func (b *box) attach() {
	b.Helper()
	hand, err := b.provider.Provision(b.ctx, b.spec)
	if err != nil {
		b.Fatalf("Provision: %v", err)
	}
	b.Cleanup(func() { hand.Close() })
	b.hand = hand
}

// as returns another caller on the same link.
func (b *box) as(session, thread string) *box {
	other := *b
	other.session = session
	other.thread = thread
	return &other
}

func (b *box) call(name string, input args) sandbox.Call {
	raw, err := json.Marshal(input)
	if err != nil {
		b.Fatal(err)
	}
	return sandbox.Call{ID: rand.Text(), Name: name, Input: raw, Session: b.session, Thread: b.thread, Epoch: b.epoch}
}

func (b *box) command(command string) sandbox.Call { return b.call("bash", args{"command": command}) }

// start makes a call, and returns a function that waits for its result.
func (b *box) start(ctx context.Context, call sandbox.Call) func() (result, error) {
	var res sandbox.Result
	done := make(chan error, 1)
	go func(hand sandbox.Hand) {
		var err error
		res, err = hand.Execute(ctx, call)
		done <- err
	}(b.hand)
	return func() (result, error) {
		err := <-done
		return result{res, b.T, fmt.Sprintf("%s %.200s", call.Name, call.Input)}, err
	}
}

func (b *box) await(wait func() (result, error)) result {
	b.Helper()
	res, err := wait()
	if err != nil {
		b.Fatalf("%s: %v", res.call, err)
	}
	return res
}

func (b *box) execute(call sandbox.Call) result {
	b.Helper()
	return b.await(b.start(b.ctx, call))
}

func (b *box) use(name string, input args) result {
	b.Helper()
	return b.execute(b.call(name, input))
}

func (b *box) bash(command string) result {
	b.Helper()
	return b.execute(b.command(command))
}

func (b *box) prints(command, want string) {
	b.Helper()
	b.bash(command).is(want)
}

// awaitBegan waits, as another caller, for a command to write to the pipe "began".
func (b *box) awaitBegan() {
	b.Helper()
	b.as("observer", "").bash("cat began").succeeds()
}

// release lets a command that reads from the pipe "gate" carry on.
func (b *box) release() {
	b.Helper()
	b.as("observer", "").prints("echo >gate", "")
}

// A result is a call's result, with the checks that tests make of it.
type result struct {
	sandbox.Result
	t    *testing.T
	call string
}

func (r result) text() string {
	var all strings.Builder
	for _, block := range r.Content {
		all.WriteString(block.Text)
	}
	return all.String()
}

func (r result) is(want string) {
	r.t.Helper()
	if r.IsError || r.text() != want {
		r.t.Fatalf("%s\ngave %.600q (error: %v)\nwant %.600q", r.call, r.text(), r.IsError, want)
	}
}

func (r result) succeeds(parts ...string) result {
	r.t.Helper()
	return r.has(false, parts)
}

func (r result) fails(parts ...string) result {
	r.t.Helper()
	return r.has(true, parts)
}

func (r result) has(isError bool, parts []string) result {
	r.t.Helper()
	ok := r.IsError == isError
	for _, part := range parts {
		ok = ok && strings.Contains(r.text(), part)
	}
	if !ok {
		r.t.Fatalf("%s\ngave %.600q (error: %v)\nwant %q in it (error: %v)", r.call, r.text(), r.IsError, parts, isError)
	}
	return r
}

func (r result) begins(prefix string) {
	r.t.Helper()
	if !strings.HasPrefix(r.text(), prefix) {
		r.t.Fatalf("%s\ngave %.600q\nwant it to begin with %.600q", r.call, r.text(), prefix)
	}
}
