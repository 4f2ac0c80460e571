package guard

import (
	"context"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
)

const (
	walkIntervalFactor = 20      // the pause after a walk, as a multiple of its duration; bounds the watch's cost
	minGrowth          = 1 << 20 // so that a log file does not end a call that is cleaning up
)

// A folderWatch ends jobs that grow a folder past its size limit.
type folderWatch struct {
	guard   *Guard
	limit   int64
	folders map[string]*overrun

	// As they were at the last walk.
	activity int64
	free     int64
}

func newFolderWatch(g *Guard, cfg Config) *folderWatch {
	w := &folderWatch{guard: g, limit: cfg.FolderSize, folders: map[string]*overrun{}, free: g.disk.space().Bytes.Free}
	for _, folder := range cfg.Folders {
		w.folders[folder] = &overrun{}
	}
	return w
}

func (w *folderWatch) check(ctx context.Context) time.Duration {
	activity := w.guard.activity.Load()
	room := w.guard.disk.space().Bytes
	diskUnchanged := room.Size > 0 && max(room.Free-w.free, w.free-room.Free) < minGrowth
	if activity == w.activity || diskUnchanged {
		return maxInterval
	}
	w.activity = activity
	w.free = room.Free

	began := time.Now()
	for folder, o := range w.folders {
		size := checkpoint.Measure(ctx, folder).Bytes
		if size <= w.limit {
			*o = overrun{}
			continue
		}
		grown := o.growth(w.guard, size)
		if grown >= minGrowth {
			o.endWriter(w.guard, size, grown/evidentShare, true, fmt.Sprintf(
				"%s kept growing past its size limit: it holds %s, and the limit is %s. Remove files to go on.",
				folder, checkpoint.Size(size), checkpoint.Size(w.limit)))
		}
	}
	return max(maxInterval, walkIntervalFactor*time.Since(began))
}
