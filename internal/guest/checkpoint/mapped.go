package checkpoint

import (
	"bufio"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// mappings tells which files were in shared memory mappings at some moment.
// Only the first write to a mapped page changes a file's times, so these can
// change with no trace. One that is mapped later leaves a trace of that write.
type mappings struct {
	at     time.Time
	inodes map[uint64]bool // of any device, since a stray match only costs a read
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
	list, _ := filepath.Glob("/proc/[0-9]*") // the pattern is sound
	return list
}

// eachSharedMapping calls fn with the inode of each, and its line in the process's maps.
func eachSharedMapping(process string, fn func(inode uint64, line string)) error {
	list, err := os.Open(process + "/maps")
	if err != nil {
		return err
	}
	defer list.Close()
	lines := bufio.NewScanner(list)
	for lines.Scan() {
		// A read-only one counts too: it may have been writable, and be so again.
		const permissions, inode = 1, 4
		if fields := strings.Fields(lines.Text()); len(fields) > inode && strings.HasSuffix(fields[permissions], "s") {
			n, _ := strconv.ParseUint(fields[inode], 10, 64)
			fn(n, lines.Text())
		}
	}
	return lines.Err()
}
