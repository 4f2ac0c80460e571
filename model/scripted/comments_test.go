package scripted

import (
	"fmt"
	"strings"
	"testing"
)

func TestTextThatACommentCutsIsRefused(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"say: Fixed #12", "think: See #12", `run: git commit -m "Fix #12"`} {
		_, err := parse([]byte("turns:\n  - match: fix # real\n    steps: # real\n      - " + step))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "line 4: ") || !strings.Contains(got, "for a comment") {
			t.Errorf("%q: got %v", step, err)
		}
	}
}
