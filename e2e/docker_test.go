//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/testdocker"
)

// withDocker gives the rig's commands the tests' engine.
func (r *rig) withDocker() *rig {
	r.t.Helper()
	r.env["WAKEFUL_DOCKER_HOST"] = testdocker.Host(r.t)
	r.env["WAKEFUL_DOCKER_IMAGE"] = testdocker.Image + " " + testdocker.Image + ":latest"
	r.t.Cleanup(func() { testdocker.Clear(r.t, r.dockerDir()) })
	return r
}

func (r *rig) dockerDir() string { return filepath.Join(r.data, "sandboxes-docker") }

func TestAContainerIsAHandLikeAnyOther(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := team(t).withDocker()
	site := r.site()
	r.serve("--sandbox", "local", "--sandbox", "docker")
	vault, _ := r.vaultWith(secretFor("TOKEN", "the-secret", "api."+here))
	s := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})
	r.refuses(400, "offers "+testdocker.Image+", ", "POST /v1/environments", obj{"name": "e", "metadata": obj{"wakeful.sandbox": "docker", "wakeful.image": "other"}})
	s.addHand("box", obj{"metadata": obj{"wakeful.sandbox": "docker", "wakeful.image": testdocker.Image + ":latest"}})

	lacks(t, s.on("box", `test -e /.dockerenv && KEPT=yes; echo saved >file; env; curl -s -H "Authorization: $TOKEN" `+site.url("api", "/echo")), "the-secret")
	equal(t, "what the site heard", site.drain(), []string{"api /echo the-secret"})

	s.send(message(call("bash", obj{"hand": "box", "command": gated + "; cat runs; echo $KEPT"})))
	s.operate("box", "until [ -e runs ]; do sleep 0.02; done")
	r.restart(os.Kill)
	s.operate("box", "touch go")
	s.reconnect()
	equal(t, "the call across a kill", said(s.untilIdle("end_turn").of("agent.tool_result")), "before\nran\nyes\n")

	eventually(t, "the checkpoint", func() bool { return r.storedRows("sessions WHERE needs_brain") == 0 })
	r.server.signal(syscall.SIGTERM)
	testdocker.Clear(t, r.dockerDir())
	r.serve(r.flags...)
	s.reconnect()
	contains(t, s.on("box", "cat file"), "saved\n", "rebuilt")

	r.do("DELETE "+s.path, nil)
	eventually(t, "the sandboxes' end", func() bool { return r.storedRows("sandboxes") == 0 })
	containers, volumes := testdocker.Owned(t, r.dockerDir())
	equal(t, "containers, and volumes beside the hand's", []int{len(containers), len(volumes) - 1}, []int{0, 0})
}

func TestDockerStandsInWhereLocalIsBlocked(t *testing.T) {
	t.Parallel()
	r := newRig(t).withDocker()
	// In a user namespace that may have no further ones, as on a locked-down host.
	blocked := func(args ...string) *process {
		const script = `echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"`
		return launch(t, "unshare", r.environ(), append([]string{"--map-root-user", "bash", "-c", script, "-", binary, "serve", "--listen", "127.0.0.1:0"}, args...))
	}
	r.env["WAKEFUL_SANDBOX"] = ""
	for _, args := range [][]string{{"--sandbox", "local"}, {"--docker-host", "unix://" + r.home + "/none"}} {
		refusal := blocked(args...)
		equal(t, "the exit status", refusal.wait(), 1)
		contains(t, refusal.stderr.String(), "cannot start a sandbox", "--sandbox docker")
	}
	server := blocked()
	server.await("export ANTHROPIC_API_KEY=")
	contains(t, server.stdout.String(), "Sandbox  docker: ", "cannot start local ones")
	equal(t, "the place", r.connect(bannerURL.FindStringSubmatch(server.stdout.String())[1]).session().sh("ls /.dockerenv"), "/.dockerenv\n")
}
