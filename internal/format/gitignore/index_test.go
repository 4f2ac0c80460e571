package gitignore

import (
	"slices"
	"strings"
	"testing"
)

func TestTheIndexesOfASearchAreBounded(t *testing.T) {
	half := slices.Repeat(index{strings.Repeat("a", maxPathBytes/2048)}, 1024)
	var cache indexCache
	for range 10 {
		reads := 0
		repo := &repository{readIndex: func() index {
			reads++
			return half
		}}
		cache.get(repo)
		cache.get(repo)
		if reads != 1 || len(cache.byRepo) > 2 {
			t.Fatalf("an index was read %d times, and %d are held", reads, len(cache.byRepo))
		}
	}
}
