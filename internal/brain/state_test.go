package brain

import (
	"testing"

	"github.com/wakeful/wakeful/harness"
)

// A sizedState has snapshots of one size.
type sizedState struct {
	harness.State
	harness.Snapshotter
	size int
}

func (s sizedState) Snapshot() []byte { return make([]byte, s.size) }

func TestALargeStateIsSavedLessOften(t *testing.T) {
	for size, want := range map[int]int{1: 8, 4 * maxUnsavedInTurn: 2, maxSnapshot + 1: 0} {
		s := &foldedState{harness: sizedState{size: size}}
		taken := 0
		for range 8 {
			s.unsaved += maxUnsavedInTurn
			if s.snapshot(false) != nil {
				taken++
			}
		}
		if taken != want {
			t.Errorf("a state of %d bytes was saved %d times, and not %d", size, taken, want)
		}
	}
}
