//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"
)

// The limits of a trial are small, so that a hog reaches them soon. A cgroup counts
// files on a tmpfs as memory, so a sandbox's share of the disk must fit in that.
const (
	memoryLimit = "320MiB"
	diskSize    = "400m"
)

// A hog is a command that exceeds a sandbox's limits. It must be stopped without harming any
// other call or session.
type hog struct {
	word    string // in a plan
	command string
	says    []string // its result has one of these
}

var (
	// The file has no name, so that it is gone however the command ends, and no checkpoint has it.
	diskHog = hog{
		word:    "disk",
		command: "(exec 3>/tmp/hog; rm /tmp/hog; head -c 1G /dev/zero >&3)",
		says:    []string{"the disk is nearly full"},
	}
	// Each process is within the limit, and grows until it is stopped. With cgroups
	// the kernel kills one after another. Without, the hand ends them all.
	memoryHog = hog{
		word:    "memory",
		command: "(for i in 1 2 3; do tail /dev/zero & done; tail /dev/zero; status=$?; wait; exit $status)",
		says:    []string{"ran out of memory", "memory exhausted"},
	}
)

func (h hog) isCall(event gjson.Result) bool {
	return isCall(event) && event.Get("input.command").Str == h.command
}

func (h hog) wasStopped(result gjson.Result) bool {
	return result.Get("is_error").Bool() && slices.ContainsFunc(h.says, func(words string) bool {
		return strings.Contains(result.Get("content").Raw, words)
	})
}

// hogs returns the hog of each call that is one, by the call's id.
func (r *record) hogs() map[string]hog {
	hogs := map[string]hog{}
	for _, event := range r.history {
		for _, h := range []hog{diskHog, memoryHog} {
			if h.isCall(event) {
				hogs[idOf(event)] = h
			}
		}
	}
	return hogs
}

func (r *record) checkHogs(complain reportFunc) {
	results := r.results()
	for id, h := range r.hogs() {
		for _, result := range results[id] {
			if !result.Get("is_error").Bool() {
				complain("a command took all the %s that it asked for: %s", h.word, result.Raw)
			}
		}
	}
}

// stopped counts the calls of a hog that met their limit.
func (e *evidence) stopped(h hog) (n int) {
	for _, r := range e.records {
		results := r.results()
		for _, event := range r.history {
			if h.isCall(event) {
				n += count(results[idOf(event)], h.wasStopped)
			}
		}
	}
	return n
}

// mountSmallDisk puts a small file system at dir, which takes root.
func mountSmallDisk(dir string) (unmount func() error, err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=0700,size="+diskSize); err != nil {
		return nil, fmt.Errorf("mount a small disk, which takes root: %w", err)
	}
	return func() error { return unix.Unmount(dir, unix.MNT_DETACH) }, nil
}
