package interpreter

import (
	"os"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Limits are what a script's process may use for steps that are new.
//
// Neither CPU time nor memory comes out the same twice. So steps that the log already has get
// far more of both, and a replay does not fail where the first run passed.
type Limits struct {
	StepCPU  time.Duration
	TotalCPU time.Duration
	Memory   uint64 // bytes of live data
}

const replayCPUFactor = 4

// peakMemory bounds all memory that the process has ever mapped, garbage included. Unlike the
// live data, which is sampled, that figure misses no short burst.
func (l Limits) peakMemory() uint64   { return l.Memory*2 + 128<<20 }
func (l Limits) replayMemory() uint64 { return l.peakMemory() + l.Memory*3/2 }

// The statuses with which a process exits at a limit.
const (
	ExitStepCPU = 10 + iota
	ExitTotalCPU
	ExitMemory
)

const watchInterval = 10 * time.Millisecond

// A watchdog ends the process when a step passes a limit, or when the server has died during
// a step. It does not ask the interpreter to stop, because a regular expression or a built-in
// function would not listen. Between steps it costs nothing.
type watchdog struct {
	limits Limits
	parent int
	timer  *time.Timer

	mu           sync.Mutex
	running      bool
	logged       bool
	cpuBefore    time.Duration // when the step began
	mappedBefore uint64
}

func newWatchdog(limits Limits, parent int) *watchdog {
	w := &watchdog{limits: limits, parent: parent}
	w.timer = time.AfterFunc(time.Hour, w.tick)
	return w
}

func (w *watchdog) begin(logged bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = true
	w.logged = logged
	w.cpuBefore = cpuTime()
	w.timer.Reset(watchInterval)
}

func (w *watchdog) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.running {
		return
	}
	if os.Getppid() != w.parent {
		unix.Exit(1)
	}
	w.check()
	w.timer.Reset(watchInterval)
}

// finish checks once more, so that no step passes by ending between two ticks. It returns
// the bytes that the process holds.
func (w *watchdog) finish() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = false
	w.timer.Stop()
	memory := w.check()
	w.mappedBefore = memory.mapped
	return memory.mapped - memory.released
}

func (w *watchdog) check() memoryUse {
	stepCPU := w.limits.StepCPU
	totalCPU := w.limits.TotalCPU
	peak := max(w.limits.peakMemory(), w.mappedBefore) // a replay may have mapped more
	if w.logged {
		stepCPU *= replayCPUFactor
		totalCPU *= replayCPUFactor
		peak = w.limits.replayMemory()
	}
	memory := readMemoryUse()
	cpu := cpuTime()
	switch {
	case memory.mapped > peak:
		unix.Exit(ExitMemory)
	case cpu-w.cpuBefore > stepCPU:
		unix.Exit(ExitStepCPU)
	case cpu > totalCPU:
		unix.Exit(ExitTotalCPU)
	case memory.live > w.limits.Memory && !w.logged:
		runtime.GC() // the figure dates from the last collection
		if readMemoryUse().live > w.limits.Memory {
			unix.Exit(ExitMemory)
		}
	}
	return memory
}

func cpuTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

type memoryUse struct{ mapped, released, live uint64 }

func readMemoryUse() memoryUse {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	return memoryUse{mapped: samples[0].Value.Uint64(), released: samples[1].Value.Uint64(), live: samples[2].Value.Uint64()}
}
