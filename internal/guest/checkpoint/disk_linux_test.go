package checkpoint

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestASecondWriteToAMappedPageIsSaved(t *testing.T) {
	r := newRig(t)
	r.write("file", make([]byte, 4096))
	file, err := os.OpenFile(r.at("file"), os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	copy(page, "old")
	r.save()
	copy(page, "NEW")
	must(t, unix.Msync(page, unix.MS_SYNC))
	must(t, unix.Munmap(page))
	r.save()
	r.roundTrip()
}

func TestHardLinksCountOnceAndComeBackAsLinks(t *testing.T) {
	r := newRig(t)
	r.limit = 8 << 20
	r.write("a/file", noise(1, 5<<20))
	must(t, os.Link(r.at("a/file"), r.at("b")))
	must(t, os.Link(r.at("a/file"), r.at("c")))
	must(t, os.Chmod(r.at("a"), 0o500))
	r.save()
	r.restart()
	r.sendsAtMost("no change", 0, 0)

	r = r.roundTrip()
	var st unix.Stat_t
	must(t, unix.Stat(r.at("c"), &st))
	if st.Nlink != 3 {
		t.Errorf("it has %d names", st.Nlink)
	}
	must(t, os.Chmod(r.at("a"), 0o700))
	must(t, os.RemoveAll(r.at("a")))
	r.sendsAtMost("losing the first name", 3, 1000)
	r.write("c", []byte("changed"))
	r.save()
	r.roundTrip()
}

func TestAHoleIsNotRead(t *testing.T) {
	r := newRig(t)
	r.write("file", nil)
	must(t, os.Truncate(r.at("file"), 4*maxChunk))
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	defer unix.Close(events)
	_, err = unix.InotifyAddWatch(events, r.at("file"), unix.IN_ACCESS)
	must(t, err)
	r.save()
	if n, _ := unix.Read(events, make([]byte, 1024)); n > 0 {
		t.Error("it was read")
	}

	file, err := os.OpenFile(r.at("file"), os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("between holes"), 2*maxChunk-5)
	must(t, err)
	r.save()
	r.roundTrip()
}

func TestMeasureCountsTheRoomOnDisk(t *testing.T) {
	r := newRig(t)
	r.write(strings.Repeat("a/", maxDepth+1)+"deep", nil)
	before := Measure(t.Context(), r.path).Bytes

	r.write("file", noise(1, 2<<20))
	for i := range 5 {
		must(t, os.Link(r.at("file"), r.at(fmt.Sprint("link", i))))
	}
	r.write("sparse", nil)
	must(t, os.Truncate(r.at("sparse"), 1<<30))
	if grown := Measure(t.Context(), r.path).Bytes - before; grown < 2<<20 || grown > 3<<20 {
		t.Errorf("it grew by %s, want 2 MiB", Size(grown))
	}
}
