package shell

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestRender(t *testing.T) {
	for raw, want := range map[string]string{
		"10%\r20%\r100%\ndone\n":                       "100%\ndone\n",
		"\x1b[ma long frame\rshort":                    "shortg frame",
		"\r1 of 3 |\r2 of 3 /\r3 of 3 -":               "3 of 3 -",
		"a long frame\r\x1b[Kshort\n":                  "short\n",
		"frame\x1b[2K\x1b[1Gé\n":                       "é\n",
		"\x1b[1;31mred\x1b(B\x1b[m\r\n":                "red\r\n",
		"wait |\b/\b-\bok":                             "wait ok",
		"a 1\nb 1\n\x1b[2Aa 2\nb 2\n":                  "a 2\nb 2\n",
		"kept\na\nb\n\x1b[2F\x1b[Jdone\n":              "kept\ndone\n",
		"a\nb\x1b[2K\x1b[1A\x1b[2K\x1b[G":              "",
		"\x1b7 1\x1b8 2\n":                             " 2\n",
		"\x1b]8;;https://a\x1b\\link\x1b]8;;\x1b\\\n":  "link\n",
		"\x1b]0;title\atext\x1b]never ended\nnext":     "text\nnext",
		"an error\x1b[H\x1b[2J\x1b[3Jafter clearing\n": "an error\nafter clearing\n",
		"\x1b[?25l\x1b[99Aa\x1b[":                      "a",
		"\x1b[mtwice\r\r\n":                            "twice\r\n",
	} {
		var got strings.Builder
		if drawn := render(&got, strings.NewReader(raw)); !drawn || got.String() != want {
			t.Errorf("%q gave %q, %v; want %q", raw, got.String(), drawn, want)
		}
	}
}

func TestTextWithCarriageReturnsIsLeftAsWritten(t *testing.T) {
	for name, raw := range map[string]string{
		"CRLF":                           "one\r\ntwo\r\n",
		"CRLF converted twice":           "one\r\r\ntwo\r\r\n",
		"lines that end in CR":           "line 1\rline 2\rline 3\r",
		"those among other output":       "==> a.csv <==\nname,age\rAda,36\rAlan,41\rAlan,42\rGrace,85\r\n",
		"a header in a variable":         "status [200\r]\n",
		"columns of a CRLF file swapped": "2\r,1\n4\r,3\n6\r,5\n",
	} {
		o := output{archive: &archive{dir: t.TempDir()}, rendered: true}
		_, _ = o.Write([]byte(raw))
		if got := o.finish(); got != raw {
			t.Errorf("%s: got %q, want %q", name, got, raw)
		}
	}
}

func progressBar(frames int) []byte {
	var raw []byte
	for i := 1; i <= frames; i++ {
		raw = fmt.Appendf(raw, "\r\x1b[K\x1b[32m[%-30s]\x1b[0m %d", strings.Repeat("#", 30*i/frames), i)
		if i == frames/2 {
			raw = append(raw, "\r\x1b[Kwarning: the disk is nearly full\n"...)
		}
	}
	return raw
}

func TestProgressBarShowsItsEndAndItsWarning(t *testing.T) {
	for _, frames := range []int{20, 2000} { // in memory, and by way of the file
		raw := progressBar(frames)
		o := output{archive: &archive{dir: t.TempDir()}, rendered: true}
		for p := range slices.Chunk(raw, 1000) {
			_, _ = o.Write(p)
		}
		got := o.finish()
		want := fmt.Sprintf("warning: the disk is nearly full\n[%s] %d\n[Shown as a terminal would show it. The raw output is in %s]",
			strings.Repeat("#", 30), frames, o.file.Name())
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if saved, err := os.ReadFile(o.file.Name()); !bytes.Equal(saved, raw) {
			t.Errorf("saved %d of %d bytes, %v", len(saved), len(raw), err)
		}
	}
}

func TestLongRenderedOutputIsCut(t *testing.T) {
	o := output{archive: &archive{dir: t.TempDir()}, rendered: true}
	for i := range 10_000 {
		fmt.Fprintf(&o, "\x1b[32mpassed\x1b[0m %d\n", i)
	}
	got := o.finish()
	if !strings.HasPrefix(got, "passed 0\n") || !strings.HasSuffix(got, "passed 9999\n") || !strings.Contains(got, "left out. Shown as") {
		t.Errorf("got %.100q … %q", got, got[len(got)-100:])
	}
}

func FuzzRender(f *testing.F) {
	toLF := strings.NewReplacer("\r\n", "\n")
	f.Add("a\r\nb\n\tc")
	f.Add(strings.Repeat("é", 3*screenColumns) + strings.Repeat("\nx", 2*screenRows))
	f.Add("\x1b7" + strings.Repeat("\n", 2*screenRows) + "\x1b8a\x1b[99999999999999999999C\x1b[1Kb\x1b[J\xff")
	f.Fuzz(func(t *testing.T, raw string) {
		var got strings.Builder
		drawn := render(&got, strings.NewReader(raw))
		if !utf8.ValidString(got.String()) || strings.ContainsAny(got.String(), "\x1b\b") {
			t.Errorf("got %q", got.String())
		}
		if !drawn && !strings.Contains(toLF.Replace(raw), "\r") && utf8.ValidString(raw) && got.String() != raw {
			t.Errorf("plain text became %q", got.String())
		}
	})
}

func BenchmarkRender(b *testing.B) {
	for _, frames := range []int{2_000, 20_000} {
		raw := progressBar(frames)
		b.Run(fmt.Sprint(frames), func(b *testing.B) {
			b.SetBytes(int64(len(raw)))
			for b.Loop() {
				render(io.Discard, bytes.NewReader(raw))
			}
		})
	}
}
