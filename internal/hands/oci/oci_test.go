package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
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
func unpack(t *testing.T, source string) string {
	dir := filepath.Join(t.TempDir(), "root")
	config, err := Unpack(t.Context(), source, dir, Owner{UID: os.Getuid(), GID: os.Getgid()})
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

func TestARegistry(t *testing.T) {
	b, index, _ := image()
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch name := path.Base(r.URL.Path); {
		case name == "token" && r.FormValue("scope") == "repository:team/tools:pull":
			fmt.Fprint(w, `{"token":"anyone"}`)
		case r.Header.Get("Authorization") != "Bearer anyone":
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="here",scope="repository:team/tools:pull"`)
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/v2/team/tools/manifests/1.0":
			fmt.Fprint(w, index)
		case b[name] != "":
			fmt.Fprint(w, b[name])
		default:
			http.NotFound(w, r)
		}
	}))
	defer registry.Close()
	name := registry.Listener.Addr().String() + "/team/tools"
	for _, version := range []string{":1.0", "@" + b.add(index)} {
		if got := unpack(t, name+version); got != "A=1 "+unpacked {
			t.Errorf("%s gave %s", version, got)
		}
	}
	b[b.add(layers[1])] = layer("swapped=forged")
	for version, want := range map[string]string{":1.0": "does not have the digest", "": "no such public image"} {
		if got := unpack(t, name+version); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", version, got)
		}
	}
}

func TestEachKindOfFile(t *testing.T) {
	b, index, config := image()
	layout := []string{"index.json=" + index}
	for digest, content := range b {
		layout = append(layout, "blobs/sha256/"+digest[len("sha256:"):]+"="+content)
	}
	saved := layer(`manifest.json=[{"Config":"c","Layers":["1/l","2/l"]}]`, "c="+b[config], "1/l="+layers[0], "l="+layers[1], "2/l->../l")
	for content, want := range map[string]string{layer(layout...): "A=1 " + unpacked, saved: "A=1 " + unpacked, layer("a/b=1"): "a/b=1"} {
		if got := unpack(t, file(t, content)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNothingIsWrittenOutside(t *testing.T) {
	outside := t.TempDir()
	up := strings.Repeat("../", 20) + outside
	for _, entries := range [][]string{{up + "/x=1"}, {"l->" + outside, "l/x=1"}, {"l->" + up, "l/x=1"}, {"x=>" + up + "/y"}} {
		if got := unpack(t, file(t, layer(entries...))); !strings.Contains(got, "outside the image") && !strings.Contains(got, "escapes") {
			t.Errorf("%q gave %s", entries, got)
		}
	}
	if left, _ := os.ReadDir(outside); len(left) > 0 {
		t.Error("wrote", left)
	}
}

func TestReferences(t *testing.T) {
	for reference, want := range map[string]string{
		"debian":                 "https://registry-1.docker.io/v2/library/debian latest",
		"docker.io/team/app:1":   "https://registry-1.docker.io/v2/team/app 1",
		"reg.example:444/a/b:v1": "https://reg.example:444/v2/a/b v1",
		"localhost/a":            "http://localhost/v2/a latest",
		"a/../b":                 "", "Debian 12": "",
	} {
		if r, err := parseReference(reference); err != nil && want != "" || err == nil && r.url+" "+r.version != want {
			t.Errorf("%s gave %+v, %v", reference, r, err)
		}
	}
}

func FuzzReference(f *testing.F) {
	f.Add("reg.example:444/a/b:v1")
	f.Fuzz(func(t *testing.T, reference string) {
		if r, err := parseReference(reference); err == nil && strings.ContainsAny(r.url+r.version, "?# @") {
			t.Errorf("got %+v", r)
		}
	})
}
