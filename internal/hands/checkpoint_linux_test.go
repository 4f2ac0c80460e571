package hands_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/sandbox"
)

func (w *bench) bash(command string) {
	w.Helper()
	input, err := json.Marshal(map[string]string{"command": command})
	w.must(err)
	result, err := w.link.Execute(w.Context(), sandbox.Call{ID: command, Name: "bash", Input: input, Session: "test"})
	if err != nil || result.IsError {
		w.Fatalf("%s: %+v, %v", command, result, err)
	}
}

func TestASandboxsLargeWorkspaceIsNotWalkedForNothing(t *testing.T) {
	t.Parallel()
	w := newBench(t)
	var fs unix.Statfs_t
	w.must(unix.Statfs(w.dir, &fs))
	if !slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC}, uint32(fs.Type)) {
		t.Skip("the temporary folder's file system is always walked")
	}
	w.bash("mkdir many; touch many/{1..1000}; sleep 1000 >log 2>&1 & until grep -qx sleep /proc/$!/comm; do :; done")
	w.save()
	w.save() // which sets the watches
	opens, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	w.must(err)
	defer unix.Close(opens)
	_, err = unix.InotifyAddWatch(opens, filepath.Join(w.dir, w.lease.Sandbox, "workspace", "many"), unix.IN_OPEN)
	w.must(err)

	w.bash("cat log; echo elsewhere >/tmp/file; ! ln log /tmp/link")
	before := w.root
	w.save()
	if n, _ := unix.Read(opens, make([]byte, 1024)); n > 0 || w.root != before {
		t.Error("a save with no change walked")
	}

	// Opening is no event, and what is open could be mapped and written with none.
	w.bash("exec 5<>/mnt/user/many/1")
	_, _ = unix.Read(opens, make([]byte, 1024))
	w.save()
	if n, _ := unix.Read(opens, make([]byte, 1024)); n <= 0 {
		t.Error("a writer by way of the workspace's other mount went unnoticed")
	}

	w.bash("echo new >many/500")
	w.save()
	if w.root == before {
		t.Error("a change was missed")
	}
}
