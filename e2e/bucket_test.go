//go:build linux

package e2e

import (
	"crypto/rand"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/storetest"
)

func TestBlobsInABucket(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	bucket := r.useBucket()
	content := strings.Repeat(rand.Text(), 100_000)
	file := r.serve().upload("large", content)
	s := r.session()
	s.turn("$ echo kept >note; echo made >/mnt/session/outputs/report")
	r.awaitCheckpoints()
	equal(t, "blobs in the database", r.storedRows("blob_contents WHERE object = ''"), 0)
	eventually(t, "an object for each blob", func() bool { return len(bucket.Objects()) == r.storedRows("blob_contents") })

	r.server.signal(syscall.SIGTERM)
	r.destroySandboxes()
	r.env["WAKEFUL_BLOBS"] = ""
	r.cannotServe("name it with --blobs")
	doctor := r.wakeful("doctor")
	equal(t, "the doctor's exit status", doctor.wait(), 1)
	contains(t, doctor.stdout.String(), "name it with --blobs")
	r.cannotServe("the bucket and prefix that the database has been used with", "--blobs", strings.Replace(bucket.URL, "prefix", "other", 1))
	r.serve("--blobs", bucket.URL)
	s.reconnect()
	contains(t, s.sh("cat note"), "kept")
	equal(t, "the outputs", s.outputs(), map[string]string{"report": "made\n"})
	r.awaitCheckpoints()

	bucket.Away.Store(true)
	body, contentType := form([3]string{"file", "other", "never stored"})
	r.refuses(503, "blob store cannot be reached", "POST /v1/files", body, contentType)
	r.refuses(503, "blob store cannot be reached", "GET /v1/files/"+file+"/content", nil)
	r.server.await("blob store cannot be reached")
	r.get("/readyz")
	bucket.Away.Store(false)
	equal(t, "the file is whole", r.download(file) == content, true)
	r.server.await("storage is back")

	r.do("DELETE "+s.path, nil)
	r.do("DELETE /v1/files/"+file, nil)
	eventually(t, "the objects' removal", func() bool { return len(bucket.Objects()) == 0 })
	lacks(t, r.server.stderr.String(), bucket.SecretKey)
}

func TestAnEmbeddedInstallationMovesToPostgreSQLAndS3(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	r := onSQLite(t)
	file, notes := r.upload("data.csv", "a,b\n"), r.memory("notes", "/full.md", "remembered \u00e9", "/empty.md", "")
	vault, _ := r.vaultWith(secretFor("TOKEN", "a-secret", "example.com"))
	member, _ := r.newKey(obj{"workspace": "acme"})
	member.environment()
	idle, busy := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}}), r.session()
	idle.turn("$ echo kept >note")
	r.awaitCheckpoints()
	busy.startGated("; echo after")
	history, memories := idle.history().raw(), notes.contents()

	r.env["WAKEFUL_DATABASE"] = database
	bucket := r.useBucket()
	fails := func(why string) {
		t.Helper()
		p := r.wakeful("migrate")
		equal(t, "the exit status", p.wait(), 1)
		contains(t, p.stderr.String(), why)
	}
	fails("another Wakeful server")
	r.server.signal(syscall.SIGTERM)

	// One that was cut short keeps servers away, and can be made again.
	other := r.peer()
	other.env["WAKEFUL_BLOBS"] = ""
	other.serve().server.signal(syscall.SIGTERM)
	fails("name an empty one")
	storetest.Exec(t, database, `CREATE TABLE unfinished_copy (name TEXT)`)
	r.cannotServe("has not finished")
	moved := r.wakeful("migrate")
	equal(t, "the exit status", moved.wait(), 0)
	contains(t, moved.stderr.String()+moved.stdout.String(), " 2  sessions\n", "The copy is verified")
	equal(t, "the objects", len(bucket.Objects()), r.storedRows("blob_contents"))

	r.serve()
	equal(t, "the history", idle.history().raw(), history)
	equal(t, "the file", r.download(file), "a,b\n")
	equal(t, "the memories", notes.contents(), memories)
	equal(t, "another tenant's environments", len(member.all("/v1/environments")), 1)
	busy.reconnect()
	writeFile(t, busy.file("go"), "")
	equal(t, "the command that ran throughout", busy.untilIdle("end_turn").of("agent.tool_result").texts(), []string{"before\nafter\n"})

	r.awaitCheckpoints()
	r.server.signal(syscall.SIGTERM)
	other = r.peer()
	other.env["WAKEFUL_API_KEY"] = r.key
	other.env["WAKEFUL_VAULT_KEY"] = strings.TrimSpace(readFile(t, r.keyFile()))
	contains(t, other.serve().attach(idle.id).sh("cat note; echo $TOKEN"), "kept\nwakeful_placeholder")
}
