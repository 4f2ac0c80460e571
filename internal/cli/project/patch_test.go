package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func linkPatch(name, target string) string {
	return fmt.Sprintf("diff --git a/%[1]s b/%[1]s\nnew file mode 120000\nindex 0000000..1111111\n--- /dev/null\n+++ b/%[1]s\n@@ -0,0 +1 @@\n+%[2]s\n\\ No newline at end of file\n", name, target)
}

// FuzzApply holds the check of links against what git really makes of a patch.
func FuzzApply(f *testing.F) {
	fine := linkPatch("d/fine", "../file")
	for _, patch := range []string{
		fine, fine + linkPatch("up", ".."), linkPatch("abs", "/etc"), linkPatch("self", ".") + linkPatch("up", "self/.."),
		strings.Replace(linkPatch("up", ".."), "120000", "120755", 1), strings.Replace(linkPatch("up", ".."), "120000", "0120000", 1),
		"diff --git a/d/old b/old\nsimilarity index 100%\nrename from d/old\nrename to old\n",
		"--- a/d/old\n+++ b/d/old\n@@ -1 +1 @@\n-../file\n\\ No newline at end of file\n+/etc\n\\ No newline at end of file\n",
		linkPatch("../beside", "file"), linkPatch(".git/hooks", "x"),
	} {
		f.Add(patch)
	}
	f.Fuzz(func(t *testing.T, patch string) {
		parent := t.TempDir()
		p := &Folder{Dir: filepath.Join(parent, "project")}
		if err := errors.Join(os.MkdirAll(p.Dir+"/d", 0o700), os.WriteFile(p.Dir+"/file", nil, 0o600), os.Symlink("../file", p.Dir+"/d/old")); err != nil {
			t.Fatal(err)
		}
		if err := p.Apply(t.Context(), []byte(patch)); patch == fine && err != nil {
			t.Fatal(err)
		}
		_ = filepath.WalkDir(parent, func(name string, _ fs.DirEntry, _ error) error {
			if target, err := filepath.EvalSymlinks(name); name != parent && err == nil && !strings.HasPrefix(target, p.Dir) || strings.HasSuffix(name, "/.git") {
				t.Errorf("%s leads to %s", name, target)
			}
			return nil
		})
	})
}
