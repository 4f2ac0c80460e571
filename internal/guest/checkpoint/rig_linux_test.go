package checkpoint

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/testing/blobtest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig joins a workdir to a store with no guest between them.
type rig struct {
	testing.TB
	*Workdir
	store *blobtest.Store
	root  blob.Hash
	limit int64
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, Workdir: NewWorkdir(t.TempDir()), store: new(blobtest.Store), limit: 10 << 30}
	t.Cleanup(func() { must(t, r.Restore(blob.Hash{}, nil)) }) // whatever its modes
	return r
}

func (r *rig) at(name string) string { return filepath.Join(r.path, name) }

func (r *rig) write(name string, data []byte) {
	r.Helper()
	must(r, os.MkdirAll(filepath.Dir(r.at(name)), 0o755))
	must(r, os.WriteFile(r.at(name), data, 0o644))
}

// restart drops what the workdir remembers.
func (r *rig) restart() { r.Workdir = NewWorkdir(r.path) }

func (r *rig) trySave() (Summary, error) {
	receiver := NewReceiver(r.Context(), r.root, r.store, r.limit)
	root, err := r.Save(r.root, receiver, r.limit)
	if err != nil {
		return Summary{}, err
	}
	r.root = root
	return receiver.Finish(root)
}

// save returns how much was sent.
func (r *rig) save() (blobs, bytes int) {
	r.Helper()
	_, err := r.trySave()
	must(r, err)
	return r.store.Received()
}

func (r *rig) tryRestore() error {
	var streamed error
	next, stop := iter.Pull(func(yield func(blob.Blob) bool) {
		streamed = Stream(r.Context(), r.root, r.store, func(b blob.Blob) error {
			if !yield(b) {
				return io.ErrClosedPipe
			}
			return nil
		})
	})
	defer stop()
	return r.Restore(r.root, func() (blob.Blob, error) {
		if b, ok := next(); ok {
			return b, nil
		}
		return blob.Blob{}, fmt.Errorf("the stream ended: %w", streamed)
	})
}

// clone restores the last checkpoint elsewhere, over some litter.
func (r *rig) clone() *rig {
	r.Helper()
	other := newRig(r.TB)
	other.store = r.store
	other.root = r.root
	other.write("litter/file", []byte("left by a restore that was cut short"))
	must(r, os.Chmod(other.at("litter"), 0))
	must(r, other.tryRestore())
	return other
}

// roundTrip checks that the last checkpoint holds just what the workdir does.
func (r *rig) roundTrip() *rig {
	r.Helper()
	other := r.clone()
	if got, want := other.describe(), r.describe(); !maps.Equal(got, want) {
		for name, is := range got {
			if want[name] == is {
				delete(got, name)
				delete(want, name)
			}
		}
		r.Fatalf("restored %q\nwant %q", got, want)
	}
	return other
}

// describe tells all that is kept of each path, using none of this package.
func (r *rig) describe() map[string]string {
	all := map[string]string{}
	var walk func(dir *os.Root, prefix string)
	walk = func(dir *os.Root, prefix string) {
		defer dir.Close()
		entries, err := fs.ReadDir(dir.FS(), ".")
		must(r, err)
		for _, e := range entries {
			info, err := dir.Lstat(e.Name())
			must(r, err)
			var content string
			switch info.Mode().Type() {
			case fs.ModeDir:
				inner, err := dir.OpenRoot(e.Name())
				must(r, err)
				walk(inner, prefix+e.Name()+"/")
			case fs.ModeSymlink:
				content, err = dir.Readlink(e.Name())
			case 0:
				var data []byte
				data, err = dir.ReadFile(e.Name())
				content = fmt.Sprintf("%x", sha256.Sum256(data))
			default:
				continue
			}
			must(r, err)
			all[prefix+e.Name()] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano(), content)
		}
	}
	top, err := os.OpenRoot(r.path)
	must(r, err)
	walk(top, "")
	return all
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, seed))).Read(data)
	return data
}
