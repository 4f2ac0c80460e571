package interpreter

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const descriptorDir = "/proc/self/fd"

// addressSlack is address space for threads, and for what Go reserves ahead of its use.
const addressSlack = 512 << 20

// Executable returns a path to this program that holds even if an upgrade has replaced its file.
func Executable() (string, error) { return "/proc/self/exe", nil }

// confineFurther must follow the first timer, for which Go opens files of its own.
func confineFurther(limits Limits) error {
	// If the machine runs out of memory, the kernel should end a script before it ends the server.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	return errors.Join(limitAddressSpace(limits), lowerLimit(unix.RLIMIT_NOFILE, 0))
}

// limitAddressSpace refuses one huge allocation, which the watchdog would see too late.
// RLIMIT_DATA would not: it lets a mapping through that replaces a reservation, as Go's do.
func limitAddressSpace(limits Limits) error {
	if raceDetector {
		return nil // it maps several times what the program does
	}
	sizes, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages uint64
	if _, err := fmt.Sscan(string(sizes), &pages); err != nil {
		return err
	}
	return lowerLimit(unix.RLIMIT_AS, pages*uint64(os.Getpagesize())+limits.replayMemory()+addressSlack)
}
