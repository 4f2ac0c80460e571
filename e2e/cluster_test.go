//go:build linux

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/storetest"
)

func TestANodeForTheAPIAndANodeForBrains(t *testing.T) {
	t.Parallel()
	endless, _ := held(says("Never finished."))
	front := newRig(t, endless).clustered().serve("--role", "api")
	s := front.session()
	previews := s.watch("", "agent.message")
	s.send(message("hello"))
	equal(t, "requests with no brain", len(front.model.Requests()), 0)

	back := front.peer()
	back.server = back.wakeful("serve", "--listen", "127.0.0.1:0", "--role", "brain")
	back.server.await("runs only brains")
	back.connect(strings.Fields(back.server.stdout.String())[4])
	back.refuses(421, "runs only brains", "GET /wakeful/v1/keys", nil)
	back.get("/readyz")

	s.until(opens)
	front.awaitRequests(1)
	s.send(interrupt)
	s.untilIdle("end_turn")

	// The brain's node learns within moments that previews are wanted.
	previews.untilIdle("end_turn")
	eventually(t, "a preview", func() bool {
		s.turn("$ echo previewed")
		return len(previews.untilIdle("end_turn").of("event_delta")) > 0
	})
	equal(t, "an operator's call", s.operate("main", "echo operated"), "operated\n")

	job, marker := sleeper()
	s.send(message("$ " + job))
	eventually(t, "the command", func() bool { return running(marker) })
	s.send(interrupt)
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "interrupted")
	equal(t, "the sandboxes on each", []int{len(front.sandboxes()), len(back.sandboxes())}, []int{0, 1})

	front.awaitCheckpoints()
	front.refusesForm("file", "/v1/files", [3]string{"file", "one", strings.Repeat("abandoned", 1<<20)}, [3]string{"file", "two", ""})
	front.do("DELETE "+s.path, nil)
	front.awaitNothingStored()
	eventually(t, "the sandbox's removal", func() bool { return len(back.sandboxes()) == 0 })
}

func TestASessionStaysWithItsSandboxWhicheverNodeIsAsked(t *testing.T) {
	t.Parallel()
	a := team(t).clustered().serve()
	lender := a.session()
	lender.turn("$ KEPT=yes; echo lent >file")
	b := a.peer().serve()
	lender = lender.via(b)
	for range 3 {
		equal(t, "the shell", lender.sh("echo $KEPT"), "yes\n")
	}

	// A session with a sandbox of its own elsewhere goes to the shared one.
	a.awaitCheckpoints()
	a.server.signal(syscall.SIGTERM)
	borrower := b.session()
	borrower.turn("$ echo own >file")
	b.awaitCheckpoints()
	a.serve()
	b.post(borrower.hands(), obj{"name": "theirs", "from_session_id": lender.id, "from_hand": "main"})
	equal(t, "the shared hand", borrower.on("theirs", "cat file"), "lent\n")
	contains(t, borrower.on("main", "cat file"), "own\n")
	equal(t, "the lender's shell", lender.sh("echo $KEPT"), "yes\n")
	eventually(t, "the old sandbox's removal", func() bool { return len(b.sandboxes()) == 0 })

	// A key's streams end wherever they are.
	reader, id := a.newKey(obj{"role": "read-only"})
	watching := reader.attach(lender.id)
	b.post(keysPath+"/"+id+"/revoke", nil)
	equal(t, "an event after the revocation", watching.next(), false)
	contains(t, watching.sdk.Err().Error(), "has been revoked")
}

func TestAnotherNodeTakesOver(t *testing.T) {
	t.Parallel()
	type fault func(*rig, *storetest.Proxy)
	signal := func(sig os.Signal) fault {
		return func(r *rig, _ *storetest.Proxy) { must(r.t, r.server.cmd.Process.Signal(sig)) }
	}
	restart := func(r *rig, _ *storetest.Proxy) { r.restart(os.Kill) }
	for name, c := range map[string]struct{ begin, end fault }{
		"killed":  {signal(os.Kill), restart},
		"drained": {signal(syscall.SIGTERM), restart},
		"frozen":  {func(r *rig, _ *storetest.Proxy) { r.freeze() }, signal(syscall.SIGCONT)},
		"cut off": {func(_ *rig, p *storetest.Proxy) { p.Freeze() }, func(_ *rig, p *storetest.Proxy) { p.Mend() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newRig(t).clustered()
			b, link := a.peer(), storetest.NewProxy(t, a.env["WAKEFUL_DATABASE"])
			a.env["WAKEFUL_DATABASE"] = link.URL
			s := a.serve().session()
			s.turn("$ echo saved >file")
			b.awaitCheckpoints()
			job, marker := sleeper()
			s.send(message("$ echo unsaved >>file; touch begun; " + job))
			s.until(closes)
			s.awaitFile("begun")
			s = s.via(b.serve())

			c.begin(a, link)
			contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "outcome of this call is unknown")
			told := s.sh("cat file; ls")
			contains(t, told, "saved\nfile\n")
			lacks(t, told, "unsaved\n", "begun")
			contains(t, encode(a.lastRequest().Messages), "checkpoint")
			before := s.history()

			c.end(a, link)
			eventually(t, "the old command's end", func() bool { return !running(marker) && len(a.sandboxes()) == 0 })
			a.awaitReady()
			s = s.via(a)
			equal(t, "the history", s.history().raw(), before.raw())
			s.stillWorks()
		})
	}
}

func TestAFrozenNodesReplyIsNotLogged(t *testing.T) {
	t.Parallel()
	stale, release := held(standin.Answer(standin.Say("Too late."), standin.Bash("touch stale")))
	a := newRig(t, stale, says("In time.")).clustered().serve()
	s := a.session()
	s.send(message("hello"))
	s.until(opens)
	a.awaitRequests(1)
	s = s.via(a.peer().serve())

	a.freeze()
	release()
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "In time.")
	must(t, a.server.cmd.Process.Signal(syscall.SIGCONT))
	a.awaitReady()
	equal(t, "its exit status", a.server.signal(syscall.SIGTERM), 0)
	equal(t, "the agent's words", s.history().of("agent.message").texts(), []string{"In time."})
	equal(t, "the calls", len(s.history().of("agent.tool_use")), 0)
}

func TestARestartWithinItsGraceCostsNoCommand(t *testing.T) {
	t.Parallel()
	a := newRig(t).clustered().serve("--restart-grace", "10m")
	s := a.session()
	s.startGated("; echo after")
	b := a.peer().serve()
	there := s.via(b)
	a.server.signal(syscall.SIGTERM)
	b.session().stillWorks()
	a.serve()
	writeFile(t, s.file("go"), "")
	equal(t, "the results", there.untilIdle("end_turn").of("agent.tool_result").texts(), []string{"before\nafter\n"})
}

func TestANodeWithOtherKeysIsRefused(t *testing.T) {
	t.Parallel()
	a := newRig(t).clustered().serve()
	for _, c := range [][3]string{
		{"WAKEFUL_VAULT_KEY", "YW5vdGhlciBrZXkgb2YgdGhpcnR5LXR3byBieXRlcy4=", "another vault key"},
		{"WAKEFUL_VAULT_KEY", "", "another vault key"},
		{"WAKEFUL_API_KEY", "the-key-of-another-cluster", "another operator's key"},
		{"WAKEFUL_ROLE", "both", "is not a role"},
	} {
		b := a.peer()
		b.env[c[0]] = c[1]
		b.cannotServe(c[2])
	}
	a.session().stillWorks()

	alone := a.peer()
	alone.env["WAKEFUL_DATABASE"] = ""
	alone.cannotServe("PostgreSQL", "--role", "api")
}

func TestANodeThatSleptThroughAChangeOfKeyStandsBack(t *testing.T) {
	t.Parallel()
	a := newRig(t).clustered().serve()
	must(t, a.server.cmd.Process.Signal(syscall.SIGSTOP))
	eventually(t, "its term to end", func() bool { return a.storedRows("nodes WHERE alive_until > extract(epoch FROM now()) * 1e6") == 0 })
	b := a.peer()
	b.env["WAKEFUL_OLD_VAULT_KEY"] = a.env["WAKEFUL_VAULT_KEY"]
	b.env["WAKEFUL_VAULT_KEY"] = "YW5vdGhlciBrZXkgb2YgdGhpcnR5LXR3byBieXRlcy4="
	b.serve()
	must(t, a.server.cmd.Process.Signal(syscall.SIGCONT))
	eventually(t, "it to stand back", func() bool {
		_, err := a.try("GET /healthz", nil)
		return err != nil && strings.Contains(err.Error(), "taken this one's place")
	})
}
