package webhook

import (
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/service/repeat"
)

func TestPausesGrowFromSecondsToAnHour(t *testing.T) {
	if first := pauseAfter(1) + repeat.Sweep; first > 10*time.Second {
		t.Errorf("the first retry may take %v", first)
	}
	for attempts := 2; attempts < 100; attempts++ {
		if got, want := pauseAfter(attempts), min(2*pauseAfter(attempts-1), time.Hour); got != want {
			t.Fatalf("the pause after %d attempts is %v, want %v", attempts, got, want)
		}
	}
}
