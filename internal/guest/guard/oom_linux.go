package guard

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
)

const useLessMemory = "Use less at once, such as with fewer parallel jobs."

// An oomWatch explains the kills that a cgroup's limit causes. A command sees such a kill
// only as the status 137.
type oomWatch struct {
	cgroup Cgroup

	mu   sync.Mutex
	told int64 // the count as of the last note
}

func newOOMWatch(cgroup Cgroup) *oomWatch {
	return &oomWatch{cgroup: cgroup, told: cgroup.kills()}
}

// takeNotes tells of the kills since it was last called, if there were any.
func (w *oomWatch) takeNotes() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	kills := w.cgroup.kills() - w.told
	if kills <= 0 {
		return nil
	}
	w.told += kills
	victims := "a process"
	if kills > 1 {
		victims = fmt.Sprint(kills, " processes")
	}
	return []string{fmt.Sprintf("The kernel killed %s because the sandbox ran out of memory: the limit is %s for all processes together. %s",
		victims, checkpoint.Size(w.cgroup.Memory), useLessMemory)}
}

func (c Cgroup) kills() int64 {
	for _, path := range c.Events {
		text, _ := os.ReadFile(path) // only one of them exists
		for line := range strings.Lines(string(text)) {
			digits, found := strings.CutPrefix(strings.TrimSpace(line), "oom_kill ")
			if found {
				n, _ := strconv.ParseInt(digits, 10, 64) // the kernel wrote it
				return n
			}
		}
	}
	return 0
}
