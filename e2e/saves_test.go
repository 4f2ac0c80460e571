//go:build linux

package e2e

import (
	"archive/tar"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// lateJob leaves a job that writes to the workspace, the outputs and any memory store
// once finishJob tells it to. It then sleeps on.
const lateJob = `$ mkfifo go; (read <go; echo r | tee result /mnt/session/outputs/result $(ls -d /mnt/memory/*/ 2>/dev/null | sed 's/$/result/'); touch finished; sleep 600) >/dev/null 2>&1 &`

func (s *session) startLateJob() {
	s.t.Helper()
	s.turn(lateJob)
	s.rig.awaitCheckpoints()
}

func (s *session) finishJob() {
	s.t.Helper()
	must(s.t, os.WriteFile(s.file("go"), []byte("\n"), 0))
	s.awaitFile("finished")
}

// manifestOf returns the first member of an export.
func manifestOf(t *testing.T, archive string) string {
	t.Helper()
	members := tar.NewReader(strings.NewReader(archive))
	_, err := members.Next()
	must(t, err)
	data, err := io.ReadAll(members)
	must(t, err)
	return string(data)
}

func TestWhatAJobWroteIsSavedBeforeItIsNeeded(t *testing.T) {
	t.Parallel()
	r := start(t)
	result := map[string]string{"result": "r\n"}

	notes := r.memory("notes")
	archived := r.having(notes.as("read_write"))
	archived.startLateJob()
	archived.finishJob()
	r.post(archived.path+"/archive", nil)
	equal(t, "the outputs after an archive", archived.outputs(), result)
	equal(t, "the memory", notes.contents(), map[string]string{"/result": "r\n"})
	equal(t, "the file in a fork of that", archived.fork(obj{}).output("cat result"), "r\n")

	forked := r.session()
	forked.startLateJob()
	forked.finishJob()
	f := forked.fork(obj{})
	equal(t, "a fork's outputs", f.outputs(), result)
	equal(t, "a fork's files", f.output("cat result /mnt/session/outputs/result"), "r\nr\n")
	equal(t, "the parent's job", forked.output("jobs -r | wc -l"), "1\n")

	exported := r.session()
	exported.startLateJob()
	exported.finishJob()
	archive := exported.export()
	contains(t, manifestOf(t, archive), `"workspace_behind":false`)
	imported := r.attach(r.do("POST "+importPath+r.environment(), archive).Get("id").Str)
	equal(t, "an import's outputs", imported.outputs(), result)
	equal(t, "an import's files", imported.output("cat result /mnt/session/outputs/result"), "r\nr\n")
	equal(t, "the outputs of a fork of that", imported.fork(obj{}).outputs(), result)
}

func TestASandboxIsSavedBeforeItMakesRoom(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--max-sandboxes", "1")
	s := r.session()
	s.startLateJob()
	s.finishJob()
	r.session().turn("$ true")
	equal(t, "the outputs", s.outputs(), map[string]string{"result": "r\n"})
	contains(t, s.through("session.error").last().Get("error.message").Str, "background process(es) still running", "limit of sandboxes")

	r.loseSandboxes()
	s.reconnect()
	equal(t, "the file", s.output("cat result"), "r\n")
}

func TestASandboxThatEndedWithoutAServerIsStillSaved(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	s.startLateJob()
	r.server.signal(syscall.SIGTERM)
	s.finishJob()
	hand := s.signalGuest(syscall.SIGKILL)
	eventually(t, "the hand's end", func() bool { return !isAlive(hand) })

	r.serve(r.flags...)
	f := s.fork(obj{})
	equal(t, "the outputs", s.outputs(), map[string]string{"result": "r\n"})
	equal(t, "a fork's file", f.output("cat result"), "r\n")
}

func TestADetachedHandLeavesItsOutputs(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	r.post(s.own("hands"), obj{"name": "other", "environment_id": r.environment()})
	sleep, marker := sleeper()
	command := "(sleep 0.3; echo r >/mnt/session/outputs/result; exec " + sleep + ") >/dev/null 2>&1 &"
	r.post(s.own("hands/other/execute"), obj{"name": "bash", "input": obj{"command": command}})
	eventually(t, "the job's write", func() bool { return running(marker) })
	r.do("DELETE "+s.own("hands/other"), nil)
	equal(t, "the outputs", s.outputs(), map[string]string{"result": "r\n"})
}

func TestASandboxOnAnotherNodeIsSavedForAFork(t *testing.T) {
	t.Parallel()
	r := newRig(t).clustered()
	other := r.peer()
	s := r.serve().session()
	s.startLateJob()
	other.serve()
	s.finishJob()
	f := s.via(other).fork(obj{})
	equal(t, "the fork's outputs", f.outputs(), map[string]string{"result": "r\n"})
	equal(t, "the fork's file", f.output("cat result"), "r\n")

	r.server.signal(syscall.SIGTERM)
	contains(t, other.do(s.forkRoute(), obj{}).Get("files_warning").Str, "may lack")
	other.post(s.path+"/archive", nil)
	eventually(t, "the sandbox's stop", func() bool { return other.storedRows("sandboxes WHERE fate <> ''") == 0 })
	contains(t, other.do(s.forkRoute(), obj{}).Get("files_warning").Str, "may lack")
}

func TestAJobAtWorkOutlastsTheIdleStopUpToItsLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--sandbox-idle", "1ms", "--sandbox-busy", "6s")
	busy, asleep := r.session(), r.session()
	busy.turn("$ while :; do echo line >>/mnt/session/outputs/log; sleep 0.1; done &")
	asleep.background()
	contains(t, asleep.through("session.error").last().Get("error.message").Str, "1 background process(es)", "--sandbox-idle")
	contains(t, busy.through("session.error").last().Get("error.message").Str, "--sandbox-busy")
	equal(t, "the lines that the stored log lacks", busy.outputs()["log"], busy.output("cat /mnt/session/outputs/log"))
}

func TestAForkAtAnyEventHasTheFilesOfThatMoment(t *testing.T) {
	t.Parallel()
	const out = " /mnt/session/outputs/data"
	r := start(t,
		standin.Answer(standin.Bash("echo 1 | tee data"+out), standin.Bash("cat data"), standin.Bash("echo 2 | tee data"+out)),
		standin.Answer(standin.Bash("rm data"+out)), says("Done."))
	s := r.session()
	events := s.turn("go")
	results := events.of("agent.tool_result")
	check := func(from *session, at items, want string) *session {
		t.Helper()
		f := from.forkAt(at)
		equal(t, "the warnings", len(f.history().of("session.error")), 0)
		equal(t, "the output", f.outputs()["data"], want)
		equal(t, "the files", f.output("cat data"+out+" 2>/dev/null; echo end"), want+want+"end\n")
		return f
	}
	check(s, events.of("agent.tool_use")[:1], "")
	check(s, results[:2], "1\n")
	check(s, results[:4], "")
	f := check(s, results[:3], "2\n")

	r.do("DELETE "+s.path, nil)
	check(f, results[:1], "1\n")
	for _, id := range r.all("/v1/sessions").ids() {
		r.do("DELETE /v1/sessions/"+id, nil)
	}
	r.awaitNothingStored()
}

func TestDeletingAnOutputTakesItsEarlierVersions(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	first := s.turn("$ cd /mnt/session/outputs; echo 1 | tee secret kept")
	s.turn("$ echo 2 | tee secret kept")
	for _, file := range r.all("/v1/files?beta=true&scope_id=" + s.id) {
		if file.Get("filename").Str == "secret" {
			r.do("DELETE /v1/files/"+file.Get("id").Str, nil)
		}
	}
	equal(t, "an earlier fork's outputs", s.forkAt(first).outputs(), map[string]string{"kept": "1\n"})
}

func TestACallThatChangesNothingStoresNothing(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	stored := func() []int {
		r.awaitCheckpoints()
		return []int{r.storedRows("entries WHERE type LIKE 'checkpoint.%'"), r.storedRows("checkpoints"), r.storedRows("blobs")}
	}
	s.turn("$ mkdir d; echo 1 >d/n")
	before := stored()
	s.turn("$ cat d/n; ls -R; touch /tmp/elsewhere")
	equal(t, "the entries, checkpoints and blobs", stored(), before)
	s.turn("$ echo 2 >d/n")
	equal(t, "the entries and checkpoints after a change", stored()[:2], []int{2, 2})
}

func TestALostSandboxCostsNoCallThatWasFollowedByAnother(t *testing.T) {
	t.Parallel()
	reply, _ := held(says("Never finished."))
	r := start(t, standin.Answer(standin.Bash("touch a"), standin.Bash("touch b"), standin.Bash("true")), reply, standin.Answer(standin.Bash("ls")), says("Done."))
	s := r.session()
	s.send(message("go"))
	r.awaitRequests(2)

	r.loseSandboxes()
	s.reconnect()
	equal(t, "the files", s.untilIdle("end_turn").of("agent.tool_result").last().Get("content.0.text").Str, "a\nb\n")
	contains(t, r.told(), "It holds the changes of all earlier calls")
}

func TestTheCommandsSayWhenACopysFilesAreNotExact(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--workspace-size", "1MiB")
	s := r.session()
	s.turn("$ touch kept")
	_, remarks := r.piped("", 0, "sessions", "fork", s.id)
	equal(t, "the remarks on an exact fork", remarks, "")

	s.turn("$ truncate -s 900K a b")
	archive := filepath.Join(r.home, "session.tar")
	for _, command := range [][]string{{"fork", s.id}, {"export", s.id, archive}, {"import", archive, "--environment", r.environment()}} {
		_, remarks := r.piped("", 0, append([]string{"sessions"}, command...)...)
		contains(t, remarks, "from an earlier checkpoint")
	}
}

func TestAJobsFilesThatCannotBeSavedAreReported(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--workspace-size", "1MiB")
	s := r.session()
	s.turn("$ mkfifo go; (read <go; truncate -s 900K a b; touch finished) >/dev/null 2>&1 &")
	r.awaitCheckpoints()
	s.finishJob()
	contains(t, manifestOf(t, s.export()), `"workspace_behind":true`)
	contains(t, s.through("session.error").last().Get("error.message").Str, "could not be saved", "size limit")

	s.turn("$ rm a b")
	contains(t, manifestOf(t, s.export()), `"workspace_behind":false`)
}
