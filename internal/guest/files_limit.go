package guest

import (
	"context"
	"fmt"
	"sync"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
)

// diskBlock is the unit in which most file systems give a file its room.
const diskBlock = 4096

// A folderLimit holds the copies into one folder to [Config.SizeLimit]. The guard cannot, since
// it enforces that limit by ending the command that writes.
type folderLimit struct {
	path  string
	limit int64

	mu     sync.Mutex
	copies int   // under way
	held   int64 // bytes, including the files that those copies have begun
}

// folderLimits has a limit for each watched folder.
type folderLimits []*folderLimit

func newFolderLimits(cfg Config) (limits folderLimits) {
	if cfg.SizeLimit == 0 {
		return nil
	}
	for _, path := range cfg.Watched {
		limits = append(limits, &folderLimit{path: path, limit: cfg.SizeLimit})
	}
	return limits
}

// of returns the limit that applies to a resolved path, or nil.
func (limits folderLimits) of(path string) *folderLimit {
	for _, l := range limits {
		if isBelow(path, l.path) {
			return l
		}
	}
	return nil
}

// beginCopy measures the folder, unless other copies are already keeping count.
func (l *folderLimit) beginCopy() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.copies == 0 {
		l.held = checkpoint.Measure(context.Background(), l.path).Bytes
	}
	l.copies++
}

func (l *folderLimit) endCopy() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.copies--
}

// Take implements filetree.Quota.
func (l *folderLimit) Take(size int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if size > 0 && l.held+inBlocks(size) > l.limit {
		return fmt.Errorf("its %s would take %s past its size limit: it holds %s, and the limit is %s (--workspace-size); remove files there first",
			checkpoint.Size(size), l.path, checkpoint.Size(l.held), checkpoint.Size(l.limit))
	}
	l.held += inBlocks(size)
	return nil
}

// Release implements filetree.Quota.
func (l *folderLimit) Release(size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held -= inBlocks(size)
}

func inBlocks(size int64) int64 { return (size + diskBlock - 1) / diskBlock * diskBlock }
