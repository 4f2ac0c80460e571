package shell

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestLiveOutputIsWholeHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	want := strings.Repeat("até o fim 🙂 終\n", 200)
	var live Live
	var got strings.Builder
	for rest := []byte(want); len(rest) > 0; {
		n := min(1+random.IntN(5), len(rest))
		live.add(rest[:n])
		rest = rest[n:]
		text, skipped := live.Take()
		if skipped != 0 {
			t.Fatalf("%d bytes were skipped", skipped)
		}
		got.WriteString(text)
	}
	if got.String() != want {
		t.Errorf("got %q", got.String())
	}
}

func TestLiveOutputKeepsTheNewestAndCountsTheRest(t *testing.T) {
	var live Live
	live.add([]byte("old"))
	live.add([]byte(strings.Repeat("x", 3*MaxLive)))
	live.add([]byte("new"))
	text, skipped := live.Take()
	if text != strings.Repeat("x", MaxLive-3)+"new" || skipped != 2*MaxLive+6 {
		t.Errorf("got %d bytes after skipping %d", len(text), skipped)
	}
}
