package api

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/service/workqueue"
	"github.com/wakeful/wakeful/internal/wire"
)

const pollerMemory = 30 * time.Second

// pollers remembers which workers have polled each environment of late.
type pollers struct {
	mu   sync.Mutex
	seen map[string]map[string]lastPoll // by environment and worker
}

type lastPoll struct {
	at    time.Time
	empty bool
}

// identify returns the worker behind a poll, and notes that it polls.
func (p *pollers) identify(r *request) (workqueue.Poller, error) {
	id := strings.ToValidUTF8(r.Header.Get("Anthropic-Worker-ID"), "?")
	poller := workqueue.Poller{ID: fmt.Sprintf("%.128s", id), Full: r.Header.Get(wire.FullHeader) == "true"}
	if text := r.Header.Get(wire.PatienceHeader); text != "" {
		seconds, err := strconv.Atoi(text)
		if err != nil || seconds < 1 || seconds > maxTTL {
			return poller, invalid("the header %s must be a number of seconds from 1 to %d", wire.PatienceHeader, maxTTL)
		}
		poller.Patience = time.Duration(seconds) * time.Second
	}
	poller.Resident = p.note(r.id(), poller.ID, false)
	return poller, nil
}

// note records a worker's poll, and reports whether the one before found no work.
func (p *pollers) note(environmentID, workerID string, empty bool) (wasEmpty bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seen == nil {
		p.seen = map[string]map[string]lastPoll{}
	}
	if p.seen[environmentID] == nil {
		p.seen[environmentID] = map[string]lastPoll{}
	}
	workers := p.seen[environmentID]
	last, known := workers[workerID]
	if !known {
		forgetStale(workers)
	}
	if workerID != "" && (known || len(workers) < workqueue.MaxWorkers) {
		workers[workerID] = lastPoll{time.Now(), empty}
	}
	return last.empty
}

func (p *pollers) count(environmentID string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	forgetStale(p.seen[environmentID])
	return len(p.seen[environmentID])
}

func forgetStale(workers map[string]lastPoll) {
	maps.DeleteFunc(workers, func(_ string, last lastPoll) bool { return time.Since(last.at) > pollerMemory })
}
