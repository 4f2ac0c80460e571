//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestWorkComesBackHoweverTheSessionIsContinued(t *testing.T) {
	t.Parallel()
	needPrograms(t, "git", "tar")
	r, dir, out := start(t), t.TempDir(), t.TempDir()
	script(t, dir, `git init -q; for n in 1 2; do echo $n >file; git add file; git -c user.name=a -c user.email=a@example.com commit -qm "Change $n"; done; echo draft >>file`)
	answer := r.cli("run", "--model", "scripted", "--dir", dir, "--apply", "--out", out,
		"$ git log -1 --format=%s; git status --short; echo run >>file; echo one >../mnt/session/outputs/report")
	equal(t, "what the agent sees", answer, "Change 2\n M file")
	s := r.attach(r.all("/v1/sessions").ids()[0])

	// The command is not run in the project's folder, and is not told of it again.
	term := r.atTerminal("sessions", "attach", "last", "--out", out)
	term.expect("Ctrl-D", "> ")
	term.press("$ echo attach >>file; echo two >../mnt/session/outputs/notes\r")
	term.expect("the turn is over", "> ")
	term.press(ctrlD)
	term.expect("+attach", "Apply these changes to "+dir)
	term.press("y\r")
	equal(t, "the exit status", term.wait(), 0)
	equal(t, "the outputs, each once", script(t, out, "grep -r . | sort"), "notes:two\nreport:one\n")

	r.cli("sessions", "send", "last", "--apply", "--out", out, "$ echo send >>file")
	equal(t, "the project", readFile(t, filepath.Join(dir, "file")), "2\ndraft\nrun\nattach\nsend\n")

	s.reconnect()
	s.turn("$ echo api >>file")
	contains(t, r.cli("sessions", "diff", s.id), " draft\n+run\n+attach\n+send\n+api")
	fork := r.cli("sessions", "fork", s.id)
	r.cli("sessions", "send", fork, "--apply", "--out", out, "$ echo fork >>file")
	const all = "2\ndraft\nrun\nattach\nsend\napi\nfork\n"
	equal(t, "the project after a fork", readFile(t, filepath.Join(dir, "file")), all)

	// A path in a session means nothing to another user, even one who has such a folder.
	other, clone := r.colleague(r.key), t.TempDir()
	contains(t, other.cliFails("sessions", "diff", fork, "--apply"), "needs --dir")
	_, said := other.piped("", 0, "sessions", "attach", fork, "--out", t.TempDir())
	contains(t, said, "changes.patch", "--apply --dir FOLDER")
	writeFile(t, filepath.Join(clone, "file"), "2\ndraft\n")
	other.cli("sessions", "diff", fork, "--apply", "--dir", clone)
	equal(t, "another's copy", readFile(t, filepath.Join(clone, "file")), all)

	r.cli("sessions", "rm", "--archive", s.id)
	contains(t, r.cliFails("sessions", "diff", s.id), "is archived", "sessions fork "+s.id)
	contains(t, r.cli("sessions", "diff", r.cli("sessions", "fork", s.id)), "+api")
	contains(t, r.cliFails("sessions", "diff", r.session().id), "no project")
}

func TestAProjectOutlastsAnExportBeforeAnyWork(t *testing.T) {
	t.Parallel()
	needPrograms(t, "git", "tar")
	r, dir := start(t), t.TempDir()
	script(t, dir, "git init -q; echo draft >file")
	r.cli("run", "--model", "scripted", "--dir", dir, "Hello")
	archive := filepath.Join(r.home, "session.tar")
	r.cli("sessions", "export", "last", archive)
	r.cli("sessions", "import", archive)
	r.cli("sessions", "send", "last", "--apply", "$ echo more >>file")
	equal(t, "the project", readFile(t, filepath.Join(dir, "file")), "draft\nmore\n")
}

func TestExecGivesEveryByteOrFails(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	for _, size := range []int{0, 10_000, 300_000} {
		stdout, stderr := r.piped("", 3, "sessions", "exec", s.id, fmt.Sprintf("head -c %d /dev/urandom >data; cat data; sha256sum <data >&2; exit 3", size))
		equal(t, "the output's size", len(stdout), size)
		contains(t, stderr, fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(stdout))))
	}
	stdout, stderr := r.piped("", 0, "sessions", "exec", s.id, "printf 'a\\n'; printf '[exit status 9]' >/dev/stdout; yes | head -c 50000 >&2")
	equal(t, "the two streams", list{stdout, len(stderr)}, list{"a\n[exit status 9]", 50_000})
	whole := r.cliJSON("sessions", "exec", s.id, "yes | head -c 50000")
	equal(t, "the output as JSON", whole.Get("content.0.text").Str, strings.Repeat("y\n", 25_000))
	contains(t, r.cliFails("sessions", "exec", s.id, "--json", `printf '\377'`), "not UTF-8")
	equal(t, "the outputs that are left", s.outputs(), map[string]string{})
	lacks(t, strings.Join(s.turn("$ true").raw(), ""), ".wakeful-")

	stdout, stderr = r.piped("", 0, "sessions", "exec", s.id, "sleep 600 & echo started")
	equal(t, "the output of a command that leaves a job", stdout, "started\n")
	contains(t, stderr, "left a job running")

	// A command that is killed has printed something, and not all.
	killed := r.wakeful("sessions", "exec", s.id, "echo so far; touch begun; sleep 600")
	s.awaitFile("begun")
	s.send(obj{"type": "user.interrupt"})
	equal(t, "the exit status", killed.wait(), 1)
	equal(t, "the output", killed.stdout.String(), "so far\n")

	// With files of 100 KiB at most, a write fails that the command takes no notice of.
	r.post("/wakeful"+s.path+"/hands/main/execute", obj{"name": "bash", "input": obj{"command": "ulimit -f 100"}})
	contains(t, r.cliFails("sessions", "exec", s.id, "head -c 200000 /dev/zero; true"), "the output is cut")
}
