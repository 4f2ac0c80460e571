package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
)

// layer takes entries of the forms "folder/", "name=content", "name->target" and "name=>hard target".
func layer(entries ...string) string {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for _, entry := range entries {
		h, content := &tar.Header{Name: entry, Mode: 0o4500}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			h.Name = name
			h.Typeflag = tar.TypeSymlink
			h.Linkname = target
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			h.Name = name
			h.Typeflag = tar.TypeLink
			h.Linkname = target
		} else {
			h.Name, content, _ = strings.Cut(entry, "=")
			h.Size = int64(len(content))
		}
		_ = archive.WriteHeader(h)
		_, _ = io.WriteString(archive, content)
	}
	archive.Close()
	zipped.Close()
	return out.String()
}

// blobs holds an image by its digests.
type blobs map[string]string

func (b blobs) add(content string) string {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
	b[digest] = content
	return digest
}

var layers = []string{
	layer("usr/bin/", "usr/bin/a=1", "bin->usr/bin", "gone/x=1", "emptied/old=1", "emptied/deep/old=1", "swapped/x=1"),
	layer("bin/b=2", "usr/bin/c=>usr/bin/a", ".wh.gone=", "emptied/deep/new=2", "emptied/.wh..wh..opq=", "/swapped=2"),
}

const unpacked = "bin emptied/deep/new=2 swapped=2 usr/bin/a=1 usr/bin/b=2 usr/bin/c=1"

func image() (b blobs, index, config string) {
	b = blobs{}
	config = b.add(`{"os":"linux","architecture":"` + runtime.GOARCH + `","config":{"Env":["A=1"]}}`)
	own := b.add(fmt.Sprintf(`{"config":{"digest":%q},"layers":[{"digest":%q},{"digest":%q}]}`, config, b.add(layers[0]), b.add(layers[1])))
	return b, fmt.Sprintf(`{"manifests":[{"digest":"sha256:0","platform":{"os":"linux","architecture":"other"}},{"digest":%q}]}`, own), config
}

// unpack returns the files, or the error.
func unpack(t *testing.T, source string) string { return unpackWith(t, source, nil) }

func unpackWith(t *testing.T, source string, keychain authn.Keychain) string {
	dir := filepath.Join(t.TempDir(), "root")
	config, err := Unpack(t.Context(), source, dir, Options{UID: os.Getuid(), GID: os.Getgid(), Keychain: keychain})
	if err != nil {
		return err.Error()
	}
	files := config.Env
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, _ error) error {
		if info, _ := d.Info(); d.Type().IsRegular() && info.Mode() == 0o700 {
			content, _ := os.ReadFile(filepath.Join(dir, name))
			files = append(files, name+"="+string(content))
		} else if !d.IsDir() {
			files = append(files, name)
		}
		return nil
	})
	return strings.Join(files, " ")
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "image.tar")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEachKindOfFile(t *testing.T) {
	b, index, config := image()
	layout := []string{"index.json=" + index}
	for digest, content := range b {
		layout = append(layout, "blobs/sha256/"+digest[len("sha256:"):]+"="+content)
	}
	linked := layer(`manifest.json=[{"Config":"c","Layers":["1/l","2/l"]}]`, "c="+b[config], "1/l="+layers[0], "l="+layers[1], "2/l->../l")
	for content, want := range map[string]string{layer(layout...): "A=1 " + unpacked, linked: "A=1 " + unpacked, layer("a/b=1"): "a/b=1"} {
		if got := unpack(t, file(t, content)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// saved returns what docker save would write of two layers.
func saved(lower, upper string) string {
	return layer(`manifest.json=[{"Config":"c","Layers":["1","2"]}]`, "c={}", "1="+lower, "2="+upper)
}

func TestLinksAreFollowedAsInAContainer(t *testing.T) {
	lower := layer("run/old=1", "var/run->/run", "var/lock->../../../var/run/lock", "top->/", "loop->/loop", "plain=1")
	const links = "var/lock var/run"
	for _, c := range []struct {
		upper []string
		want  string
	}{
		{[]string{"var/run/new=2"}, "run/new=2 run/old=1 top " + links},
		{[]string{"var/lock/deep/new=2"}, "run/lock/deep/new=2 run/old=1 top " + links},
		{[]string{"top/top/var/run/new=2"}, "run/new=2 run/old=1 top " + links},
		{[]string{"var/run/hard=>top/var/run/old"}, "run/hard=1 run/old=1 top " + links},
		{[]string{"var/run/.wh.old="}, "plain=1 top " + links},
		{[]string{"var/run/new=2", "var/run/.wh..wh..opq="}, "plain=1 run/new=2 top " + links},
		{[]string{"var/.wh.run="}, "run/old=1 top var/lock"},
		{[]string{"var/run/", "var/run/new=2"}, "run/old=1 top var/lock var/run/new=2"},
		{[]string{"a/b/x=2", "a->/run", "a/b/y=2"}, "run/b/y=2 run/old=1 top " + links},
		{[]string{"loop/x=2"}, "more than 40 symbolic links"},
		{[]string{"plain/x=2"}, `"plain" is not a folder`},
	} {
		if got := unpack(t, file(t, saved(lower, layer(c.upper...)))); !strings.HasSuffix(got, c.want) {
			t.Errorf("%q gave %s, want %s", c.upper, got, c.want)
		}
	}
}

func TestNothingOutsideIsTouched(t *testing.T) {
	outside := t.TempDir()
	if err := os.WriteFile(filepath.Join(outside, "kept"), []byte("as it was"), 0o600); err != nil {
		t.Fatal(err)
	}
	up := strings.Repeat("../", 20) + outside
	inside := outside[1:] + "/x=1"
	for _, c := range []struct {
		entries []string
		want    string
	}{
		{[]string{up + "/x=1"}, "outside the image"},
		{[]string{"x=>" + up + "/kept"}, "outside the image"},
		{[]string{"l->" + outside, "l/x=1"}, inside},
		{[]string{"l->" + up, "l/x=1"}, inside},
		{[]string{"l->" + outside, "x=>l/kept"}, "no such file"},
		{[]string{"l->" + outside + "/kept", "l=1"}, "l=1"},
		{[]string{"l->" + outside, "l/.wh.kept=", "l/.wh..wh..opq=", "l/x=1"}, inside},
	} {
		if got := unpack(t, file(t, layer(c.entries...))); !strings.Contains(got, c.want) {
			t.Errorf("%q gave %s, want %s", c.entries, got, c.want)
		}
	}
	left, _ := os.ReadDir(outside)
	if kept, err := os.ReadFile(filepath.Join(outside, "kept")); len(left) != 1 || string(kept) != "as it was" {
		t.Errorf("the folder outside has %v, and its file %q, %v", left, kept, err)
	}
}

func FuzzLayer(f *testing.F) {
	f.Add("run/ var/run->/run var/run/x=1")
	f.Add("l->../.. l/x=1 l/.wh.kept= h=>l/kept")
	f.Fuzz(func(t *testing.T, entries string) {
		parent := t.TempDir()
		kept := filepath.Join(parent, "kept")
		if err := os.WriteFile(kept, []byte("as it was"), 0o600); err != nil {
			t.Fatal(err)
		}
		u, err := newUnpacker(filepath.Join(parent, "root"), Options{UID: os.Getuid(), GID: os.Getgid()})
		if err != nil {
			t.Fatal(err)
		}
		defer u.root.Close()
		_ = u.apply(t.Context(), strings.NewReader(layer(strings.Fields(entries)...)))
		left, _ := os.ReadDir(parent)
		if content, _ := os.ReadFile(kept); len(left) != 2 || string(content) != "as it was" {
			t.Errorf("beside the root are %v, and the file there has %q", left, content)
		}
	})
}
