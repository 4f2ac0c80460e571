package tools

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests; -rapid.seed picks another.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "2000")
	os.Exit(m.Run())
}

func TestReplace(t *testing.T) {
	for _, c := range []struct{ name, file, old, repl, want string }{
		{"mixed endings stay in order", "a\r\nb\nc\r\n", "a\nb\nc", "x\ny\nz", "x\r\ny\nz\r\n"},
		{"new lines follow their line", "a\nb\r\nc\n", "b", "x\ny", "a\nx\r\ny\r\nc\n"},
		{"an open last line follows the one before", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		{"a leading LF takes its CR along", "a\r\nb\r\n", "\nb", "", "a\r\n"},
		{"a spelled-out CR is literal", "a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"},
		{"CRLF text finds an LF file", "a\nb\n", "a\r\nb", "c\nd", "c\nd\n"},
	} {
		if got, _, err := replace(c.file, c.old, c.repl, false); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestReplaceRefuses(t *testing.T) {
	for _, c := range []struct {
		file, old, repl string
		all             bool
		want            string
	}{
		{"a", "", "b", true, "empty"},
		{"a", "a", "a", false, "the same"},
		{"aaa", "aa", "b", false, "2 times"},
		{"a\nb a\r\nb", "a\nb", "c", false, "2 times"},
		{strings.Repeat("a", 1<<20), "a", strings.Repeat("b", 1<<20), true, "would be over"},
	} {
		if _, _, err := replace(c.file, c.old, c.repl, c.all); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.20q in %.20q gave %v, want %q", c.old, c.file, err, c.want)
		}
	}
}

func TestReplaceChangesOnlyWhatItNames(t *testing.T) {
	noise := rapid.SampledFrom([]string{"", " ", "\t", "é", "\xff", "\x00", "\r ", "\uFEFF"})
	ending := rapid.SampledFrom([]string{"\n", "\r\n"})
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.IntRange(1, 8).Draw(t, "lines")
		first := rapid.IntRange(0, lines-1).Draw(t, "first")
		last := rapid.IntRange(first, lines-1).Draw(t, "last")
		var file, want strings.Builder
		var old, repl []string
		for i := range lines {
			line := fmt.Sprintf("%s<%d>%s", noise.Draw(t, "before"), i, noise.Draw(t, "after"))
			eol := ending.Draw(t, "ending")
			if first <= i && i <= last {
				line = strings.ReplaceAll(line, "\r", "") // as a model would write it
				file.WriteString(line + eol)
				old = append(old, line)
				line = "new" + line
				repl = append(repl, line)
			} else {
				file.WriteString(line + eol)
			}
			want.WriteString(line + eol)
		}
		got, _, err := replace(file.String(), strings.Join(old, "\n"), strings.Join(repl, "\n"), false)
		if err != nil || got != want.String() {
			t.Fatalf("got %q, %v; want %q", got, err, want.String())
		}
	})
}

func FuzzReplace(f *testing.F) {
	f.Add("a\r\nb\na\nb\r\r\n", "a\nb", "\nc\n")
	f.Fuzz(func(t *testing.T, file, old, repl string) {
		got, _, err := replace(file, old, repl, true)
		if err != nil || strings.Contains(old, "\r") {
			return
		}
		want := strings.ReplaceAll(toLF(file), old, repl)
		if strings.ReplaceAll(got, "\r", "") != strings.ReplaceAll(want, "\r", "") {
			t.Errorf("got %q, want %q but for line endings", got, want)
		}
	})
}
