package guest

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/sandbox"
)

func TestLedgerBoundsResultsAndNeverReruns(t *testing.T) {
	for size, wantKept := range map[int]int{1: maxKept, maxKeptBytes / 4: 4} {
		l, result, runs := newLedger(), failure(strings.Repeat("a", size)), 0
		const calls = maxKept + 10
		for i := range 2 * calls {
			id := strconv.Itoa(i % calls)
			r, err := l.admit(callHead{ID: id, Session: id}, func(context.Context) sandbox.Result {
				runs++
				return result
			})
			check(t, err)
			<-r.done
		}
		l.mu.Lock()
		if runs != calls || len(l.runs) != wantKept {
			t.Errorf("size %d: %d runs and %d kept, want %d and %d", size, runs, len(l.runs), calls, wantKept)
		}
		l.mu.Unlock()
	}
}

func TestOnlyTheCurrentEpochInterrupts(t *testing.T) {
	l, began := newLedger(), make(chan context.Context)
	stale, current := callHead{ID: "a", Epoch: 1}, callHead{ID: "a", Epoch: 2}
	r, err := l.admit(stale, func(ctx context.Context) sandbox.Result {
		began <- ctx
		<-ctx.Done()
		return sandbox.Result{}
	})
	check(t, err)
	ctx := <-began
	_, err = l.admit(current, nil)
	check(t, err)
	l.interrupt(stale)
	if ctx.Err() != nil {
		t.Error("a brain that lost the session interrupted its successor's call")
	}
	l.interrupt(current)
	<-r.done
}
