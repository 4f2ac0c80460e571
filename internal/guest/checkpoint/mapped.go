package checkpoint

import (
	"bufio"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// mappings lists the files that were in shared memory mappings at some moment. Only the
// first write to a mapped page changes a file's times, so these files can change undetected.
// A file that is mapped later is detected by that first write.
type mappings struct {
	at     time.Time
	inodes map[uint64]bool // of any device, since a false match only costs a read
}

func findMappings() mappings {
	m := mappings{time.Now(), map[uint64]bool{}}
	for _, process := range processes() {
		// It fails for a process that has ended, or is not ours.
		_ = eachSharedMapping(process, func(inode uint64, _ string) { m.inodes[inode] = true })
	}
	return m
}

// processes returns the folder in /proc of each process. Tests replace it.
var processes = func() []string {
	list, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	return list
}

// eachSharedMapping calls fn for each of a process's shared mappings, with its inode and its
// line in /proc/PID/maps.
func eachSharedMapping(process string, fn func(inode uint64, line string)) error {
	list, err := os.Open(process + "/maps")
	if err != nil {
		return err
	}
	defer list.Close()
	lines := bufio.NewScanner(list)
	for lines.Scan() {
		// A read-only mapping counts too: it may have been writable, and may become so again.
		const permissions, inode = 1, 4
		if fields := strings.Fields(lines.Text()); len(fields) > inode && strings.HasSuffix(fields[permissions], "s") {
			n, _ := strconv.ParseUint(fields[inode], 10, 64)
			fn(n, lines.Text())
		}
	}
	return lines.Err()
}
