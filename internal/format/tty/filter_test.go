package tty

import (
	"slices"
	"strings"
	"testing"
)

func TestFilter(t *testing.T) {
	const drawing = "é\x1b[1;31m界\x1b[0m\r\n\x1b[?1049h\x1b(B\x1b7\a\b"
	for _, c := range []struct{ name, in, want string }{
		{"drawing", drawing, drawing},
		{"the clipboard", "a\x1b]52;c;aGk=\ab", "ab"},
		{"a link", "\x1b]8;;http://x\x1b\\text\x1b]8;;\x1b\\", "text"},
		{"a device string", "a\x1bP$qm\x1b\\b", "ab"},
		{"a report of the title", "a\x1b[21tb", "ab"},
		{"a string in 8-bit form", "\u009d52;c;?\u009c \x9d", "52;c;? \uFFFD"},
		{"a string split by a control", "\x1b\x00]52;c;?", "]52;c;?"},
		{"a string within a sequence", "\x1b[1\x1b]52;c;?\ab", "b"},
		{"a string without end", "\x1b]" + strings.Repeat("x", maxString+1) + "b", "b"},
	} {
		for _, size := range []int{1, len(c.in)} {
			var got strings.Builder
			filter := NewFilter(&got)
			for part := range slices.Chunk([]byte(c.in), size) {
				_, _ = filter.Write(part) // a builder cannot fail
			}
			if got.String() != c.want {
				t.Errorf("%s, in writes of %d: got %q, want %q", c.name, size, got.String(), c.want)
			}
		}
	}
}
