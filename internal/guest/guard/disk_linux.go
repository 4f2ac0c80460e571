package guard

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/quota/disk"
)

const (
	// Near its floor, a disk is checked at the shortest interval while it fills. The interval
	// grows to the quiet one while it does not.
	minDiskInterval   = time.Millisecond
	quietDiskInterval = 16 * time.Millisecond

	// steps is how many times, at most, a sandbox is measured while the disk loses a reserve's worth.
	steps = 64
	// A job can be blamed for a growth if it wrote at least 1/evidentShare of it.
	evidentShare = 16
	// bytesPerFile converts a count of files to bytes: creating a file takes longer than
	// writing this many bytes.
	bytesPerFile = 16 << 10
)

// A diskWatch ends jobs that would take the disk below the sandbox's floor, which
// [disk.Room.Floor] defines. Free space is cheap to read but shared with others,
// so only when that is low does it measure the sandbox, to see who is growing.
type diskWatch struct {
	guard    *Guard
	path     string
	folders  []string
	interval atomic.Int64 // the current minimum between checks, in nanoseconds

	mu           sync.Mutex
	bytes, files gauge
	last         disk.Space
}

// A gauge tracks the sandbox's use of a disk's bytes or inodes while they are low.
type gauge struct {
	measured bool
	held     int64
	peak     int64 // the most that has been free since the last measurement

	share  overrun // tracks held
	hidden overrun // tracks the whole disk's use, once below the lowest floor
}

func step(room disk.Room) int64 { return max(room.Reserve/steps, 1) }

// headroom returns how much more the disk may lose before the sandbox must be measured.
func (g *gauge) headroom(room disk.Room) int64 {
	switch {
	case room.Reserve == 0: // there is no limit
		return maxFillRate
	case room.Free >= room.HighestFloor():
		*g = gauge{}
		return room.Free - room.HighestFloor()
	case !g.measured:
		return -1
	}
	g.peak = max(g.peak, room.Free)
	lost := g.peak - room.Free
	// At worst all that is lost is this sandbox's, and its floor rises as it grows.
	aboveFloor := room.Free - max(room.Floor(g.held+lost), room.Reserve)
	return max(aboveFloor/2, step(room)-lost)
}

// isOver reports whether free space is below the sandbox's floor, as of the last
// measurement.
func (g *gauge) isOver(room disk.Room) bool { return g.measured && room.Free < room.Floor(g.held) }

func (w *diskWatch) space() disk.Space {
	space, _ := disk.Stat(w.path) // the zero space has no limits
	return space
}

func (w *diskWatch) headroom(space disk.Space) int64 {
	return min(w.bytes.headroom(space.Bytes), min(w.files.headroom(space.Files), maxFillRate)*bytesPerFile)
}

func (w *diskWatch) check(ctx context.Context) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	space := w.space()
	interval := minDiskInterval
	if space == w.last {
		interval = min(time.Duration(w.interval.Load())+minDiskInterval/4, quietDiskInterval)
	}
	w.last = space
	w.interval.Store(int64(interval))
	headroom := w.headroom(space)
	if headroom < 0 {
		w.enforce(ctx)
	}
	return intervalFor(headroom, interval)
}

// enforce measures the sandbox, and kills the job that is growing it past its share.
func (w *diskWatch) enforce(ctx context.Context) {
	held := w.measure(ctx)
	space := w.space()
	w.bytes.record(space.Bytes, held.Bytes)
	w.files.record(space.Files, held.Files)
	reason := w.explain(space) + " The last file that it wrote may be incomplete."
	w.bytes.enforce(w.guard, space.Bytes, 1, reason)
	w.files.enforce(w.guard, space.Files, bytesPerFile, reason)
}

func (g *gauge) record(room disk.Room, held int64) {
	g.measured = true
	g.held = held
	g.peak = room.Free
}

// enforce kills the job that is responsible for an overrun. unit is about how many bytes a
// job writes for each unit that room counts.
func (g *gauge) enforce(guard *Guard, room disk.Room, unit int64, reason string) {
	if !g.isOver(room) {
		g.share = overrun{}
		g.hidden = overrun{}
		return
	}
	grown := g.share.growth(guard, g.held)
	if grown > step(room)/2 {
		g.share.endWriter(guard, g.held, max(grown*unit/evidentShare, 1), true, reason)
		g.hidden = overrun{}
		return
	}
	if room.Free >= room.LowestFloor() {
		g.hidden = overrun{}
		return
	}
	// A measurement misses what is in a folder that cannot be listed. So below the lowest
	// floor, a job is blamed if it writes about as much as the disk loses.
	lost := g.hidden.growth(guard, -room.Free)
	if lost >= step(room) {
		g.hidden.endWriter(guard, -room.Free, max(lost*unit/2, 1), false, reason)
	}
}

// explain completes a sentence that ends in "because".
func (w *diskWatch) explain(space disk.Space) string {
	held, left := checkpoint.Size(w.bytes.held), checkpoint.Size(space.Bytes.Free)
	if w.files.isOver(space.Files) {
		held = fmt.Sprint(w.files.held, " files")
		left = fmt.Sprint("room for ", space.Files.Free)
	}
	return fmt.Sprintf("the disk is nearly full: this sandbox holds %s, and what is left (%s) is kept for the server and other sandboxes. Remove files to go on.", held, left)
}

// measure returns what the sandbox holds. Many files take long to count, so it
// pauses the commands if the disk goes on filling meanwhile.
func (w *diskWatch) measure(ctx context.Context) checkpoint.Summary {
	counted := make(chan checkpoint.Summary, 1)
	go func() { counted <- w.count(ctx) }()
	before := w.space()
	for {
		select {
		case held := <-counted:
			return held
		case <-time.After(minDiskInterval):
		}
		now := w.space()
		if before.Bytes.Free-now.Bytes.Free > step(now.Bytes) || before.Files.Free-now.Files.Free > step(now.Files) {
			resume := w.guard.pause()
			held := <-counted
			resume()
			return held
		}
	}
}

func (w *diskWatch) count(ctx context.Context) (held checkpoint.Summary) {
	for _, folder := range w.folders {
		one := checkpoint.Measure(ctx, folder)
		held.Bytes += one.Bytes
		held.Files += one.Files
	}
	seen := map[fileID]bool{}
	for _, p := range w.guard.tree.List() {
		for _, file := range unlinkedFiles(p) {
			if !file.inMemory && !file.inShm && !seen[file.id] {
				seen[file.id] = true
				held.Bytes += file.size
				held.Files++
			}
		}
	}
	return held
}

// refusal returns why a call that is about to begin may write nothing, or "" if it may
// write. Each job that is killed has overshot a little, and refusing writes keeps that from
// adding up.
func (w *diskWatch) refusal(ctx context.Context) string {
	if w == nil {
		return ""
	}
	w.interval.Store(int64(minDiskInterval))
	if space := w.space(); !space.Bytes.InReserve() && !space.Files.InReserve() {
		return ""
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.headroom(w.space()) < 0 {
		w.enforce(context.WithoutCancel(ctx)) // a cancelled count would be recorded as if complete
	}
	space := w.space()
	if space.Bytes.InReserve() && w.bytes.isOver(space.Bytes) || space.Files.InReserve() && w.files.isOver(space.Files) {
		return w.explain(space)
	}
	return ""
}

// afterCall accounts for what a call wrote or removed since the last check. It returns why
// the sandbox may not grow, or "" if it may.
func (w *diskWatch) afterCall(ctx context.Context) string {
	if w == nil {
		return ""
	}
	space := w.space()
	if space.Bytes.Free >= space.Bytes.HighestFloor() && space.Files.Free >= space.Files.HighestFloor() {
		return ""
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	isOver := func() bool { return w.bytes.isOver(space.Bytes) || w.files.isOver(space.Files) }
	if w.headroom(space) < 0 || isOver() {
		w.enforce(context.WithoutCancel(ctx))
	}
	if isOver() {
		return w.explain(space)
	}
	return ""
}

// allows reports whether the file at path may take so many more bytes at once.
func (w *diskWatch) allows(path string, bytes int64) bool {
	room := w.space().Bytes
	left := room.Free - bytes
	if room.Reserve == 0 || left >= room.HighestFloor() {
		return true
	}
	// An overlay has a device of its own, so the size tells which disk it is.
	fileDisk, err := disk.Stat(path)
	if err == nil && fileDisk.Bytes.Size != room.Size {
		return true
	}
	return left >= room.LowestFloor() && left >= room.Floor(w.count(context.Background()).Bytes+bytes)
}
