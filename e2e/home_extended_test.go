//go:build linux && extended

package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachManagerInstallsInTheHomeFolder(t *testing.T) {
	t.Parallel()
	for manager, command := range map[string]string{
		"npm":   "npm install -g tiny",
		"go":    "go install example.com/tiny@v1.0.0",
		"gem":   "gem install --no-document tiny",
		"cargo": "cargo install tiny",
	} {
		t.Run(manager, func(t *testing.T) {
			t.Parallel()
			installsInHome(t, manager, command)
		})
	}
}

func TestVirtualEnvironmentsKeepTheirPackages(t *testing.T) {
	t.Parallel()
	r, _ := tinyPackages["pip"].serveRegistry(t)
	const venv = "python3 -m venv --without-pip --system-site-packages v && v/bin/python -m pip install -q tiny"
	s := r.session()
	equal(t, "where they went", s.sh(venv+" && pip3 install -q --target t tiny; ls v/bin/tiny t/tiny.py; command -v tiny; true"), "t/tiny.py\nv/bin/tiny\n")

	// An environment's packages are a read-only virtual environment.
	s = r.installing(obj{"pip": list{"pip"}}, nil)
	contains(t, s.sh("command -v pip; pip install -q tiny; command -v tiny"), "/opt/packages/python/bin/pip\n", "/home/agent/.local/bin/tiny\n")
}

func TestGoAndCargoDownloadFromAnotherHost(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	needPrograms(t, "cargo", "rustc")
	r := newRig(t)
	site := r.site()
	site.mirror()
	cargo := tinyPackages["cargo"].registry(t, site)
	// The names below /front are on an allowed host, and their files on others.
	site.HandleFunc("/front/go/", func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, site.url("storage", strings.TrimPrefix(req.URL.Path, "/front")), http.StatusFound)
	})
	site.HandleFunc("/front/cargo/config.json", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(encode(obj{"dl": site.url("static", "/cargo/{crate}.crate")})))
	})
	site.Handle("/front/cargo/", http.StripPrefix("/front", site))
	r.serve("--sandbox-mount", cargo[len(cargo)-1], "--sandbox-mount", strings.TrimSpace(script(t, "/", "go env GOROOT")),
		"--sandbox-env", "GOSUMDB=off", "--sandbox-env", "GOPROXY="+site.url("mirror", "/front/go"),
		"--sandbox-env", "CARGO_REGISTRIES_OURS_INDEX=sparse+"+site.url("mirror", "/front/cargo/"))

	s := r.sessionWith(nil, packageManagersOnly(), nil)
	contains(t, s.sh("go mod download -json example.com/tiny@v1.0.0"), `"Zip": "/home/agent/go/pkg`)
	contains(t, s.sh("cargo install --registry ours tiny && tiny"), "tiny is here")
	contains(t, strings.Join(s.audit(), "\n"), "allowed GET storage /go/example.com/tiny/@v/v1.0.0.zip", "allowed GET static /cargo/tiny.crate")
}

func TestTheHostsProgramsWork(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	t.Run("chromium", func(t *testing.T) {
		needPrograms(t, "/usr/bin/chromium")
		const page = `echo '<script>document.write(6 * 7 + " it is")</script>' >page.html`
		s := start(t).sessionWith(nil, limitedTo(), nil) // or else Chromium calls its maker
		contains(t, s.sh(page+"; chromium --headless --no-sandbox --dump-dom file://$PWD/page.html 2>/dev/null"), "42 it is")
	})
	t.Run("postgres", func(t *testing.T) {
		found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
		if len(found) == 0 {
			t.Skip("this machine has no PostgreSQL server")
		}
		begin := "PATH=$PATH:" + filepath.Dir(found[0]) + "; initdb --no-sync db >/dev/null && pg_ctl -D db -l log start >/dev/null"
		contains(t, start(t).session().sh(begin+" && psql postgres -Atc 'select 6 * 7'; pg_ctl -D db stop"), "\n42\n")
	})
}

func TestAProfileThatHangsIsSkipped(t *testing.T) {
	t.Parallel()
	s := start(t).session()
	s.sh("echo 'while :; do sleep 1; done' >~/.bashrc; exit")
	contains(t, s.sh("echo fine"), "fine\n", ".bashrc did not finish in 5s")
}

func TestPipInstallsInTheHomeFolderOfAWritableImage(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	needPrograms(t, "/usr/bin/pip3")
	r := newRig(t)
	site, dir := r.site(), t.TempDir()
	site.mirror()
	script(t, dir, "cp "+debianImage(t)+` image.tar
		version=$(basename $(readlink -f /usr/bin/python3)); mkdir -p usr/local/lib/$version/dist-packages; chmod -R a+rX usr
		tar --append --file image.tar usr
		{ ldd /usr/bin/python3 /usr/lib/$version/lib-dynload/*.so | awk '$3 ~ /^\// { print $3 }' | sort -u; ls -d /usr/bin/python3 /usr/lib/$version /usr/lib/python3/dist-packages/pip; } |
			tar --append --dereference --exclude test --file image.tar --files-from - 2>/dev/null`)
	r.serve("--sandbox-image", filepath.Join(dir, "image.tar"), "--sandbox-env", "PIP_INDEX_URL="+site.url("mirror", "/pip/"))
	contains(t, r.session().sh("python3 -m pip install tiny; command -v tiny"), "\n/home/agent/.local/bin/tiny\n")
}
