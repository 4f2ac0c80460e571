package proc

import (
	"fmt"
	"testing"
)

// A process chooses its own name, and must not be able to hide behind it.
func FuzzParseStat(f *testing.F) {
	f.Add("bash")
	f.Add("a) Z 1 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat([]byte(name))
		parseInfo([]byte(name))
		info, ok := parseInfo(fmt.Appendf(nil, "7 (%s) R 42 7 9 0 -1 0 0 0 0 0 1 2 3 4 20 0 5 0\n", name))
		if !ok || info.Name != name || info.Session != 9 || info.Ticks != 10 || info.Threads != 5 {
			t.Errorf("got %+v, ok %v", info, ok)
		}
		parent, state, ok := parseStat(fmt.Appendf(nil, "7 (%s) S 42 7 7 0 -1\n", name))
		if parent != 42 || state != 'S' || !ok {
			t.Errorf("got parent %d, state %c, ok %v", parent, state, ok)
		}
	})
}
