package openai

import (
	"cmp"
	"context"
	"sync"
	"time"
)

const (
	// A local server is often restarted with another window.
	windowLife       = time.Minute
	truncationMemory = time.Hour
	maxWindows       = 1024
)

// windows remembers what a server has said of its models' context windows.
type windows struct {
	mu      sync.Mutex
	byModel map[string]window
}

type window struct {
	found, stated int // from a look-up, and from a later overflow error
	asked         time.Time
	ready         chan struct{} // closed when the first look-up has ended
	truncatedAt   time.Time     // when the server last read fewer tokens than were sent
}

func (w window) size() int { return cmp.Or(w.stated, w.found) }

func (ws *windows) get(id string) window {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.byModel[id]
}

func (ws *windows) update(id string, change func(*window)) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w, ok := ws.byModel[id]
	if ws.byModel == nil || !ok && len(ws.byModel) >= maxWindows {
		ws.byModel = map[string]window{}
	}
	change(&w)
	ws.byModel[id] = w
}

// refresh starts a look-up in the background, unless there was a recent one.
func (ws *windows) refresh(id string, find func(id string) int) {
	ws.update(id, func(w *window) {
		if time.Since(w.asked) < windowLife {
			return
		}
		done := make(chan struct{})
		w.asked = time.Now()
		w.ready = cmp.Or(w.ready, done)
		go func() {
			defer close(done)
			n := find(id)
			ws.update(id, func(w *window) {
				if n > 0 && n != w.found {
					w.found = n
					w.stated = 0
					w.truncatedAt = time.Time{}
				}
			})
		}()
	})
}

// await returns what is known once a model's first look-up has ended.
func (ws *windows) await(ctx context.Context, id string) window {
	if ready := ws.get(id).ready; ready != nil {
		select {
		case <-ready:
		case <-ctx.Done():
		}
	}
	return ws.get(id)
}

// recordStated notes the window that an error gave, if it gave one.
func (ws *windows) recordStated(id string, size int) {
	if size > 0 {
		ws.update(id, func(w *window) { w.stated = size })
	}
}
