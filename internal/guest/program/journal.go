package program

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

const (
	// pauseAt is the journal's size at which the guest stops reading the program's output, so
	// that the program waits for the server.
	pauseAt = 8 << 20
	// maxJournal is the size past which the journal refuses what cannot be made to wait.
	maxJournal = 3 * MaxItem
	// itemOverhead is added to each item's size, so that tiny items are bounded too.
	itemOverhead = 256
)

// ErrStale means that an exchange asks for items which a later exchange has acknowledged.
var ErrStale = errors.New("a later exchange has taken this one's place")

// A journal keeps a process's items until the server has logged them. An item gets its number
// only when an exchange first returns it. Until then it can be removed, and leaves no gap.
type journal struct {
	mu       sync.Mutex
	changed  chan struct{} // closed and replaced at each change
	entries  []*entry      // the numbered ones come first
	acked    int64         // the number of the last item that the server has logged
	numbered int64         // the number of the last item that an exchange has returned
	size     int
	ended    bool // the exit has been added

	unanswered map[int64]*entry // the numbered requests whose callers still wait
}

type entry struct {
	item     Item
	response chan Response // of a request; it has room for the one response
}

func (e *entry) size() int { return len(e.item.Text()) + itemOverhead }

func newJournal() *journal {
	return &journal{changed: make(chan struct{}), unanswered: map[int64]*entry{}}
}

// notify needs j.mu held.
func (j *journal) notify() {
	close(j.changed)
	j.changed = make(chan struct{})
}

// wait returns after the next change, or with ctx's error. It needs j.mu held, and releases it meanwhile.
func (j *journal) wait(ctx context.Context) error {
	changed := j.changed
	j.mu.Unlock()
	defer j.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// push needs j.mu held.
func (j *journal) push(e *entry) {
	if j.ended {
		return
	}
	j.entries = append(j.entries, e)
	j.size += e.size()
	j.notify()
}

// addLine waits until the journal is below pauseAt. Once running has ended it waits no more,
// and reports whether the line fits at all.
func (j *journal) addLine(running context.Context, line string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := &entry{item: Item{Line: line}}
	for j.size >= pauseAt {
		if j.wait(running) != nil {
			break
		}
	}
	if j.size+e.size() > maxJournal {
		return false
	}
	j.push(e)
	return true
}

// addRequest returns nil if the request does not fit. Otherwise its caller must either
// receive the entry's response, or withdraw it.
func (j *journal) addRequest(request Request) *entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := &entry{item: Item{Request: &request}, response: make(chan Response, 1)}
	if j.size+e.size() > maxJournal {
		return nil
	}
	j.push(e)
	return e
}

// withdraw notes that a request's caller has hung up.
func (j *journal) withdraw(e *entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if seq := e.item.Seq; j.unanswered[seq] != nil {
		delete(j.unanswered, seq)
		j.push(&entry{item: Item{Withdrawn: seq}})
		return
	}
	if i := slices.Index(j.entries, e); i >= 0 && e.item.Seq == 0 {
		j.entries = slices.Delete(j.entries, i, i+1)
		j.size -= e.size()
		j.notify()
	}
}

// respond passes a response to its request's caller, if that caller still waits.
func (j *journal) respond(response Response) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if e := j.unanswered[response.To]; e != nil {
		delete(j.unanswered, response.To)
		e.response <- response
	}
}

// end adds the last item.
func (j *journal) end(exit Exit) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.push(&entry{item: Item{Exit: &exit}})
	j.ended = true
}

// acknowledge drops the items up to after.
func (j *journal) acknowledge(after int64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if after > j.numbered {
		return fmt.Errorf("the server has acknowledged item %d, but the last that it was given is %d", after, j.numbered)
	}
	if after <= j.acked {
		return nil
	}
	logged := j.entries[:after-j.acked]
	for _, e := range logged {
		j.size -= e.size()
		e.item = Item{Seq: e.item.Seq} // a request's caller may hold the entry for hours
	}
	j.entries = j.entries[len(logged):]
	clear(logged)
	j.acked = after
	j.notify()
	return nil
}

// next waits for the items that follow after, which must have been acknowledged. It returns
// none if the last item was the exit.
func (j *journal) next(ctx context.Context, after int64) ([]Item, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for after == j.acked && len(j.entries) == 0 && !j.ended {
		if err := j.wait(ctx); err != nil {
			return nil, err
		}
	}
	if after != j.acked {
		return nil, ErrStale
	}
	var items []Item
	size := 0
	for _, e := range j.entries[:min(len(j.entries), MaxBatchItems)] {
		size += len(e.item.Text())
		if size > MaxBatchBytes && len(items) > 0 {
			break
		}
		j.number(e)
		items = append(items, e.item)
	}
	return items, nil
}

// number needs j.mu held.
func (j *journal) number(e *entry) {
	if e.item.Seq != 0 {
		return
	}
	j.numbered++
	e.item.Seq = j.numbered
	if e.item.Request != nil {
		j.unanswered[e.item.Seq] = e
	}
}
