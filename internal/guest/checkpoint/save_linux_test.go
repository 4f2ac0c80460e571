package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func (r *rig) sendsAtMost(what string, mostBlobs, mostBytes int) {
	r.Helper()
	if blobs, bytes := r.save(); blobs > mostBlobs || bytes > mostBytes {
		r.Errorf("%s sent %d blobs and %d bytes, want at most %d and %d", what, blobs, bytes, mostBlobs, mostBytes)
	}
}

func TestOneChangeInAHugeFolderSendsAFewSmallNodes(t *testing.T) {
	r := newRig(t)
	for i := range 5000 {
		r.write(fmt.Sprint("huge/", i), nil)
	}
	r.save()
	for _, forget := range []func(){func() {}, r.restart} {
		forget()
		r.sendsAtMost("no change", 0, 0)
		r.write("huge/2500", noise(1, 10))
		forget()
		r.sendsAtMost("a change", 6, 20<<10)
		must(t, os.Rename(r.at("huge/2500"), r.at("huge/0")))
		forget()
		r.sendsAtMost("a removal", 9, 30<<10)
	}
	r.roundTrip()
}

func TestContentIsSentOnce(t *testing.T) {
	r := newRig(t)
	data := noise(1, 5*maxChunk+10)
	r.write("a/log", data[:5*maxChunk+5])
	r.save()

	r.write("a/log", data)
	r.restart()
	r.sendsAtMost("an append", 5, 12_000)
	r.sendsAtMost("no change", 0, 0)
	r.write("copy", data)
	r.sendsAtMost("a copy", 2, 1000)
	r.write("start", data[:maxChunk])
	r.sendsAtMost("a copy of the start, whose end is cut anew", 6, 40_000)
	r = r.roundTrip()
	must(t, os.Rename(r.at("a"), r.at("b")))
	r.sendsAtMost("a move after a restore", 3, 1000)
	r = r.roundTrip()
	r.restart()
	r.sendsAtMost("a restore", 3, 1000)
}

func TestAnUnchangedFileIsNotOpened(t *testing.T) {
	r := newRig(t)
	r.write("file", []byte("text"))
	r.save()
	r.restart()

	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	defer unix.Close(events)
	_, err = unix.InotifyAddWatch(events, r.at("file"), unix.IN_OPEN)
	must(t, err)
	r.save()
	if n, _ := unix.Read(events, make([]byte, 1024)); n > 0 {
		t.Error("it was opened")
	}
}

func TestASparseFileWithTwoLevelsOfIndexesStaysSparse(t *testing.T) {
	r := newRig(t)
	const size = fanout*maxChunk + 1
	r.write("sparse", []byte("start"))
	must(t, os.Truncate(r.at("sparse"), size))
	r.sendsAtMost("a sparse file", 9, maxChunk+100_000)
	var st unix.Stat_t
	must(t, unix.Stat(r.clone().at("sparse"), &st))
	if st.Size != size || st.Blocks*512 > 4*maxChunk {
		t.Errorf("it has %d bytes in %d blocks", st.Size, st.Blocks)
	}
}

func (r *rig) isTooLarge(words ...string) {
	r.Helper()
	_, err := r.trySave()
	for _, word := range words {
		if !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), word) {
			r.Fatalf("got %v, want %q in ErrTooLarge", err, word)
		}
	}
}

func TestTheSizeLimit(t *testing.T) {
	r := newRig(t)
	r.limit = 16 << 20
	r.write("a", noise(1, 12<<20))
	r.write("b", noise(2, 4<<20))
	r.write("c", noise(3, 1<<20))
	r.isTooLarge("holds 17 MiB", "limit is 16 MiB")
	if _, bytes := r.store.Received(); bytes > measureAfter {
		t.Errorf("%d bytes were sent first", bytes)
	}
	must(t, os.Remove(r.at("c")))
	if s, err := r.trySave(); err != nil || s.Files != 2 || s.Bytes != r.limit {
		t.Fatalf("at the limit: %+v, %v", s, err)
	}
	r.write("0", noise(4, 1<<20))
	r.write("z", noise(5, 1<<20))
	r.isTooLarge("holds 18 MiB")
}

func TestTheLimitOnEntries(t *testing.T) {
	r := newRig(t)
	r.limit = 1 << 20
	for i := range 1024 {
		r.write(fmt.Sprintf("%0255d", i), noise(uint64(i), 1024))
	}
	r.save()
	r.write("one more", nil)
	r.isTooLarge("1025 files", "limit is 1024")
}

func TestTheLimitOnDepth(t *testing.T) {
	r, name := newRig(t), strings.Repeat("d", 100)
	dir, err := os.OpenRoot(r.path)
	must(t, err)
	for range maxDepth {
		defer dir.Close()
		must(t, dir.Mkdir(name, 0o755))
		dir, err = dir.OpenRoot(name)
		must(t, err)
	}
	defer dir.Close()
	must(t, dir.WriteFile("file", noise(1, maxChunk+1), 0o644))
	r.save()
	r.restart()
	r.sendsAtMost("no change", 0, 0)
	r.roundTrip()

	must(t, dir.Mkdir(name, 0o755))
	r.isTooLarge("256 deep")
}
