package guest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/sandbox"
)

// Limits on a ledger's memory. Only a sandbox with very many callers reaches the first two,
// since one result is kept for each caller.
const (
	maxKept          = 1024
	maxKeptBytes     = 64 << 20
	minRememberedIDs = 250_000 // ids; at most twice as many are held
)

// A ledger makes sure that each call runs at most once, and remembers its result.
type ledger struct {
	mu     sync.Mutex
	epochs map[string]int64 // by session
	runs   map[string]*run  // by call id: running, or finished and kept
	kept   []*run           // the finished runs, oldest first

	// The ids of runs no longer kept, in two generations.
	recent, older map[digest]struct{}
}

type digest [16]byte

type run struct {
	head      callHead
	interrupt context.CancelFunc
	live      shell.Live
	done      chan struct{}
	result    sandbox.Result // set before done is closed
}

func newLedger() *ledger {
	return &ledger{epochs: map[string]int64{}, runs: map[string]*run{}, recent: map[digest]struct{}{}}
}

// admit returns the call's run. If the call's id is new, admit starts the run with do.
func (l *ledger) admit(head callHead, do func(context.Context) sandbox.Result) (*run, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if head.ID == "" {
		return nil, errors.New("the call has no id")
	}
	if seen := l.epochs[head.Session]; head.Epoch < seen {
		return nil, fmt.Errorf("%w: epoch %d is over, and %d has begun", sandbox.ErrFenced, head.Epoch, seen)
	}
	l.epochs[head.Session] = head.Epoch

	if r := l.runs[head.ID]; r != nil {
		if head.Interrupted {
			r.interrupt()
		}
		return r, nil
	}
	r := &run{head: head, done: make(chan struct{})}
	if l.remembers(head.ID) {
		r.result = failure("This call was already made and its result is no longer kept. It was not run again; check its effects before repeating it.")
		close(r.done)
		return r, nil
	}

	// A new call shows that the caller has logged its last result.
	l.drop(func(old *run) bool { return old.head.Session == head.Session && old.head.Thread == head.Thread })
	ctx, cancel := context.WithCancel(context.Background())
	r.interrupt = cancel
	l.runs[head.ID] = r
	go func() {
		defer cancel()
		if head.Interrupted {
			l.finish(r, failure("The call was interrupted before it began, and did not run."))
			return
		}
		l.finish(r, do(shell.WithLive(ctx, &r.live)))
	}()
	return r, nil
}

// interrupt ends a running call, unless the requester has since lost the session's lease.
func (l *ledger) interrupt(head callHead) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.runs[head.ID]; r != nil && head.Epoch >= l.epochs[head.Session] {
		r.interrupt()
	}
}

func (l *ledger) finish(r *run, result sandbox.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.result = result
	close(r.done)
	l.kept = append(l.kept, r)

	count, size := len(l.kept), 0
	for _, r := range l.kept {
		size += r.size()
	}
	l.drop(func(old *run) bool {
		if count <= maxKept && size <= maxKeptBytes {
			return false
		}
		count--
		size -= old.size()
		return true
	})
}

// drop discards the kept runs that match, oldest first, and remembers only their ids.
func (l *ledger) drop(match func(*run) bool) {
	l.kept = slices.DeleteFunc(l.kept, func(r *run) bool {
		if !match(r) {
			return false
		}
		delete(l.runs, r.head.ID)
		if len(l.recent) == minRememberedIDs {
			l.older = l.recent
			l.recent = map[digest]struct{}{}
		}
		l.recent[digestOf(r.head.ID)] = struct{}{}
		return true
	})
}

func (l *ledger) remembers(id string) bool {
	d := digestOf(id)
	_, recent := l.recent[d]
	_, older := l.older[d]
	return recent || older
}

func digestOf(id string) digest {
	sum := sha256.Sum256([]byte(id))
	return digest(sum[:])
}

func (r *run) size() (n int) {
	for _, b := range r.result.Content {
		n += len(b.Text)
		if b.Source != nil {
			n += len(b.Source.Data)
		}
	}
	return n
}
