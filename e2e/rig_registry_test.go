//go:build linux

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// script runs bash in a folder, with none of this machine's settings.
func script(t *testing.T, dir, source string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-euc", source)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", source, err, out)
	}
	return string(out)
}

// needPrograms skips a test unless the machine has the outside programs that do its work.
func needPrograms(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("this machine has no", program)
		}
	}
}

var madeImage sync.Mutex

// debianImage returns a root file system as a tar, made of this machine's apt and what that needs.
func debianImage(t *testing.T) string {
	t.Helper()
	needPrograms(t, "dpkg", "apt-get", "ldd")
	madeImage.Lock()
	defer madeImage.Unlock()
	dir := filepath.Dir(binary)
	if !exists(filepath.Join(dir, "debian.tar")) {
		script(t, dir, `
			files=$(dpkg --listfiles apt dpkg bash dash coreutils grep sed tar gzip diffutils libc-bin | grep -E '^(/usr)?/(s?bin|lib/apt/methods|share/dpkg)/.' |
				while read -r f; do [ ! -f "$f" ] || echo "$f"; done)
			mkdir -p skeleton/{etc/{apt/{apt.conf.d,preferences.d,sources.list.d},dpkg/dpkg.cfg.d},var/{lib/{dpkg/{info,updates},apt/lists/partial},cache/apt/archives/partial,log/apt}}
			touch skeleton/var/lib/dpkg/status
			printf 'root:x:0:0::/root:/bin/bash\nmail:x:8:8::/:/bin/false\n' >skeleton/etc/passwd
			printf 'root:x:0:\nmail:x:8:\n' >skeleton/etc/group
			{ echo "$files"; xargs ldd <<<"$files" 2>/dev/null | awk '/^\t/ { for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }'; echo /bin/sh; echo /bin/bash; } | sort -u |
				tar --create --dereference --file partial.tar --files-from - 2>/dev/null
			tar --append --file partial.tar -C skeleton .
			mv partial.tar debian.tar`)
	}
	return filepath.Join(dir, "debian.tar")
}

// registry has the site serve what a script leaves in a folder. It returns its URL, and that folder.
func (s *site) registry(name, source string) (url, dir string) {
	s.t.Helper()
	url = s.url(name, "/"+name)
	dir = s.t.TempDir()
	must(s.t, os.Chmod(dir, 0o755))
	script(s.t, dir, "url="+url+"\n"+source)
	files := http.StripPrefix("/"+name, http.FileServer(http.Dir(dir)))
	s.HandleFunc("/"+name+"/", func(w http.ResponseWriter, req *http.Request) {
		s.hear(req, nil)
		files.ServeHTTP(w, req)
	})
	return url, dir
}

// aptRegistry has the package tiny, whose file belongs to another user. It returns its line for sources.list.
func (s *site) aptRegistry() string {
	s.t.Helper()
	url, _ := s.registry("apt", `
		mkdir -p -m 755 tiny/DEBIAN tiny/usr/bin
		printf 'Package: tiny\nVersion: 1\nArchitecture: all\nMaintainer: Test <test@example.com>\nDescription: is tiny\n' >tiny/DEBIAN/control
		printf '#!/bin/sh -e\nchown mail:mail /usr/bin/tiny\n' >tiny/DEBIAN/postinst
		printf '#!/bin/sh\necho tiny is here\n' >tiny/usr/bin/tiny
		chmod 555 tiny/DEBIAN/postinst tiny/usr/bin/tiny
		dpkg-deb --root-owner-group -Zgzip --build tiny
		{ cat tiny/DEBIAN/control; echo "Filename: tiny.deb"; echo "Size: $(wc -c <tiny.deb)"; echo "SHA256: $(sha256sum <tiny.deb | cut -c-64)"; } >Packages`)
	return "deb [trusted=yes] " + url + " ./\n"
}
