//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

// publishProgram has the site's npm registry serve the package "wrapped", whose command runs a program.
func (s *site) publishProgram(program string) {
	manifest := obj{"name": "wrapped", "version": "1.0.0", "bin": obj{"wrapped": "start.sh"}}
	var tarball bytes.Buffer
	zipped := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(zipped)
	must(s.t, archive.AddFS(filesOf(texts{"package/package.json": encode(manifest), "package/start.sh": "#!/bin/sh\nexec " + program + "\n"})))
	must(s.t, archive.Close())
	must(s.t, zipped.Close())
	manifest["dist"] = obj{"tarball": s.url("mirror", "/npm/wrapped.tgz")}
	index := obj{"name": "wrapped", "dist-tags": obj{"latest": "1.0.0"}, "versions": obj{"1.0.0": manifest}}
	for path, content := range (texts{"/npm/wrapped": encode(index), "/npm/wrapped.tgz": tarball.String()}) {
		s.HandleFunc(path, func(w http.ResponseWriter, req *http.Request) {
			s.hear(req, nil)
			_, _ = io.WriteString(w, content)
		})
	}
}

func TestAnAgentProgramIsInstalledOnFirstUse(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	needPrograms(t, "curl")
	program, err := buildACPAgent()
	must(t, err)
	r := newRig(t)
	site := r.site()
	site.publishProgram(program)
	r.env["WAKEFUL_CONFIG"] = filepath.Join(r.home, "config.yaml")
	writeFile(t, r.env["WAKEFUL_CONFIG"], "harnesses:\n  wrapped: {acp: [wrapped], env: {NAMED: '${WAKEFUL_MODEL}'}, packages: {npm: [wrapped@1.0.0]}}\n")
	flags := tinyPackages["npm"].registry(t, site)
	if flags[len(flags)-1] == "/usr" { // which sandboxes have anyway
		flags = flags[:len(flags)-2]
	}
	r.serve(append(flags, "--sandbox-mount", filepath.Dir(program))...)

	// Only the program's installation may reach the registry: not the session, and not the set-up
	// script, even through an npm of its own.
	reach := "curl -sfo /dev/null " + site.url("mirror", "/npm/wrapped") + " && echo reached || echo refused"
	setup := "(" + reach + `) >$WAKEFUL_PACKAGES/setup
		printf '#!/bin/sh\n(%s) >>$WAKEFUL_PACKAGES/setup\nexec %s "$@"\n' '` + reach + `' "$(command -v npm)" >$WAKEFUL_PACKAGES/bin/npm
		chmod +x $WAKEFUL_PACKAGES/bin/npm`
	environment := r.create("/v1/environments", obj{
		"name": "closed", "config": obj{"type": "cloud", "networking": limitedTo()},
		"metadata": obj{"wakeful.setup": setup},
	})
	agent := r.agent("a", onHarness("wrapped", nil))
	s := r.attach(r.create("/v1/sessions", obj{"agent": agent, "environment_id": environment}))
	equal(t, "the result", s.sh("echo $NAMED; cat $WAKEFUL_PACKAGES/setup; "+reach), claude+"\nrefused\nrefused\n")
	equal(t, "that the registry was asked", len(site.drain()) > 0, true)

	r.restart(os.Kill)
	equal(t, "what a fork runs", s.fork(obj{}).sh("command -v wrapped"), "/opt/packages/bin/wrapped\n")
	equal(t, "what the registry was asked for the fork", site.drain(), nil)

	// The registry lacks the built-in programs.
	contains(t, r.cliFails("run", "--harness", "opencode", "--model", "scripted", "Hello"), "installing the agent program (opencode-ai@")
}

func TestWhatAnAgentProgramCannotUseIsRefused(t *testing.T) {
	t.Parallel()
	r := start(t)
	program := r.agent("program", onHarness("opencode", nil))
	theirs := r.create("/v1/environments", obj{"name": "theirs", "config": selfHosted["config"]})
	r.refuses(400, "choose a cloud environment", "POST /v1/sessions", obj{"agent": program, "environment_id": theirs})

	roster := obj{"type": "coordinator", "agents": list{program}}
	r.refuses(400, "cannot lead a roster", "POST /v1/agents", onHarness("codex", obj{"name": "a", "model": claude, "multiagent": roster}))
	leader := r.agent("leader", obj{"multiagent": roster})
	r.refuses(400, "cannot be a thread", "POST /v1/sessions", obj{"agent": leader, "environment_id": r.environment()})
	contains(t, r.cliFails("run", "--harness", "other", "Hello"), "choose one of claude-code, codex, opencode")
}

func TestDoctorTakesATurnWithAHarness(t *testing.T) {
	t.Parallel()
	r := newRig(t).serveACPAgent()
	report, _ := r.piped("", 1, "doctor", "--model", "scripted", "--harness", "small", "--harness", "missing")
	contains(t, report, "small took a turn", "There is no no-such-program in the sandbox")
	equal(t, "the sessions that are left", r.all("/v1/sessions").ids(), []string{})
}

func TestRunTakesARemoteHarness(t *testing.T) {
	t.Parallel()
	r := start(t)
	run := r.wakeful("run", "--harness", "remote/"+remoteName, "--model", claude, "$ echo $((6 * 7))")
	r.harnessProcess().claimWake().runs("ok")
	equal(t, "the exit status", run.wait(), 0)
	equal(t, "the answer", run.stdout.String(), "42\n")
}
