package filetree

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: 3, Mode: 0o4755}
}

func folder(name string) tar.Header { return tar.Header{Typeflag: tar.TypeDir, Name: name} }

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func archiveOf(t *testing.T, headers ...tar.Header) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		must(t, w.WriteHeader(&h))
		_, err := io.WriteString(w, "new"[:h.Size])
		must(t, err)
	}
	must(t, w.Close())
	return archive.Bytes()
}

func unpackIn(t *testing.T, dir, name string, archive []byte) error {
	to, err := Locate(dir, name, os.OpenRoot)
	must(t, err)
	defer to.Parent.Close()
	_, err = Unpack(bytes.NewReader(archive), to)
	return err
}

func TestNothingIsWrittenOutsideTheDestination(t *testing.T) {
	dir := t.TempDir()
	neighbour := filepath.Join(dir, "neighbour")
	must(t, os.WriteFile(neighbour, []byte("old"), 0o600))
	for _, c := range []struct {
		want    string // in the error, if there is one
		entries []tar.Header
	}{
		{"leads out", []tar.Header{folder("."), file("../neighbour")}},
		{"leads out", []tar.Header{folder("."), file(neighbour)}},
		{"escapes", []tar.Header{folder("."), link("up", ".."), file("up/neighbour")}},
		{"escapes", []tar.Header{folder("."), link("up", dir), file("up/neighbour")}},
		{"in the way", []tar.Header{folder("."), link("up", ".."), folder("up")}},
		{"hard links", []tar.Header{folder("."), {Typeflag: tar.TypeLink, Name: "a", Linkname: "../neighbour"}}},
		{"not a file", []tar.Header{folder("."), {Typeflag: tar.TypeFifo, Name: "a"}}},
		{"one file", []tar.Header{link(".", dir)}},
		{"one file", []tar.Header{file("a"), file("neighbour")}},
		{"", []tar.Header{folder("."), link("a", neighbour), file("a")}},
		{"", []tar.Header{file("neighbour")}},
	} {
		err := unpackIn(t, dir, "copy", archiveOf(t, c.entries...))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want %q", c.entries, err, c.want)
		}
		if info, err := os.Lstat(filepath.Join(dir, "copy")); err == nil && info.Mode()&os.ModeSetuid != 0 {
			t.Errorf("%v: the copy has the mode %v", c.entries, info.Mode())
		}
		must(t, os.RemoveAll(filepath.Join(dir, "copy")))
		left, _ := os.ReadDir(dir)
		content, _ := os.ReadFile(neighbour)
		if len(left) != 1 || string(content) != "old" {
			t.Fatalf("%v left %v, and the neighbour holds %q", c.entries, left, content)
		}
	}
}

func TestAnArchiveThatIsCutFails(t *testing.T) {
	dir := t.TempDir()
	old := filepath.Join(dir, "old")
	must(t, os.WriteFile(old, []byte("old"), 0o600))
	for name, whole := range map[string][]byte{"old": archiveOf(t, file("a")), "copy": archiveOf(t, folder("."), file("a"), file("b"))} {
		for size := 0; size < len(whole); size += 128 {
			unpacked := unpackIn(t, dir, name, whole[:size])
			relayed := Relay(io.Discard, bytes.NewReader(whole[:size]))
			if !errors.Is(unpacked, ErrCutShort) || !errors.Is(relayed, ErrCutShort) {
				t.Fatalf("%d of %d bytes gave %v and %v", size, len(whole), unpacked, relayed)
			}
		}
		must(t, Relay(io.Discard, bytes.NewReader(whole)))
	}
	if content, _ := os.ReadFile(old); string(content) != "old" {
		t.Errorf("the old file holds %q", content)
	}
}

func TestAFileOverTheLimitIsRefusedWithItsReason(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "sparse"))
	must(t, err)
	defer f.Close()
	must(t, f.Truncate(MaxBytes+1))
	var packed, forged bytes.Buffer
	if PackFile(&packed, f) == nil {
		t.Error("it was packed")
	}
	must(t, tar.NewWriter(&forged).WriteHeader(&tar.Header{Name: "a", Size: MaxBytes + 1}))
	for _, archive := range [][]byte{packed.Bytes(), forged.Bytes()} {
		if err := unpackIn(t, t.TempDir(), "a", archive); err == nil || !strings.Contains(err.Error(), "limit of 16 GiB") {
			t.Errorf("got %v", err)
		}
	}
}
