package tools

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/wakeful/wakeful/internal/guest/mnt"
)

func TestGrepFollowsOnlyLinksToUploads(t *testing.T) {
	workdir, outside := t.TempDir(), t.TempDir()
	uploads := filepath.Join(outside, mnt.Dir, mnt.Uploads)
	err := os.MkdirAll(uploads, 0o755)
	for name, dir := range map[string]string{"upload.txt": uploads, "other.txt": outside} {
		target := filepath.Join(dir, name)
		err = errors.Join(err, os.WriteFile(target, []byte("needle\n"), 0o644), os.Symlink(target, filepath.Join(workdir, name)))
	}
	if err != nil {
		t.Fatal(err)
	}
	const want = "upload.txt:1:needle\n"
	res := New(workdir, nil).Run(t.Context(), Caller{}, "grep", []byte(`{"pattern": "needle"}`))
	if len(res.Content) != 1 || res.Content[0].Text != want {
		t.Errorf("got %+v, want %q", res.Content, want)
	}
}
