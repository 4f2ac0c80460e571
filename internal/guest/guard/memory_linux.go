package guard

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/guest/proc"
)

const minMemoryInterval = 5 * time.Millisecond

// A memoryWatch limits the memory of all processes together. It counts what the kernel could
// not reclaim without swapping, and so leaves out the page cache.
type memoryWatch struct {
	guard *Guard
	limit int64
	known map[string]processMemory // by [proc.Info.Stat], so that a sleeping process is read once

	// The last quick and exact counts. While all processes sleep, an unchanged quick count
	// means an unchanged exact count.
	quick, exact int64
}

// A processMemory is the memory of one process.
type processMemory struct {
	private int64            // with the pages that it still shares since a fork
	open    map[uint64]int64 // the bytes of each memfd, by inode
	mapped  map[uint64]int64 // the extent of its shared mappings that have no file, by inode
}

// A tally is the memory of a sandbox.
type tally struct {
	byProcess map[int]int64
	processes int64 // the sum of those
	ownerless int64 // /dev/shm, and the System V segments whose creator is gone
}

func (t tally) total() int64 { return t.processes + t.ownerless }

func (w *memoryWatch) check(list []proc.Info, asleep bool) time.Duration {
	// The quick count is never too low. The exact one walks every page.
	quick := w.count(list, false).total()
	switch {
	case quick <= w.limit:
		w.exact = quick
	case !asleep || quick != w.quick:
		w.exact = w.count(list, true).total()
	}
	w.quick = quick
	if w.exact > w.limit {
		w.enforce()
		w.quick = 0
	}
	return intervalFor(w.limit-w.exact, minMemoryInterval)
}

// enforce pauses the sandbox and counts again, since forks and exits distort a count. It
// then kills the largest jobs until the rest fits.
func (w *memoryWatch) enforce() {
	resume := w.guard.pause()
	defer resume()
	ended := map[proc.Job]bool{}
	for {
		w.known = nil
		list := w.guard.tree.List()
		t := w.count(list, true)
		if t.total() <= w.limit {
			return
		}
		reason := fmt.Sprintf("the sandbox ran out of memory: its processes, shared memory and %s held %s together, and the limit is %s.",
			shmDir, checkpoint.Size(t.total()), checkpoint.Size(w.limit))
		freed := removeAbandonedSegments()
		if freed {
			w.guard.addNote("System V shared memory that no process had attached was removed because " + reason)
			continue
		}
		culprit, held := heaviest(list, func(p proc.Info) int64 { return t.byProcess[p.PID] })
		if held == 0 || ended[culprit.Job] {
			return // the job is slow to die, and the next check tries again
		}
		ended[culprit.Job] = true
		w.guard.end(culprit, reason+" "+useLessMemory)
		if culprit.Shell && t.byProcess[culprit.PID] > w.limit/8 {
			_ = unix.Kill(culprit.PID, unix.SIGKILL) // its variables hold the memory
			return
		}
	}
}

func (w *memoryWatch) count(list []proc.Info, exact bool) tally {
	t := tally{byProcess: map[int]int64{}, ownerless: shmUsed()}
	shared := t.ownerless // the shared memory whose size is known
	known := make(map[string]processMemory, len(list))
	open := map[uint64]bool{}
	for _, p := range list {
		h, ok := w.known[p.Stat]
		if !ok {
			h = readProcessMemory(p)
		}
		known[p.Stat] = h
		t.byProcess[p.PID] = h.private
		if exact {
			t.byProcess[p.PID] = ownShare(p, h.private)
		}
		for inode, size := range h.open {
			if !open[inode] {
				open[inode] = true
				t.byProcess[p.PID] += size
				shared += size
			}
		}
	}
	w.known = known

	for _, s := range readSegments() {
		shared += s.size
		if _, alive := t.byProcess[s.creator]; alive {
			t.byProcess[s.creator] += s.size
		} else {
			t.ownerless += s.size
		}
	}

	// A mapping's use shows only in pages that a living process has touched, and a child may
	// have filled it and exited. So a mapping counts at its full size, up to the machine's
	// shared memory that is not otherwise accounted for.
	unexplained := sync.OnceValue(func() int64 { return max(machineSharedMemory()-shared, 0) })
	var mapped int64
	counted := map[uint64]int64{}
	for _, p := range list {
		for inode, extent := range known[p.Stat].mapped {
			if !open[inode] && extent > counted[inode] {
				size := min(extent-counted[inode], unexplained()-mapped)
				t.byProcess[p.PID] += size
				mapped += size
				counted[inode] = extent
			}
		}
		t.processes += t.byProcess[p.PID]
	}
	return t
}

// machineSharedMemory returns the most that all the machine's shared mappings and
// tmpfs files can hold now. What is in swap may be theirs too.
func machineSharedMemory() int64 {
	memory := readCounters("/proc/meminfo")
	resident, ok := memory["Shmem"]
	if !ok {
		return math.MaxInt64
	}
	return resident + memory["SwapTotal"] - memory["SwapFree"]
}

func readProcessMemory(p proc.Info) processMemory {
	status := readCounters(procPath(p, "status"))
	h := processMemory{private: status["RssAnon"] + status["VmSwap"] + status["VmPTE"], open: map[uint64]int64{}}
	maps, err := os.ReadFile(procPath(p, "maps"))
	if err != nil { // the process has made itself non-dumpable
		h.private += status["RssShmem"]
	}
	h.mapped = sharedMappings(string(maps))
	for _, file := range unlinkedFiles(p) {
		if file.inMemory {
			h.open[file.id.inode] = file.size
		}
	}
	return h
}

// sharedMappings returns how far each anonymous shared mapping and memfd in the
// text of /proc/PID/maps extends, by inode.
func sharedMappings(maps string) map[uint64]int64 {
	const largest = 1 << 44 // so that no sum overflows
	extents := map[uint64]int64{}
	for line := range strings.Lines(maps) {
		if !strings.Contains(line, " /dev/zero"+deleted) && !strings.Contains(line, " "+memfdPrefix) && !strings.Contains(line, " [anon_shmem:") {
			continue
		}
		var from, to, offset, inode uint64
		var mode, device string
		_, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &from, &to, &mode, &offset, &device, &inode)
		if err == nil {
			extents[inode] = max(extents[inode], int64(min(offset+to-from, largest)))
		}
	}
	return extents
}

// ownShare returns a process's private memory, with each page divided among
// those that share it. Where that cannot be read, it returns all.
func ownShare(p proc.Info, all int64) int64 {
	// Between vfork and exec, a child shows its parent's memory as its own.
	const compareMemory = 1 // KCMP_VM
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(p.PID), uintptr(p.Parent), compareMemory, 0, 0, 0)
	if errno == 0 && order == 0 {
		return 0
	}
	shares := readCounters(procPath(p, "smaps_rollup"))
	status := readCounters(procPath(p, "status"))
	if _, alive := status["RssAnon"]; !alive {
		return 0
	}
	share, ok := shares["Pss_Anon"]
	if !ok {
		return all
	}
	return share + shares["SwapPss"] + status["VmPTE"]
}

func shmUsed() int64 {
	var fs unix.Statfs_t
	if unix.Statfs(shmDir, &fs) != nil {
		return 0
	}
	return int64(fs.Blocks-fs.Bfree) * fs.Bsize
}

// A segment is a piece of System V shared memory.
type segment struct {
	id       int
	creator  int   // its pid
	size     int64 // what has been touched
	attached bool
}

// readSegments lists the segments in the sandbox's own IPC namespace.
func readSegments() []segment {
	const id, creator, attachments, resident, swapped = 1, 4, 6, 14, 15
	table, _ := os.ReadFile("/proc/sysvipc/shm") // a kernel may have none
	_, rows, _ := strings.Cut(string(table), "\n")
	var segments []segment
	for row := range strings.Lines(rows) {
		fields := strings.Fields(row)
		if len(fields) <= swapped {
			continue
		}
		number := func(i int) int64 {
			n, _ := strconv.ParseInt(fields[i], 10, 64) // the kernel wrote it
			return n
		}
		segments = append(segments, segment{
			id:       int(number(id)),
			creator:  int(number(creator)),
			size:     number(resident) + number(swapped),
			attached: number(attachments) > 0,
		})
	}
	return segments
}

// removeAbandonedSegments removes the segments that no process has attached, which no kill
// would free. It reports whether it freed any memory.
func removeAbandonedSegments() (freed bool) {
	for _, s := range readSegments() {
		if s.attached || s.size == 0 {
			continue
		}
		_, err := unix.SysvShmCtl(s.id, unix.IPC_RMID, nil)
		freed = freed || err == nil
	}
	return freed
}
