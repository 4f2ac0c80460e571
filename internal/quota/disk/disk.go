// Package disk says how much room a file system has, and who may use the last of it.
//
// The reserve is the part that is kept for the log and for deleting. Blobs stop
// at the reserve, and a sandbox that holds much stops well before it, so that
// whoever fills the disk is stopped while everybody else can still work.
package disk

import (
	"os"
	"syscall"
)

const (
	maxReservedBytes = 256 << 20
	maxReservedFiles = 1 << 16
)

// Room is a file system's supply of bytes, or of inodes. All of it is zero
// where the file system sets no limit.
type Room struct {
	Size    int64
	Free    int64 // for an ordinary user
	Reserve int64 // a quarter of a small disk, and 256 MiB or 65,536 inodes of a large one
}

// Space is the state of a file system.
type Space struct {
	Bytes Room
	Files Room
}

// Stat returns the space of the file system that holds path.
func Stat(path string) (Space, error) {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(path, &fs); err != nil {
		return Space{}, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	return Space{
		Bytes: roomOf(fs.Blocks, fs.Bavail, blockSize(&fs), maxReservedBytes),
		Files: roomOf(fs.Files, fs.Ffree, 1, maxReservedFiles),
	}, nil
}

func roomOf(total, free, unit, maxReserved uint64) Room {
	// Some network file systems report the largest number there is.
	most := (1 << 60) / max(unit, 1)
	size := min(total, most) * unit
	return Room{
		Size:    int64(size),
		Free:    int64(min(free, most) * unit),
		Reserve: int64(min(size/4, maxReserved)),
	}
}

// InReserve reports whether only the reserve is left.
func (r Room) InReserve() bool { return r.Free < r.Reserve }

// Floor returns how much must stay free for a sandbox that holds this much to grow. The more
// a sandbox holds, the sooner it stops, so a sandbox that has filled the disk leaves room
// for other sandboxes and their checkpoints. A sandbox that holds almost nothing may use
// half of the reserve.
func (r Room) Floor(held int64) int64 {
	if held < r.Reserve/16 {
		return r.LowestFloor()
	}
	return min(r.Reserve+held/4, r.HighestFloor())
}

// LowestFloor is the free room that no sandbox may use.
func (r Room) LowestFloor() int64 { return r.Reserve / 2 }

// HighestFloor is the free room above which every sandbox may grow.
func (r Room) HighestFloor() int64 { return 2 * r.Reserve }
