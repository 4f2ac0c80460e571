//go:build linux

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/quota/disk"
	"github.com/wakeful/wakeful/internal/testing/testsize"
)

// onTinyDisk returns a rig that is not serving yet, whose data and SQLite database have a disk of their own.
func onTinyDisk(t *testing.T, size string) *rig {
	t.Helper()
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Skip("a small disk takes root:", err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	r := newRig(t)
	r.data = filepath.Join(dir, "data")
	r.env["WAKEFUL_DATA"] = r.data
	r.env["WAKEFUL_DATABASE"] = ""
	return r
}

// fillDisk takes every free block of the rig's disk, as another program would. It returns the file that has them.
func (r *rig) fillDisk() string {
	r.t.Helper()
	file, err := os.OpenFile(filepath.Join(r.data, "..", "filler"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(r.t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		r.t.Fatal(err)
	}
	return file.Name()
}

func (r *rig) usedBytes() int64 { return r.get("/wakeful/v1/storage").Get("used_bytes").Int() }

// withLargeLog returns an idle session that has stored about so many MB, and asked no model.
func (r *rig) withLargeLog(megabytes int) *session {
	s := r.session()
	for range megabytes {
		// The call fails, and its input is logged all the same.
		r.post(s.hands()+"/main/execute", obj{"name": "write", "input": obj{"file_path": "/", "content": strings.Repeat("canary! ", 125_000)}})
	}
	return s
}

func TestInterruptDeleteAndRestartWorkOnADiskThatSomethingElseHasFilled(t *testing.T) {
	t.Parallel()
	r := onTinyDisk(t, testsize.Pick("64m", "480m")).serve()
	large := r.withLargeLog(testsize.Pick(20, 300))
	busy := r.session()
	busy.send(message("$ touch started; sleep 1000"))
	busy.awaitFile("started")

	// A clean stop empties the write-ahead log, so that no room is left even in there.
	r.server.signal(syscall.SIGTERM)
	r.fillDisk()
	r.serve()
	r.fillDisk()
	busy = r.attach(busy.id)
	r.refuses(503, "disk is full", "POST "+busy.path+"/events", batch(message("more")))
	r.refuses(503, "disk is full", "POST /v1/environments", obj{"name": "late"})
	busy.send(obj{"type": "user.interrupt"})
	busy.until("session.status_idle")

	r.server.signal(syscall.SIGKILL)
	r.fillDisk()
	r.serve()
	r.fillDisk()
	r.do("DELETE "+large.path, nil)
	r.refuses(404, "there is no", "GET "+large.path, nil)
	r.server.signal(syscall.SIGKILL)
	r.serve()

	eventually(t, "the deleted session's room and its bytes to leave the files", func() bool {
		space, err := disk.Stat(r.data)
		must(t, err)
		if space.Bytes.Full() {
			return false
		}
		database := filepath.Join(r.data, "wakeful.db")
		return !strings.Contains(readFile(t, database)+readFile(t, database+"-wal"), "canary!")
	})
	eventually(t, "the spare to be whole again", func() bool {
		space, err := disk.Stat(r.data)
		must(t, err)
		info, err := os.Stat(filepath.Join(r.data, "spare"))
		return err == nil && info.Size() == space.Bytes.SpareSize() && !space.Bytes.Full()
	})
	equal(t, "the next turn", r.attach(busy.id).turn("hello").answer() != "", true)
}

func TestATurnWaitsOnAFullDiskAndGoesOnByItself(t *testing.T) {
	t.Parallel()
	r := onTinyDisk(t, "64m").serve()
	s := r.session()
	s.send(message("$ touch started; until [ -e go ]; do sleep 0.02; done"))
	s.awaitFile("started")
	filler := r.fillDisk()
	writeFile(t, s.file("go"), "")
	s.until("agent.tool_result")
	r.server.await("turns wait for room")
	equal(t, "the answers on a full disk", len(s.history().of("agent.message")), 0)

	must(t, os.Remove(filler))
	s.untilIdle("end_turn")
}

func TestUploadsAndLargeMessagesStayOutOfTheReserve(t *testing.T) {
	t.Parallel()
	r := onTinyDisk(t, "64m").serve()
	s := r.session()
	s.turn("hello")
	filler := r.fillDisk()
	info, err := os.Stat(filler)
	must(t, err)
	must(t, os.Truncate(filler, info.Size()-14<<20)) // the reserve is 16 MiB

	body, contentType := form([3]string{"file", "a.txt", "text"})
	r.refuses(503, "nearly full", "POST /v1/files", body, contentType)
	body, contentType = form([3]string{"files", "large/data", strings.Repeat("x", 100_000)})
	r.refuses(503, "nearly full", "POST /v1/skills", body, contentType)
	r.refuses(503, "nearly full", "POST /wakeful"+s.path+"/fork", obj{})
	r.refuses(503, "nearly full", "POST "+s.path+"/events", batch(message(strings.Repeat("x", 1<<20))))
	contains(t, s.sh("echo kept > /mnt/session/outputs/result"), "is not saved", "nearly full")

	must(t, os.Remove(filler))
	s.sh("true")
	equal(t, "the outputs", s.outputs(), map[string]string{"result": "kept\n"})
}

func TestPastItsQuotaAWorkspaceCanReadStopAndDelete(t *testing.T) {
	t.Parallel()
	operator := newRig(t).serve("--storage-quota", "2MiB")
	r := operator.as(operator.post("/wakeful/v1/keys", obj{"workspace": "team"}).Get("secret").Str)
	r.data = operator.data
	r.env = operator.env
	has(t, r.get("/wakeful/v1/storage"), obj{"workspace": "team", "used_bytes": 0, "quota_bytes": 2 << 20, "default_quota": true})
	fileID := r.upload("notes.txt", "kept")
	once := option.WithHeader("Idempotency-Key", "before")
	environment := r.post("/v1/environments", obj{"name": "e"}, once)
	deployment := r.deploy(obj{"schedule": leapDays})
	waiting := r.session()
	waiting.send(message("$ touch started; sleep 1000"))
	waiting.awaitFile("started")

	// The call's output is stored whole, and the turn ends before it can add more.
	s := r.session()
	s.send(message("$ head -c 2200000 /dev/urandom > /mnt/session/outputs/large"))
	events := s.until("session.status_idle")
	contains(t, events.of("session.error").last().Get("error.message").Str, "storage quota of 2.0 MiB")
	equal(t, "the stop", events.last().Get("stop_reason.type").Str, "retries_exhausted")
	equal(t, "the size of the output", len(s.outputs()["large"]), 2_200_000)

	const code = "storage_quota_exceeded"
	r.refuses(400, code, "POST "+s.path+"/events", batch(message("more")))
	r.refuses(400, code, "POST /v1/agents", obj{"name": "a", "model": "scripted"})
	r.refuses(400, code, "POST /v1/memory_stores", obj{"name": "m"})
	r.refuses(400, code, "POST /wakeful"+s.path+"/fork", obj{})
	r.refuses(400, code, "POST "+deployment.path+"/run", nil)
	r.passLeapDays()
	contains(t, deployment.awaitRun().Get("error.message").Str, "storage quota")
	has(t, r.get(deployment.path), obj{"status": "active"})
	r.refusesForm(code, "/v1/files", [3]string{"file", "a.txt", "text"})

	equal(t, "a repeated request", r.post("/v1/environments", obj{"name": "e"}, once).Raw, environment.Raw)
	equal(t, "the file", r.download(fileID), "kept")
	contains(t, s.operate("main", "ls /mnt/session/outputs"), "large")
	r.post(deployment.path+"/pause", nil)
	// So far past the quota, not even the sandbox's new files can be saved.
	writeFile(t, s.file("unsaved"), "text")
	operator.post("/wakeful/v1/workspaces/team/storage", obj{"quota_bytes": 1 << 20})
	contains(t, s.export(), "/mnt/session/outputs/large")
	waiting.send(obj{"type": "user.interrupt"})
	waiting.until("session.status_idle")
	r.post(waiting.path+"/archive", nil)
	operator.session().stillWorks()

	r.do("DELETE "+s.path, nil)
	eventually(t, "the session's bytes to be counted no more", func() bool { return r.usedBytes() < 200_000 })
	r.session().stillWorks()
}

func TestTheOperatorSetsAndSeesQuotas(t *testing.T) {
	t.Parallel()
	r := start(t)
	team := r.as(r.post("/wakeful/v1/keys", obj{"workspace": "team"}).Get("secret").Str)
	printed := func(args ...string) string {
		p := r.wakeful(append([]string{"storage"}, args...)...)
		p.wait()
		return strings.Join(strings.Fields(p.stdout.String()+p.stderr.String()), " ")
	}
	contains(t, printed("quota", "team", "5GiB"), "team may store 5.0 GiB")
	has(t, team.get("/wakeful/v1/storage"), obj{"quota_bytes": 5 << 30, "default_quota": false})
	contains(t, printed("show", "--all"), "default ", " 100 GiB team 0 B 5.0 GiB")
	lacks(t, printed("show"), "team")
	contains(t, printed("quota", "team", "50"), "at least", "1 MiB")
	contains(t, printed("quota", "nobody", "5GiB"), "no workspace")
	r.refuses(400, "quota_bytes", "POST /wakeful/v1/workspaces/team/storage", obj{})
	contains(t, printed("quota", "team", "default"), "100 GiB")
}

func TestAReleasesDataIsCountedAsItIsMigrated(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(fixtures, "*.zip"))
	must(t, err)
	r := newRig(t)
	r.unpackFixture(files[0])
	p := r.wakeful("storage", "show", "--all", "--json")
	equal(t, "the exit status", p.wait(), 0)
	var counted, stored int64
	for _, used := range gjson.Get(p.stdout.String(), "#.used_bytes").Array() {
		counted += used.Int()
	}
	db := r.openDatabase("ro")
	defer db.Close()
	must(t, db.QueryRow(`SELECT
		(SELECT sum(length(CAST(coalesce(body, '') || coalesce(private, '') AS BLOB))) FROM entries) +
		(SELECT sum(length(data)) FROM blob_contents WHERE workspace_id IN (SELECT id FROM workspaces))`).Scan(&stored))
	info, err := os.Stat(filepath.Join(r.data, "wakeful.db"))
	must(t, err)
	if counted < stored || counted > info.Size() {
		t.Errorf("%d bytes are counted; the logs and blobs alone have %d, and the file has %d", counted, stored, info.Size())
	}
}
