//go:build linux

package e2e

import (
	"crypto/rand"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/testing/storetest"
)

// onSQLite returns a serving rig with the embedded database, whatever -postgres says.
func onSQLite(t *testing.T) *rig {
	t.Helper()
	r := newRig(t)
	r.env["WAKEFUL_DATABASE"] = ""
	return r.serve()
}

// health returns the answer of /healthz.
func (r *rig) health() (_ *http.Response, body string) {
	r.t.Helper()
	resp, err := r.http.Get(r.url + "/healthz")
	must(r.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(r.t, err)
	return resp, string(data)
}

func (r *rig) awaitHealth() {
	r.t.Helper()
	eventually(r.t, "storage to be back", func() bool {
		_, body := r.health() //nolint:bodyclose // health has closed it
		return body == `{"status":"ok"}`
	})
}

// survivesOutage has a command finish while storage is unavailable.
func survivesOutage(t *testing.T, r *rig, cause string, begin, end func()) {
	s := r.session()
	s.send(message("$ echo ran >> runs; until [ -e go ]; do sleep 0.02; done; echo finished; touch over"))
	events := s.until(closes)
	s.awaitFile("runs")

	begin()
	writeFile(t, s.file("go"), "")
	s.awaitFile("over")
	key := option.WithHeader("Idempotency-Key", "once")
	for range 20 {
		r.refuses(503, cause, "POST /v1/environments", obj{"name": "late"}, key)
	}
	resp, body := r.health() //nolint:bodyclose // health has closed it
	equal(t, "the health", []string{resp.Status, resp.Header.Get("X-Should-Retry")}, []string{"503 Service Unavailable", "true"})
	contains(t, body, cause)
	r.server.await("cannot write a session's log")

	end()
	events = append(events, s.untilIdle("end_turn")...) // on the same stream, with no client's help
	r.awaitHealth()
	equal(t, "the results", events.of("agent.tool_result").texts(), []string{"finished\n"})
	equal(t, "the runs", readFile(t, s.file("runs")), "ran\n")
	equal(t, "the history", s.history().raw(), events.raw())
	r.post("/v1/environments", obj{"name": "late"}, key)
	equal(t, "the environments", r.all("/v1/environments").each("name"), []string{"late", "tests"})
	s.stillWorks()

	r.server.await("storage is back")
	if log := r.server.stderr.String(); strings.Count(log, "level=ERROR")+strings.Count(log, "level=WARN") > 5 {
		t.Error("the log was flooded")
	}
}

func TestWorkResumesWhenTheDiskHasRoomAgain(t *testing.T) {
	t.Parallel()
	r := onSQLite(t)
	pid := r.server.cmd.Process.Pid
	var usual unix.Rlimit
	survivesOutage(t, r, "may be full",
		func() {
			must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &usual))
			must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 0, Max: usual.Max}, nil))
		},
		func() { must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &usual, nil)) })
}

func TestACheckpointThatDoesNotFitLeavesRoomForTheLog(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=64m"); err != nil {
		t.Skip("a small disk takes root:", err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	r := newRig(t)
	r.data = disk
	r.env["WAKEFUL_DATA"] = disk
	r.env["WAKEFUL_DATABASE"] = ""
	s := r.serve().session()

	s.turn("$ head -c 36M /dev/urandom >large")
	contains(t, s.until("session.error").last().Get("error.message").Str, "not checkpointed", "disk is nearly full")
	eventually(t, "the failed checkpoint's room to come back", func() bool {
		var room unix.Statfs_t
		must(t, unix.Statfs(disk, &room))
		spare, err := os.Stat(filepath.Join(disk, "spare"))
		return err == nil && int64(room.Bavail)*room.Bsize+spare.Size() > 24<<20
	})
	s.stillWorks()
	r.do("DELETE "+s.path, nil)
}

func TestBytesThatAreNotText(t *testing.T) {
	t.Parallel()
	for engine, database := range map[string]func(testing.TB) string{"sqlite": func(testing.TB) string { return "" }, "postgres": storetest.Postgres} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.env["WAKEFUL_DATABASE"] = database(t)
			s := r.serve().session()
			events := s.turn(`$ printf 'a\0b\342c'`)
			equal(t, "the history", s.history().raw(), events.raw())
			contains(t, events.of("agent.tool_result").texts()[0], "a", "b\uFFFDc")
			s.turn("a zero \x00 byte")
			contains(t, encode(s.history().texts()), `a zero \u0000 byte`)

			for _, id := range []string{"x%00", "x%E2"} {
				for _, route := range []string{"GET /v1/agents/", "GET /v1/sessions/", "DELETE /v1/sessions/", "DELETE /v1/environments/"} {
					r.refuses(404, "there is no", route+id, nil)
				}
				r.refuses(400, "agent_id", "GET /v1/sessions?agent_id="+id, nil)
			}
			r.refuses(404, "there is no", "POST /v1/sessions", obj{"agent": "x\x00", "environment_id": "x\x00"})
			r.refuses(400, "Idempotency-Key", "POST /v1/environments", obj{"name": "e"}, option.WithHeader("Idempotency-Key", "\xe2"))
		})
	}
}

func TestADeletedSessionLeavesNoBytes(t *testing.T) {
	t.Parallel()
	r := onSQLite(t)
	kept, s := r.session(), r.session()
	canary := rand.Text()
	kept.stillWorks()
	s.turn("$ echo " + canary + " | tee note; head -c 4000000 /dev/urandom > large")
	s.stillWorks() // its tool waits for the checkpoint
	r.post(s.path, obj{"title": canary}, option.WithHeader("Idempotency-Key", "title"))

	look := func() (size int, found bool) {
		_ = filepath.WalkDir(r.data, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && entry.Name() != "spare" {
				data, _ := os.ReadFile(path)                                                     // it may be gone by now
				if !strings.Contains(path, "/host-etc/") && !strings.Contains(path, "/trust/") { // copies of the host's files
					size += len(data)
				}
				found = found || strings.Contains(string(data), canary)
			}
			return nil
		})
		return size, found
	}
	_, found := look()
	equal(t, "the canary is there at first", found, true)

	r.do("DELETE "+s.path, nil)
	eventually(t, "the bytes to go", func() bool {
		size, found := look()
		return size < 1_000_000 && !found
	})
	kept.stillWorks()
}
