package guard

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSharedMappingsCountOnceAtTheirLength(t *testing.T) {
	const size = 37 << 20
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(memory) //nolint:errcheck // it was mapped just now
	// This splits it over three lines.
	if err := unix.Mprotect(memory[page:2*page], unix.PROT_READ); err != nil {
		t.Fatal(err)
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Fatal(err)
	}
	var total int64
	for _, extent := range sharedMappings(string(maps)) {
		total += extent
	}
	if total != size {
		t.Errorf("got %d bytes, want %d", total, size)
	}
}

// A process chooses the names in its maps, and must not make its count negative.
func FuzzSharedMappings(f *testing.F) {
	f.Add("7f00-8f00 rw-s 00000000 00:01 12 /dev/zero (deleted)\n")
	f.Add("0-1000 rw-s fffffffffffff000 00:01 13 /memfd:a b (deleted)\n")
	f.Fuzz(func(t *testing.T, maps string) {
		for inode, extent := range sharedMappings(maps) {
			if extent < 0 || extent > 1<<44 {
				t.Errorf("inode %d extends over %d bytes", inode, extent)
			}
		}
	})
}
