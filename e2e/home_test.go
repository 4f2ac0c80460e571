//go:build linux

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func packageManagersOnly() obj {
	networking := limitedTo()
	networking["allow_package_managers"] = true
	return networking
}

// installsInHome has an agent install a tool with a manager's usual command, and uses the tool in a fork.
func installsInHome(t *testing.T, manager, command string) {
	t.Helper()
	r, _ := tinyPackages[manager].serveRegistry(t)
	s := r.sessionWith(nil, packageManagersOnly(), nil)
	contains(t, s.sh(command+" && command -v tiny"), "\n/home/agent/")
	contains(t, s.fork(obj{}).sh("tiny"), "tiny is here\n")
}

func TestAToolThatAnAgentInstallsIsInItsForks(t *testing.T) {
	t.Parallel()
	installsInHome(t, "pip", "pip3 install tiny")
}

func TestTheHomeFolderDoesNotChangeWakefulsOwnCommands(t *testing.T) {
	t.Parallel()
	needPrograms(t, "git")
	r := newRig(t)
	site := r.site()
	site.acceptGitToken("a-token")
	s := r.serve().sessionWith(nil, nil, obj{"resources": list{repo(site.repository("project"), "a-token")}})
	s.sh("rm -rf project; mkdir ~/bin; echo 'echo from home' | tee ~/bin/{git,base64,tool}; chmod +x ~/bin/*")
	s.sh("echo 'git() { echo from the profile; }; cat() { echo from the profile; }' >~/.profile")

	fork := s.fork(obj{}) // which clones what is missing
	contains(t, fork.sh("git; command git; ls project"), "from the profile\nfrom home\n", "version")
	contains(t, r.cli("sessions", "exec", fork.id, "--", "git", "--version"), "git version")
	contains(t, r.cli("sessions", "exec", fork.id, "--", "tool"), "from home")
}

func TestTheModelHearsThatItsHomeFolderIsTooLarge(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.serve("--workspace-size", "1MiB").session()
	s.sh("truncate -s 600K work ~/big")
	contains(t, s.sh("true"), "home folder are no longer saved", "1.1719 MiB")
	contains(t, s.fork(obj{}).sh("echo work: $(ls), home: $(ls ~)."), "work: work, home: .")
}

func TestTheProxyFollowsARegistryButNotAnAgent(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	site := r.site()
	redirect := func(pattern string, to func(*http.Request) string) {
		site.HandleFunc(pattern, func(w http.ResponseWriter, req *http.Request) { http.Redirect(w, req, to(req), http.StatusFound) })
	}
	redirect("/go/", func(*http.Request) string { return site.url("storage", "/echo?signature=1") })
	redirect("/go/open/{host}", func(req *http.Request) string { return "https://" + req.PathValue("host") + site.port + "/echo" })
	redirect("/go/header", func(req *http.Request) string { return site.url("storage"+req.Header.Get("X-Forwarded-Host"), "/echo") })
	redirect("/go/plain", func(*http.Request) string { return "http://storage." + here + site.port + "/echo" })
	redirect("/go/loop", func(*http.Request) string { return site.url("storage", "/go/loop") })
	redirect("/crates/", func(*http.Request) string { return site.url("storage", "/echo") })
	site.HandleFunc("/index/config.json", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(encode(obj{"dl": site.url("static", "/crates")})))
	})
	r.serve("--sandbox-env", "GOPROXY="+site.url("mirror", "/go"), "--sandbox-env", "CARGO_REGISTRIES_OURS_INDEX=sparse+"+site.url("index", "/index/"))

	// With a set-up script, the registries count even if the sandbox lacks their managers.
	config := obj{"type": "cloud", "networking": packageManagersOnly()}
	setup := obj{"wakeful.setup": "curl -fsSL " + site.url("index", "/index/config.json") + " " + site.url("static", "/crates/tiny/1.0.0/download")}
	environment := r.create("/v1/environments", obj{"name": "e", "config": config, "metadata": setup})
	s := r.attach(r.create("/v1/sessions", obj{"agent": r.agent("a", nil), "environment_id": environment}))
	get := func(arguments string) string { return s.sh("curl -sSL " + arguments) }

	get("-H 'Authorization: mine' " + site.url("mirror", "/go/example.com/tiny/@v/v1.0.0.zip"))
	get("-H 'X-Forwarded-Host: -chosen' " + site.url("mirror", "/go/header"))
	equal(t, "what the storage host heard", strings.Fields(strings.Join(site.drain(), " ")), strings.Fields(strings.Repeat("storage /echo ", 3)))
	contains(t, strings.Join(s.audit(), "\n"), "sandbox allowed GET storage /echo")

	for arguments, refusal := range map[string]string{
		site.url("storage", "/echo"):                        "allowed_hosts",
		site.url("static", "/echo"):                         "allowed_hosts",
		"-d x " + site.url("static", "/crates/x"):           "allowed_hosts",
		"--path-as-is " + site.url("static", "/crates/../"): "allowed_hosts",
		site.url("mirror", "/go/x?to=elsewhere"):            "allowed_hosts",
		site.url("mirror", "/go/open/chosen."+here):         "the request itself named",
		site.url("mirror", "/go/plain"):                     "without TLS",
		site.url("mirror", "/go/loop"):                      "after 5 other redirects",
	} {
		contains(t, get(arguments), refusal)
	}
	equal(t, "what other hosts heard", site.drain(), nil)
}

func TestCLIGivesTheMountForAToolchainInTheHomeFolder(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	node := filepath.Join(r.home, ".nvm/versions/node/v22")
	rust := filepath.Join(r.home, ".rustup/toolchains/stable")
	for path, content := range map[string]string{
		node + "/bin/node":           "#!/bin/sh\necho my node",
		node + "/include/node/v8.h":  "",
		rust + "/bin/rustc":          "#!/bin/sh\n",
		r.home + "/.cargo/bin/rustc": "#!/bin/sh\necho " + rust,
	} {
		writeFile(t, path, content)
		must(t, os.Chmod(path, 0o755))
	}
	script(t, r.home, "chmod -R a+rX .nvm .rustup")
	r.env["PATH"] = node + "/bin:" + r.home + "/.cargo/bin:/usr/bin:/bin"
	flags := "--sandbox-mount '" + node + "' --sandbox-mount '" + rust + "'"

	_, said := r.piped("", 0, "run", "--model", "scripted", "$ true")
	contains(t, said, "Node, Rust", flags)
	answer, said := r.piped("", 0, "run", "--model", "scripted", "--sandbox-mount", node, "--sandbox-mount", rust, "$ node")
	contains(t, answer+said, "my node")
	lacks(t, said, "cannot see")

	contains(t, r.serve("--sandbox-mount", node).diagnoses(), "home folder: Rust", "with --sandbox-mount '"+rust)
	r.server.signal(syscall.SIGTERM)
	contains(t, r.diagnoses(), flags)
}
