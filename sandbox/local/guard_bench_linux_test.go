package local

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkMemoryOvershoot reports how far past 256 MiB commands got, by their own count.
func BenchmarkMemoryOvershoot(b *testing.B) {
	const limit = 256
	counting := func(setUp, takeOneMiB string) string {
		return python("log = os.open(\"count\", os.O_WRONLY | os.O_APPEND | os.O_CREAT)\nchunk = b\"x\" * M\n" + setUp +
			"\nfor i in range(1024):\n  " + takeOneMiB + "\n  os.write(log, b\".\")")
	}
	for _, c := range []struct{ name, command string }{
		{"mmap", counting("m = mmap.mmap(-1, 1024 * M)", "m.write(chunk)")},
		{"memfd", counting(`f = os.memfd_create("f")`, "os.write(f, chunk)")},
		{"processes", "for i in {1..8}; do " + counting("kept = []", "kept.append(bytearray(chunk))") + " & done; wait"},
	} {
		b.Run(c.name, func(b *testing.B) {
			h := provision(b, withoutCgroups(b, Config{Memory: limit << 20}))
			needsPython(b, h)
			most := 0
			for b.Loop() {
				expect(b, h, "rm -f count; "+c.command, outOfMemory)
				taken, err := strconv.Atoi(bash(b, h, "wc -c <count"))
				must(b, err)
				most = max(most, taken)
			}
			b.ReportMetric(float64(most), "most-MiB-taken")
		})
	}
}

// BenchmarkDiskOvershoot reports the least that a command left of 400 MiB. Its floor is 160 MiB.
func BenchmarkDiskOvershoot(b *testing.B) {
	p := smallDisk(b, "size=400m")
	h := provision(b, p)
	least := spaceOf(b, p).Bytes.Free
	for b.Loop() {
		expect(b, h, "head -c 1G /dev/zero >big", diskIsFull)
		least = min(least, spaceOf(b, p).Bytes.Free)
		bash(b, h, "rm big")
	}
	b.ReportMetric(float64(least>>20), "least-MiB-left")
}

// BenchmarkIdleHand reports the processor time that a guest takes between calls.
func BenchmarkIdleHand(b *testing.B) {
	for _, c := range []struct{ name, command string }{{"no job", "true"}, {"a sleeping job", "sleep 1000 >/dev/null 2>&1 &"}} {
		b.Run(c.name, func(b *testing.B) {
			p := withoutCgroups(b, Config{})
			bash(b, provision(b, p), c.command)
			time.Sleep(3 * time.Second)
			before := processorTime(b, handOf(b, p).PID)
			for b.Loop() {
				time.Sleep(time.Second)
			}
			used := processorTime(b, handOf(b, p).PID) - before
			b.ReportMetric(100*used.Seconds()/b.Elapsed().Seconds(), "%CPU")
		})
	}
}

func processorTime(b *testing.B, pid int) (used time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	must(b, err)
	for _, file := range threads {
		first, _, _ := strings.Cut(readText(file), " ")
		nanoseconds, err := strconv.ParseInt(first, 10, 64)
		must(b, err)
		used += time.Duration(nanoseconds)
	}
	return used
}
