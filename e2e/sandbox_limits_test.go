//go:build linux

package e2e

import (
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/testing/testsize"
)

func TestACommandThatFillsTheDiskHarmsNobodyElse(t *testing.T) {
	t.Parallel()
	small := t.TempDir()
	if err := unix.Mount("tmpfs", small, "tmpfs", 0, testsize.Pick("size=200m", "size=400m")); err != nil {
		t.Skip("a small disk takes root:", err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(small, unix.MNT_DETACH)) })
	r := newRig(t)
	if r.env["WAKEFUL_SANDBOX"] == "none" {
		t.Skip("commands have no limits without a sandbox")
	}
	r.data = small
	r.env["WAKEFUL_DATA"] = small
	hog := r.serve().session()
	otherTenant, _ := r.newKey(obj{"workspace": "other", "role": "member"})
	neighbour := otherTenant.session()
	fill := func(source string) {
		t.Helper()
		result := hog.turn("$ head -c 1G " + source + " >big").of("agent.tool_result").last()
		has(t, result, obj{"is_error": true})
		contains(t, result.Get("content").Raw, "the disk is nearly full", "Remove files")
	}

	// The rig repeats no request, so a 503 anywhere fails the test.
	fill("/dev/zero")
	contains(t, neighbour.turn("$ head -c 1M /dev/urandom >file && echo wrote $?").answer(), "wrote 0")
	contains(t, hog.turn("$ rm big; head -c 20M /dev/zero >smaller && echo wrote $?").answer(), "wrote 0")

	fill("/dev/zero")
	hog.send(message("$ sleep 1000"))
	hog.until("agent.tool_use")
	hog.send(obj{"type": "user.interrupt"})
	hog.untilIdle("end_turn")
	equal(t, "the errors", len(hog.history().of("session.error"))+len(neighbour.history().of("session.error")), 0)

	if !*onPostgres {
		hog.turn("$ rm big")
		fill("/dev/urandom")
		// This does not compress, so the database on the same disk has no room for it.
		contains(t, hog.until("session.error").last().Get("error.message").Str, "disk is nearly full")
	}
	neighbour.stillWorks()

	r.restart(syscall.SIGKILL)
	r.do("DELETE "+hog.path, nil)
	eventually(t, "the room to come back", func() bool {
		var room unix.Statfs_t
		must(t, unix.Statfs(small, &room))
		return room.Bavail > room.Blocks*3/4
	})
}
