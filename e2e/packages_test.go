//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// installing starts a session in a new environment with these packages and this metadata.
func (r *rig) installing(packages, metadata obj, vaults ...string) *session {
	r.t.Helper()
	environment := r.create("/v1/environments", obj{"name": "e", "config": obj{"type": "cloud", "packages": packages}, "metadata": metadata})
	return r.attach(r.create("/v1/sessions", obj{"agent": r.agent("a", nil), "environment_id": environment, "vault_ids": append([]string{}, vaults...)}))
}

// failure runs a turn whose sandbox cannot be set up, and returns the error.
func (s *session) failure() string {
	s.t.Helper()
	s.send(message("$ true"))
	return s.untilIdle("retries_exhausted").of("session.error").last().Get("error.message").Str
}

// A tinyPackage is how one manager names and uses the package "tiny".
type tinyPackage struct {
	name, use string
	registry  func(*testing.T, *site) []string // returns the server's flags
}

// serveRegistry starts a server whose sandboxes have a manager and its registry.
func (c tinyPackage) serveRegistry(t *testing.T) (*rig, *site) {
	t.Helper()
	needIsolation(t)
	r := newRig(t)
	site := r.site()
	site.mirror()
	flags := c.registry(t, site)
	if i := slices.Index(flags, "/usr"); i >= 0 {
		flags = flags[:i-1] // which sandboxes have anyway
	}
	return r.serve(flags...), site
}

var tinyPackages = map[string]tinyPackage{
	"pip": {"tiny>=1", `tiny; pip list 2>/dev/null | grep -q tiny && python3 -c 'import tiny'`, func(t *testing.T, s *site) []string {
		needPrograms(t, "/usr/bin/pip3")
		return []string{"--sandbox-env", "PIP_INDEX_URL=" + s.url("mirror", "/pip/")}
	}},
	"npm": {"tiny@1", `tiny; node --input-type=module -e 'import text from "tiny"; console.log(text)'; [ $(npm prefix) = $PWD ]`, func(t *testing.T, s *site) []string {
		needPrograms(t, "npm")
		node := filepath.Dir(filepath.Dir(strings.TrimSpace(script(t, "/", "node -p process.execPath"))))
		return []string{"--sandbox-env", "NPM_CONFIG_REGISTRY=" + s.url("mirror", "/npm/"), "--sandbox-mount", node}
	}},
	"go": {"example.com/tiny", "tiny; tiny", func(t *testing.T, s *site) []string {
		root := strings.TrimSpace(script(t, "/", "go env GOROOT"))
		return []string{"--sandbox-env", "GOPROXY=" + s.url("mirror", "/go/"), "--sandbox-env", "GOSUMDB=off", "--sandbox-mount", root}
	}},
	"gem": {"tiny:1.0", `tiny; ruby -e 'require "tiny"'`, func(t *testing.T, s *site) []string {
		needPrograms(t, "/usr/bin/gem")
		_, dir := s.registry("gem", `
				mkdir -p lib bin gems quick/Marshal.4.8; echo 'puts "tiny is here"' >lib/tiny.rb; echo 'require "tiny"' >bin/tiny
				/usr/bin/ruby -rrubygems/package -rzlib -e '
					spec = Gem::Specification.new("tiny", "1.0") { |s| s.summary = "is tiny"; s.authors = ["Test"]; s.files = ["lib/tiny.rb"]; s.executables = ["tiny"] }
					Gem::Package.build(spec, true, false, "gems/tiny-1.0.gem")
					File.binwrite("quick/Marshal.4.8/tiny-1.0.gemspec.rz", Zlib.deflate(Marshal.dump(spec)))
					{"" => [["tiny", spec.version, "ruby"]], "prerelease_" => []}.each { |kind, all| File.binwrite(kind + "specs.4.8.gz", Zlib.gzip(Marshal.dump(all))) }'
				cp {,latest_}specs.4.8.gz; echo ":sources: [$url/]" >gemrc`)
		return []string{"--sandbox-env", "GEMRC=" + dir + "/gemrc", "--sandbox-mount", dir}
	}},
	"cargo": {"tiny@1.0.0", "tiny; tiny", func(t *testing.T, s *site) []string {
		needPrograms(t, "cargo", "rustc")
		url, _ := s.registry("cargo", `
				mkdir -p tiny-1.0.0/src ti/ny; echo 'fn main() { println!("tiny is here") }' >tiny-1.0.0/src/main.rs
				printf '[package]\nname = "tiny"\nversion = "1.0.0"\n' >tiny-1.0.0/Cargo.toml; tar -czf tiny.crate tiny-1.0.0
				echo '{"dl":"'$url'/{crate}.crate"}' >config.json
				echo '{"name":"tiny","vers":"1.0.0","deps":[],"features":{},"yanked":false,"cksum":"'$(sha256sum <tiny.crate | cut -c-64)'"}' >ti/ny/tiny`)
		root, err := exec.CommandContext(t.Context(), "rustc", "--print", "sysroot").Output()
		must(t, err)
		return []string{"--sandbox-env", "CARGO_REGISTRY_DEFAULT=ours", "--sandbox-env", "CARGO_REGISTRIES_OURS_INDEX=sparse+" + url + "/", "--sandbox-mount", strings.TrimSpace(string(root))}
	}},
}

func TestEachManagerInstallsFromItsRegistry(t *testing.T) {
	t.Parallel()
	for manager, c := range tinyPackages {
		t.Run(manager, func(t *testing.T) {
			t.Parallel()
			r, site := c.serveRegistry(t)
			equal(t, "the result", r.installing(obj{manager: list{c.name}}, nil).sh(c.use), strings.Repeat("tiny is here\n", 2))
			equal(t, "that the registry was asked", len(site.drain()) > 0, true)
			contains(t, r.installing(obj{manager: list{c.name}}, nil).sh("tiny"), "tiny is here")
			equal(t, "what it was asked for the next sandbox", site.drain(), nil)
			contains(t, r.installing(obj{manager: list{"example.absent"}}, nil).failure(), "installing the "+manager+" packages failed", "absent")
		})
	}
}

func TestASetUpScriptRunsOnceForAWorkspace(t *testing.T) {
	t.Parallel()
	eachRoot(t, func(t *testing.T, r *rig, _ string) {
		r.serve()
		vault, _ := r.vaultWith(secretFor("TOKEN", "the-secret", "api."+here))
		const source = "\ufeffcd $WAKEFUL_PACKAGES/bin\r\nprintf '#!/usr/bin/env bash\\necho %s' \"$RANDOM$RANDOM$RANDOM${TOKEN-}\" >made\r\nchmod +x made\r\n"
		setup := obj{"wakeful.setup_file": r.upload("setup.sh", source)}
		a, b := r.installing(nil, setup, vault), r.installing(nil, setup)
		a.send(message("$ made"))
		made := b.sh("made")
		equal(t, "that it is a number, with no placeholder", regexp.MustCompile(`^\d+\n$`).MatchString(made), true)
		equal(t, "what another got meanwhile", said(a.untilIdle("end_turn").of("agent.tool_result")), made)
		contains(t, b.sh("echo >/opt/packages/bin/made"), "Read-only")
		r.restart(os.Kill)
		equal(t, "what one gets after a restart", r.installing(nil, obj{"wakeful.setup": source}).sh("made"), made)
		other, _ := r.newKey(obj{"workspace": "other"})
		lacks(t, other.installing(nil, obj{"wakeful.setup": source}).sh("made"), made)

		broken := r.installing(nil, obj{"wakeful.setup": "echo no such luck >&2; false; echo unreached"})
		message := broken.failure()
		contains(t, message, "set-up script failed", "no such luck")
		lacks(t, message, "unreached")
		broken.turn("a turn with no call")
	})
}

func TestInstallationsAreSharedOutAndEndWithTheirWaiters(t *testing.T) {
	t.Parallel()
	r := start(t)
	job, marker := sleeper()
	var waiting []*session
	for i := range 5 {
		waiting = append(waiting, r.installing(nil, obj{"wakeful.setup": fmt.Sprint(job, "\n#", i)}))
		waiting[i].send(message("$ true"))
	}
	eventually(t, "the installations", func() bool { return running(marker) && len(r.sandboxes()) >= 3 })
	other, _ := r.newKey(obj{"workspace": "other"})
	equal(t, "another workspace's result", other.installing(nil, obj{"wakeful.setup": "true"}).sh("echo fine"), "fine\n")
	for _, s := range waiting {
		s.send(obj{"type": "user.interrupt"})
		s.untilIdle("end_turn")
		r.do("DELETE "+s.path, nil)
	}
	eventually(t, "their end", func() bool { return !running(marker) })
}

func TestAptNeedsAnImage(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	base, site, dir := debianImage(t), r.site(), t.TempDir()
	writeFile(t, filepath.Join(dir, "etc/apt/sources.list"), site.aptRegistry())
	script(t, dir, "chmod -R a+rX etc; cp "+base+" image.tar; tar --append --file image.tar etc")
	image := obj{"wakeful.image": filepath.Join(dir, "image.tar")}
	r.serve("--sandbox-image", "host", "--sandbox-image", image["wakeful.image"].(string))

	contains(t, r.installing(obj{"apt": list{"tiny"}}, nil).failure(), "host's own system", "--sandbox-image")
	contains(t, r.session().sh("apt-get install tiny"), "--sandbox-image")
	equal(t, "an environment's package", r.installing(obj{"apt": list{"tiny"}}, image).sh("tiny"), "tiny is here\n")

	s := r.installing(nil, image)
	contains(t, s.sh("tiny || { apt-get update && apt-get install -y tiny; } >/dev/null 2>&1 && tiny"), "not found", "tiny is here")
	contains(t, s.sh("grep CapEff /proc/self/status; ls /root/.ssh "+r.data), "CapEff:\t0000000000000000", "No such file")
	// What a sandbox does to its root lasts, and cannot get into its next hand.
	s.sh("echo /usr/bin/tiny >/etc/ld.so.preload; rm /etc/hosts")
	s.awaitCheckpoint()
	s.signalGuest(syscall.SIGKILL)
	s.turn("$ true")
	equal(t, "after a restart", s.sh("tiny; cat /etc/ld.so.preload; ls /etc/hosts 2>/dev/null; true"), "tiny is here\n")
	// A system that no longer works begins anew.
	s.sh("echo kept >kept; rm -f /usr/bin/bash /bin/bash")
	s.awaitCheckpoint()
	s.signalGuest(syscall.SIGKILL)
	s.turn("$ true")
	contains(t, s.sh("cat kept; tiny"), "kept\n", "not found")
	contains(t, r.told(), "have been undone")
	contains(t, r.installing(nil, image).sh("ls /etc/hosts; tiny"), "/etc/hosts\n", "not found")
}

func TestPackagesAreChecked(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	cloud := func(packages, networking obj) obj {
		return obj{"name": "e", "config": obj{"type": "cloud", "packages": packages, "networking": networking}}
	}
	r.refuses(400, "pip[0]", "POST /v1/environments", cloud(obj{"pip": list{"--index-url=elsewhere"}}, nil))
	r.refuses(400, "allow_package_managers", "POST /v1/environments", cloud(obj{"pip": list{"a"}}, limitedTo()))
	r.refuses(400, "no file", "POST /v1/environments", obj{"name": "e", "metadata": obj{"wakeful.setup_file": "file_none"}})
	path := "/v1/environments/" + r.create("/v1/environments", cloud(obj{"pip": list{" a "}, "npm": list{"b"}}, nil))
	has(t, r.post(path, cloud(obj{"npm": list{}, "go": list{"c"}}, nil)).Get("config.packages"), obj{"pip": list{"a"}, "npm": list{}, "go": list{"c"}, "apt": list{}})
}
