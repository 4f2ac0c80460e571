package ids

import (
	"regexp"
	"testing"
)

func TestIDsSortByTime(t *testing.T) {
	shape := regexp.MustCompile(`^sesn_[0-9a-z]{24}$`)
	last := ""
	for range 10_000 {
		id := New("sesn")
		if id <= last || !shape.MatchString(id) {
			t.Fatalf("%q came after %q", id, last)
		}
		last = id
	}
}
