package hostconfig

import (
	"crypto/md5" //nolint:gosec // what dpkg records
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestOnlyWhatTheDistributionShippedIsCopied(t *testing.T) {
	t.Parallel()
	h := &Host{Root: t.TempDir(), Copy: filepath.Join(t.TempDir(), "etc"), Hidden: []string{"/etc/hidden"}}
	put := func(path, content string, mode os.FileMode) {
		t.Helper()
		if err := write(filepath.Join(h.Root, path), []byte(content), mode); err != nil {
			t.Fatal(err)
		}
	}
	record := func(maintainer string, paths ...string) string {
		var text strings.Builder
		text.WriteString("Package: p\nStatus: install ok installed\nMaintainer: " + maintainer + "\nConffiles:\n")
		for _, path := range paths {
			fmt.Fprintf(&text, " %s %x\n", path, md5.Sum([]byte("shipped"))) //nolint:gosec // as above
		}
		return text.String() + "Description: d\n\n"
	}
	for _, path := range []string{"/etc/a.d/plain", "/etc/a.d/added", "/etc/hidden/file", "/etc/pip.conf"} {
		put(path, "shipped", 0o644)
	}
	put("/etc/edited", "password", 0o644)
	put("/etc/private", "shipped", 0o640)
	status := record("Team <team@tracker.debian.org>", "/etc/a.d/plain", "/etc/edited", "/etc/private", "/etc/hidden/file", "/etc/missing") +
		record("IT <it@notdebian.org>", "/etc/pip.conf")
	put(dpkgStatus, status, 0o644)
	put("/usr/lib/tmpfiles.d/a.conf", "d /run/db 2775 db db - -\nd /run/all 1777 root root\nd /run/root 0755 root root\nd /run/../etc 0777 a a\n", 0o644)

	view := h.View()
	if !slices.Equal(view.Files, []string{"/etc/a.d/plain"}) || !slices.Equal(view.RunDirs, []string{"all", "db", "lock"}) {
		t.Fatalf("got %+v", view)
	}
	put("/etc/a.d/plain", "password", 0o644)
	h.View()
	if content, err := os.ReadFile(filepath.Join(h.Copy, "a.d/plain")); string(content) != "shipped" {
		t.Errorf("after an edit on the host, the copy is %q: %v", content, err)
	}
	put(dpkgStatus, status+"\n", 0o644)
	view = h.View()
	if left, _ := os.ReadDir(filepath.Join(h.Copy, "a.d")); len(view.Files)+len(left) > 0 {
		t.Errorf("after packages changed, got %+v, and the copy has %v", view, left)
	}
}
