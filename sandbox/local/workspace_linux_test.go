package local

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/testing/blobtest"
)

func TestAWorkspaceRemovedOnTheHostHasNoOrigin(t *testing.T) {
	bothModes(t, func(t *testing.T, cfg Config) {
		p, store := open(t, cfg), new(blobtest.Store)
		link := provision(t, p).(*guest.Link)
		must(t, link.Restore(t.Context(), blob.Hash{}, store))
		expect(t, link, "ls -l /proc/$$/fd | grep -c /"+originFile+"$", "0")

		must(t, os.RemoveAll(filepath.Join(p.cfg.Dir, "box", "workspace")))
		if _, err := link.Save(t.Context(), blob.Hash{}, store, 1<<20); err == nil {
			t.Error("it was saved as an empty one")
		}
		if origin := provision(t, p).(*guest.Link).Origin(); origin != "" {
			t.Errorf("its origin is %q", origin)
		}
	})
}

func TestACommandCannotFillTheDisk(t *testing.T) {
	t.Parallel()
	h := provision(t, open(t, Config{WorkspaceSize: 1 << 20}))
	expect(t, h, "ulimit -f unlimited; head -c 5M /dev/zero >one; wc -c <one", "1048576")
	for _, dir := range []string{"/workspace", "/tmp"} {
		expect(t, h, "for i in {1..1000}; do head -c 500K /dev/urandom >"+dir+"/many$i; sleep 0.05; done", dir+" kept growing past its size limit")
	}
	// Being over the limit does not keep a slow command from cleaning up.
	expect(t, h, "sleep 2.5; rm many* /tmp/many*; echo clean", "clean")
}
