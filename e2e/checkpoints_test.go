//go:build linux

package e2e

import (
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// awaitCheckpoint returns once the last turn's checkpoint is over, which is
// private but holds up the next call. It costs a turn that changes no file.
func (s *session) awaitCheckpoint() items {
	s.t.Helper()
	return s.turn("$ true")
}

// loseSandboxes restarts the server with all sandboxes and their files gone.
func (r *rig) loseSandboxes() {
	r.t.Helper()
	r.server.signal(syscall.SIGTERM)
	r.destroySandboxes()
	r.serve(r.flags...)
}

// told returns all that the model was sent last.
func (r *rig) told() string { return string(r.lastRequest().Body) }

func (s *session) output(command string) string {
	s.t.Helper()
	return s.turn("$ " + command).of("agent.tool_result").last().Get("content.0.text").Str
}

// background starts a job that lasts as long as the sandbox does.
func (s *session) background() (marker string) {
	s.t.Helper()
	command, marker := sleeper()
	s.turn("$ " + command + " & until grep -qx sleep /proc/$!/comm; do :; done")
	return marker
}

func (r *rig) storedBlobs() (n int) {
	r.t.Helper()
	driver, source := "pgx", r.env["WAKEFUL_DATABASE"]
	if source == "" {
		driver = "sqlite"
		source = "file:" + filepath.Join(r.data, "wakeful.db") + "?mode=ro&_pragma=busy_timeout(10000)"
	}
	db, err := sql.Open(driver, source)
	must(r.t, err)
	defer db.Close()
	must(r.t, db.QueryRow(`SELECT count(*) FROM blob_contents`).Scan(&n))
	return n
}

func TestALostWorkspaceComesBackFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	const list = `find . -mindepth 1 -printf '%m %y %T@ %l %p\n' | LC_ALL=C sort | cat -v; cat run.sh`
	r := start(t)
	s := r.session()
	s.turn(`$ mkdir -p empty/inner ro; echo 'echo hi' >run.sh; chmod 750 run.sh; ln -s /etc/passwd link; touch -- -rf $'a\nb\xff' ro/file ~/outside; chmod 555 ro`)
	before := s.output(list)
	contains(t, before, "750 f", "./empty/inner", "/etc/passwd ./link", "./-rf", "bM-^?")

	r.loseSandboxes()
	s.reconnect()
	equal(t, "the workspace", s.output(list), before)
	contains(t, r.told(), "rebuilt from its last checkpoint", "Files outside the workspace are gone")
	equal(t, "the home folder", s.output("ls ~; chmod 755 ro; echo end"), "outside\nend\n")
}

func TestTheModelHearsWhatACheckpointLacks(t *testing.T) {
	t.Parallel()
	reply, _ := held(says("Never finished."))
	bash := func(command string) obj { return obj{"command": command} }
	r := newRig(t)
	r.respond = standin.Sequence(calls("bash", bash("touch saved")), says("Done."), calls("bash", bash("truncate -s 1M too large")), reply, calls("bash", bash("ls")), says("Done."))
	s := r.serve("--workspace-size", "1MiB").session()
	s.turn("first")
	s.send(message("second"))
	r.awaitRequests(4)

	r.loseSandboxes()
	s.reconnect()
	equal(t, "the files", s.untilIdle("end_turn").of("agent.tool_result").last().Get("content.0.text").Str, "saved\n")
	contains(t, r.told(), "lacks any changes made by the last 1 call")
}

func TestAWorkspaceRemovedUnderItsHandComesBack(t *testing.T) {
	t.Parallel()
	reply, release := held(says("Done."))
	bash := func(command string) obj { return obj{"command": command} }
	r := start(t, calls("bash", bash("echo kept >file")), says("Done."), calls("bash", bash("true")), reply, calls("bash", bash("cat file")), says("Done."))
	s := r.session()
	s.turn("first")
	s.send(message("second"))
	r.awaitRequests(4) // the first checkpoint is over, and no other is due

	must(t, os.RemoveAll(filepath.Join(s.folder(), "workspace")))
	s.fork(obj{}) // whose save ends the hand
	release()
	s.untilIdle("end_turn")
	equal(t, "the file", s.turn("third").of("agent.tool_result").last().Get("content.0.text").Str, "kept\n")
	contains(t, r.told(), "rebuilt from its last checkpoint")
}

func TestAnIdleSandboxStopsAndComesBackOnDemand(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--sandbox-idle", "1ms")
	s := r.session()
	s.turn("$ echo kept >file")
	marker := s.background()
	eventually(t, "the sandbox's end", func() bool { return !running(marker) })
	equal(t, "the file", s.output("cat file"), "kept\n")
	contains(t, r.told(), "the sandbox was restarted", "Its files are kept")
}

func TestTheCapOnLiveSandboxesHolds(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--max-sandboxes", "1")
	a, b := r.session(), r.session()
	a.turn("$ echo kept >file")
	first := a.background()
	second := b.background()
	equal(t, "the first sandbox runs", running(first), false)
	equal(t, "its file", a.output("cat file"), "kept\n")
	equal(t, "the second sandbox runs", running(second), false)
}

func TestAWorkspaceOverItsLimitIsSavedAgainOnceItIsCleaned(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--workspace-size", "1MiB")
	s := r.session()
	s.turn("$ truncate -s 1M a b")
	r.awaitCheckpoints()
	failure := s.history().of("session.error").last().Get("error.message").Str
	contains(t, failure, "not checkpointed", "holds 2 MiB", "limit is 1 MiB")

	s.turn("$ rm a; echo kept >b")
	contains(t, r.told(), "your work is not being saved", "holds 2 MiB")
	equal(t, "the errors", len(s.awaitCheckpoint().of("session.error")), 0)
	r.loseSandboxes()
	s.reconnect()
	equal(t, "the workspace", s.output("ls; cat b"), "b\nkept\n")
}

// fill ends a turn with a checkpoint that takes a while.
const fill = "$ head -c 30M /dev/urandom >big"

func TestDeletingDuringACheckpointLeavesNothing(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	marker := s.background()
	s.turn(fill)
	equal(t, "blobs are stored", r.storedBlobs() > 0, true)
	r.do("DELETE "+s.path, nil)
	eventually(t, "the end of the sandbox and its blobs", func() bool {
		return !running(marker) && !exists(s.folder()) && r.storedBlobs() == 0
	})
	left, err := filepath.Glob(filepath.Join(filepath.Dir(s.folder()), "*"))
	must(t, err)
	left = slices.DeleteFunc(left, func(path string) bool { return filepath.Base(path) == "host-etc" }) // all sandboxes share it
	equal(t, "the folders left", len(left), 0)
}

func TestArchivingDuringACheckpointStopsTheSandbox(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	marker := s.background()
	s.turn(fill)
	r.post(s.path+"/archive", nil)
	eventually(t, "the sandbox's end", func() bool { return !running(marker) })
	equal(t, "the checkpoint was finished", r.storedBlobs() > 30, true)
}
