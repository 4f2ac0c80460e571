package shell

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func FuzzOutput(f *testing.F) {
	f.Add([]byte("a"), uint16(maxOutput), uint16(7))
	f.Add([]byte("a"), uint16(maxOutput+1), uint16(maxOutput))
	f.Add([]byte("a😀€é\n\n\n\n"), uint16(5000), uint16(1000))
	f.Add([]byte("\x80"), uint16(40_000), uint16(65_000))
	f.Fuzz(func(t *testing.T, piece []byte, times, chunk uint16) {
		whole := bytes.Repeat(piece[:min(len(piece), 16)], int(times))
		o := output{archive: &archive{dir: t.TempDir()}}
		for p := range slices.Chunk(whole, int(chunk)+1) {
			_, _ = o.Write(p)
		}
		got := o.finish()
		if !utf8.ValidString(got) || strings.Contains(got, "\uFFFD") && !bytes.ContainsRune(whole, utf8.RuneError) {
			t.Error("a character was broken")
		}
		if len(whole) <= maxOutput {
			if got != validUTF8(whole) || o.file != nil {
				t.Error("a short output was changed or saved")
			}
		} else if saved, err := os.ReadFile(o.file.Name()); !bytes.Equal(saved, whole) {
			t.Errorf("saved %d of %d bytes, %v", len(saved), len(whole), err)
		}
	})
}

func TestSavedOutputIsCapped(t *testing.T) {
	o := output{archive: &archive{dir: t.TempDir()}}
	chunk := make([]byte, 100_000)
	for o.raw.size <= maxFile {
		_, _ = o.Write(chunk)
	}
	_, _ = o.Write([]byte("end"))
	got := o.finish()
	info, err := os.Stat(o.file.Name())
	check(t, err)
	if info.Size() != maxFile || !strings.Contains(got, "The first") || !strings.HasSuffix(got, "end") {
		t.Errorf("saved %d bytes, and gave %q", info.Size(), strings.ReplaceAll(got, "\x00", ""))
	}
}

func TestOutputSurvivesWithoutItsFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, nil, 0o600))
	o := output{archive: &archive{dir: filepath.Join(file, "below", "it")}}
	_, _ = o.Write(bytes.Repeat([]byte("a"), 2*maxOutput))
	if got := o.finish(); !strings.Contains(got, "could not be saved") || !strings.HasSuffix(got, "a") {
		t.Errorf("got %q", strings.Trim(got, "a"))
	}
}

func TestArchivePrunesItsOldestFiles(t *testing.T) {
	a := archive{dir: t.TempDir()}
	names := []string{"notes.txt", "output-e.txt", "output-d.txt", "output-c.txt", "output-b.txt", "output-a.txt"}
	for i, name := range names {
		path := filepath.Join(a.dir, name)
		check(t, os.WriteFile(path, nil, 0o600))
		check(t, os.Truncate(path, maxFile))
		check(t, os.Chtimes(path, time.Time{}, time.Unix(int64(i+1), 0)))
	}
	f, err := a.create()
	check(t, err)
	f.Close()
	left := slices.DeleteFunc(names, func(name string) bool {
		_, err := os.Stat(filepath.Join(a.dir, name))
		return err != nil
	})
	if want := []string{"notes.txt", "output-c.txt", "output-b.txt", "output-a.txt"}; !slices.Equal(left, want) {
		t.Errorf("left %v, want %v", left, want)
	}
}
