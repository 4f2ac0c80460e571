//go:build linux

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/testing/testkube"
)

// restored returns a rig on a copy of the database, made as the manual says.
func (r *rig) restored() *rig {
	r.t.Helper()
	copied := r.peer()
	if database := r.env["WAKEFUL_DATABASE"]; database != "" {
		copied.env["WAKEFUL_DATABASE"] = storetest.Dump(r.t, database)
		return copied
	}
	file := filepath.Join(r.t.TempDir(), "backup")
	r.succeeds("backup", file)
	contains(r.t, copied.cli("restore", file), "wakeful resume --data")
	return copied
}

// shareKeys gives a rig keys that a copy of its database gets too.
func (r *rig) shareKeys() {
	r.env["WAKEFUL_API_KEY"] = "the-key-of-both-servers"
	r.env["WAKEFUL_VAULT_KEY"] = "dGhlIHZhdWx0IGtleSBvZiB0aGUgY2x1c3RlciAgICA="
}

func TestACopyLeavesItsOriginalsPodsAlone(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	cluster := testkube.Open(t)
	namespace := cluster.Namespace()
	cluster.Node(namespace, binary)
	flags := []string{
		"--sandbox", "kubernetes", "--kubernetes-config", cluster.Kubeconfig(), "--kubernetes-namespace", namespace,
		"--kubernetes-image", testkube.Image, "--kubernetes-hand-image", testkube.HandImage,
	}
	r := newRig(t)
	r.shareKeys()
	s := r.serve(flags...).session()
	s.sh("KEPT=yes; echo original >file")
	r.awaitCheckpoints()

	copied := r.restored().serve(flags...)
	twin := s.via(copied)
	contains(t, twin.sh("cat file; echo copy >file"), "original")
	contains(t, s.sh("cat file"), "original")
	copied.do("DELETE "+twin.path, nil)
	eventually(t, "the end of the copy's sandbox", func() bool { return copied.storedRows("sandboxes") == 0 })
	contains(t, s.sh("echo $KEPT"), "yes")
}

func TestARestoredCopyRepeatsNothingUntilItIsResumed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	hook := r.hook()
	r.shareKeys()
	hook.subscribe(r.serve(), "vault.created")
	hook.answers(failWith(http.StatusServiceUnavailable))
	vault := r.create("/v1/vaults", obj{"display_name": "announced"})
	r.awaitDelivery(hook, "attempts", "1")
	nightly, paused := r.deploy(obj{"schedule": leapDays}), r.deploy(nil)
	r.post(paused.path+"/pause", nil)
	waiting, interrupted := r.session(), r.session()
	waiting.startGated("")
	interrupted.startGated("")
	r.server.signal(os.Kill)
	r.passLeapDays()
	r.alter(`UPDATE deliveries SET due = 1`)

	copied := r.restored()
	_, said := copied.piped("", 0, "sessions", "list")
	contains(t, said, "wait for `wakeful resume`")
	hook.answers(nil)
	heard := len(hook.events())
	copied.serve().server.await("`wakeful resume` lets them go")
	has(t, copied.get(nightly.path), obj{"status": "paused"})
	equal(t, "the ticks to come", copied.storedRows("deployments WHERE due > 0"), 0)
	copied.refuses(400, "wakeful resume", "POST /wakeful/v1/sessions/"+waiting.id+"/hands/main/execute", obj{"name": "bash", "input": obj{"command": "true"}})

	equal(t, "that a held session exports", waiting.via(copied).export() != "", true)

	// What is asked of the copy itself is done, and gives the rest its chance to start.
	s := interrupted.via(copied)
	s.send(obj{"type": "user.interrupt"})
	s.until("session.status_idle")
	copied.session().turn("hello")
	has(t, copied.get(waiting.path), obj{"status": "running"})
	equal(t, "the deliveries", len(hook.events()), heard)
	equal(t, "the runs", len(copied.all(runsPath)), 0)

	contains(t, copied.cli("resume"), "Deployments: 1, webhooks: 1, unfinished turns: 1")
	waiting.via(copied).untilIdle("end_turn")
	equal(t, "the delivery", copied.awaitDelivery(hook, "state", "delivered").Get("event.data.id").Str, vault)
	has(t, copied.get(nightly.path), obj{"status": "active"})
	has(t, copied.get(paused.path), obj{"status": "paused"})
	equal(t, "the ticks to come", copied.storedRows("deployments WHERE due > 0"), 1)
	equal(t, "the runs of ticks that passed", len(copied.all(runsPath)), 0)
	contains(t, copied.cli("resume"), "Nothing was held")
}

func TestAKilledBackupLeavesNothingForGood(t *testing.T) {
	t.Parallel()
	r, folder := onSQLite(t), t.TempDir()
	isEmpty := func() bool {
		found, err := os.ReadDir(folder)
		must(t, err)
		return len(found) == 0
	}
	r.server.signal(os.Kill)
	killBackup := func() {
		// A database that is locked keeps the backup from finishing.
		db := r.openDatabase("rw")
		defer db.Close()
		_, err := db.ExecContext(t.Context(), `PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE`)
		must(t, err)
		backup := r.wakeful("backup", filepath.Join(folder, "killed"))
		eventually(t, "the partial file", func() bool {
			found, _ := filepath.Glob(filepath.Join(folder, "*", "wakeful.db"))
			return len(found) > 0
		})
		backup.signal(os.Kill)
	}

	killBackup()
	r.succeeds("backup", filepath.Join(t.TempDir(), "the next"))
	equal(t, "the next backup has removed it", isEmpty(), true)

	killBackup()
	r.serve()
	eventually(t, "the server to remove it", isEmpty)
}

func TestLostObjectsAreRepairedByWhatIsStoredNext(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	bucket := r.useBucket()
	file := r.serve().upload("note", "the same bytes")
	s := r.session()
	s.turn("$ echo first >one")
	r.awaitCheckpoints()
	for _, object := range bucket.Objects() {
		bucket.Lose(object)
	}
	r.restart(syscall.SIGTERM)

	r.refuses(500, "upload the same bytes again", "GET /v1/files/"+file+"/content", nil)
	r.upload("again", "the same bytes")
	equal(t, "the first file", r.download(file), "the same bytes")

	s.reconnect()
	s.turn("$ echo second >two")
	r.awaitCheckpoints()
	contains(t, s.fork(obj{}).sh("cat one two"), "first\nsecond\n")
}
