//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/wakeful/wakeful/internal/testing/s3test"
	"github.com/wakeful/wakeful/internal/testing/storetest"
)

// clustered gives a rig a PostgreSQL database, and keys that its peers can share.
func (r *rig) clustered() *rig {
	r.t.Helper()
	if r.env["WAKEFUL_DATABASE"] == "" {
		r.env["WAKEFUL_DATABASE"] = storetest.Postgres(r.t)
	}
	r.env["WAKEFUL_API_KEY"] = "the-key-of-the-whole-cluster"
	r.env["WAKEFUL_VAULT_KEY"] = "dGhlIHZhdWx0IGtleSBvZiB0aGUgY2x1c3RlciAgICA="
	return r
}

// peer returns another node, with a home of its own, that is not serving yet.
func (r *rig) peer() *rig {
	p := &rig{t: r.t, home: r.t.TempDir(), env: maps.Clone(r.env), model: r.model, http: r.http}
	p.data = dataIn(p.home)
	p.env["HOME"] = p.home
	r.t.Cleanup(p.destroySandboxes)
	return p
}

// via returns the session as a client of another node has it, with a stream that goes on from this one's.
func (s *session) via(node *rig) *session {
	s.t.Helper()
	there := &session{rig: node, id: s.id, path: s.path}
	there.stream = there.watch(s.lastID)
	return there
}

func (r *rig) useBucket() *s3test.Bucket {
	r.t.Helper()
	b := s3test.New(r.t)
	r.env["WAKEFUL_BLOBS"] = b.URL
	r.env["WAKEFUL_S3_ACCESS_KEY"] = b.AccessKey
	r.env["WAKEFUL_S3_SECRET_KEY"] = b.SecretKey
	return b
}

// cannotServe checks that a server does not start, and says why.
func (r *rig) cannotServe(why string, flags ...string) {
	r.t.Helper()
	p := r.wakeful(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	p.await(why)
	equal(r.t, "the exit status", p.wait(), 1)
}

// freeze returns once the server has stopped. Its threads run on for a moment after the signal.
func (r *rig) freeze() {
	r.t.Helper()
	must(r.t, r.server.cmd.Process.Signal(syscall.SIGSTOP))
	eventually(r.t, "the server to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", r.server.cmd.Process.Pid))
		return slices.ContainsFunc(threads, func(path string) bool { // the first to stop has told the rest
			stat, _ := os.ReadFile(path)
			return strings.Contains(string(stat), ") T ")
		})
	})
}

func (r *rig) awaitReady() {
	r.t.Helper()
	eventually(r.t, "the node's return", func() bool {
		_, err := r.try("GET /readyz", nil)
		return err == nil
	})
}

// awaitCheckpoints waits until no session has work left, which includes its checkpoint.
func (r *rig) awaitCheckpoints() {
	r.t.Helper()
	eventually(r.t, "the checkpoints", func() bool { return r.storedRows("sessions WHERE needs_brain") == 0 })
}
