package guard

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/guest/proc"
)

const (
	// The pause after a check is intervalFactor times as long as the check took, up to
	// maxCostlyInterval. That bounds the cost of watching many processes.
	intervalFactor    = 10
	maxCostlyInterval = 250 * time.Millisecond
)

// A processWatch lists the processes for the checks that need them all, and
// notices when the sandbox has become idle.
type processWatch struct {
	guard  *Guard
	memory *memoryWatch // nil if it is not watched
	cpu    *cpuWatch    // likewise

	// As of the last check.
	ticks    map[int]int64
	lastTook time.Duration
}

func newProcessWatch(g *Guard, cfg Config) *processWatch {
	w := &processWatch{guard: g}
	if cfg.Memory > 0 {
		w.memory = &memoryWatch{guard: g, limit: cfg.Memory}
	}
	if cfg.SpareCPU {
		w.cpu = newCPUWatch()
	}
	return w
}

func (w *processWatch) check(context.Context) time.Duration {
	began := time.Now()
	list, busy := w.list()
	interval := maxInterval
	if w.cpu != nil {
		interval = w.cpu.check(list, busy)
	}
	if w.memory != nil {
		interval = min(interval, w.memory.check(list, len(busy) == 0))
	}
	// A single slow check may only have been delayed, or have killed a job, so take the faster
	// of the last two.
	took := time.Since(began)
	cost := min(took, w.lastTook)
	w.lastTook = took
	return max(interval, min(intervalFactor*cost, maxCostlyInterval))
}

// list returns all processes, and those that have run since the last check.
func (w *processWatch) list() (all, busy []proc.Info) {
	g := w.guard
	g.mu.Lock()
	callsFinished := g.callsFinished
	g.mu.Unlock()

	all = g.tree.List()
	ticks := make(map[int]int64, len(all))
	for _, p := range all {
		ticks[p.PID] = p.Ticks
		if p.State == 'R' || p.Ticks != w.ticks[p.PID] {
			busy = append(busy, p)
		}
	}
	w.ticks = ticks
	if len(busy) > 0 {
		g.activity.Add(1)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	// A call that ended meanwhile may have left a job that the list lacks.
	g.hasJobs = callsFinished != g.callsFinished || len(busy) > 0 || slices.ContainsFunc(all, isCommand)
	return all, busy
}

func isCommand(p proc.Info) bool { return !p.Shell }

// threadsOf returns the ids of a process's threads.
func threadsOf(p proc.Info) []int {
	if p.Threads == 1 {
		return []int{p.PID}
	}
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID)) // it may have ended
	var ids []int
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// livingThread returns a thread id under which /proc shows a process's memory and files. The
// process's own id shows neither once its first thread has exited.
func livingThread(p proc.Info) int {
	if p.State != 'Z' {
		return p.PID
	}
	for _, id := range threadsOf(p) {
		if id != p.PID {
			return id
		}
	}
	return p.PID
}

func procPath(p proc.Info, name string) string {
	return fmt.Sprintf("/proc/%d/%s", livingThread(p), name)
}

// readCounters reads a /proc file with lines like "name: 123 kB", and converts sizes to
// bytes. It returns no counters for a process that has exited or is non-dumpable.
func readCounters(path string) map[string]int64 {
	text, _ := os.ReadFile(path)
	counters := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		digits, inKiB := strings.CutSuffix(strings.TrimSpace(value), " kB")
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			continue
		}
		if inKiB {
			n <<= 10
		}
		counters[name] = n
	}
	return counters
}

// blockSize is the unit in which stat counts blocks.
const blockSize = 512

// A fileID tells a file from all others.
type fileID struct{ device, inode uint64 }

// An unlinkedFile is an open file that is in no folder: it was deleted, or is a memfd.
type unlinkedFile struct {
	id       fileID
	size     int64 // the room that it takes
	inMemory bool  // it is a memfd
	inShm    bool  // it was in /dev/shm
}

func unlinkedFiles(p proc.Info) []unlinkedFile {
	dir := procPath(p, "fd/")
	entries, _ := os.ReadDir(dir) // it may have ended
	var files []unlinkedFile
	for _, entry := range entries {
		target, _ := os.Readlink(dir + entry.Name())
		var st syscall.Stat_t
		if !strings.HasSuffix(target, deleted) || syscall.Stat(dir+entry.Name(), &st) != nil || st.Nlink > 0 {
			continue
		}
		files = append(files, unlinkedFile{
			id:       fileID{st.Dev, st.Ino},
			size:     st.Blocks * blockSize,
			inMemory: strings.HasPrefix(target, memfdPrefix),
			inShm:    strings.HasPrefix(target, shmDir+"/"),
		})
	}
	return files
}

// How /proc names such files.
const (
	deleted     = " (deleted)"
	memfdPrefix = "/memfd:"
	shmDir      = "/dev/shm"
)
