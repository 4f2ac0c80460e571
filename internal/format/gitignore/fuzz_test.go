package gitignore

import (
	"strings"
	"testing"
)

// The tests of package tools compare the rules with git itself.

func FuzzPattern(f *testing.F) {
	f.Add("a/**/[!b-d[:digit:]]?\\*", "a/x/y/az*")
	f.Add("[\\", "\xff")
	f.Fuzz(func(t *testing.T, file, path string) {
		for _, p := range parse(file) {
			if p.expression == nil || p.expression() == nil {
				continue
			}
			if p.expression().MatchString(path) && !strings.Contains(path, p.literal) && !strings.Contains(p.literal, "\uFFFD") {
				t.Errorf("the literal %q rules out %q, which %v matches", p.literal, path, p.expression())
			}
		}
	})
}

func FuzzIndex(f *testing.F) {
	entry := strings.Repeat("\x00", 62)
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x02" + entry + "a\x00" + entry + "b"))
	f.Add([]byte("DIRC\x00\x00\x00\x04\xff\xff\xff\xff" + entry + "\x00ab\x00" + entry + "\xff\xff\xffc\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if paths := parseIndex(data, 20); len(paths) > len(data)/len(entry) {
			t.Errorf("%d bytes gave %d paths", len(data), len(paths))
		}
	})
}
