//go:build linux

package e2e

import (
	"os"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/testkube"
)

func TestAPodOutlivesItsServerAndAWorkspaceItsPod(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	cluster := testkube.Open(t)
	namespace := cluster.Namespace()
	node := cluster.Node(namespace, binary)
	r := team(t)
	site := r.site()
	r.serve("--sandbox", "kubernetes", "--kubernetes-config", cluster.Kubeconfig(), "--kubernetes-namespace", namespace,
		"--kubernetes-image", testkube.Image, "--kubernetes-hand-image", testkube.HandImage)
	contains(t, r.server.stdout.String(), "Sandbox  kubernetes: ")
	pods := func() int { return len(cluster.Do("GET "+testkube.Pods(namespace), nil).Get("items").Array()) }
	vault, _ := r.vaultWith(secretFor("TOKEN", "the-secret", "api."+here))
	rules := r.memory("rules", "/rule", "be kind")
	s := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}, "resources": list{mounted(r.upload("data", "given"), "/data.txt"), rules.as("read_only")}})
	equal(t, "the pods before a call", pods(), 0)

	lacks(t, s.sh(`KEPT=yes; echo saved >file; env; curl -s -H "Authorization: $TOKEN" `+site.url("api", "/echo")), "the-secret")
	equal(t, "what the site heard", site.drain(), []string{"api /echo the-secret"})
	contains(t, r.told(), "/data.txt", "use the first path")
	contains(t, s.sh("echo x >/mnt/memory/rules/rule; echo x >/.wakeful/mnt/memory/rules/rule; cp /mnt/session/uploads/data.txt /mnt/session/outputs"), "Read-only file system")
	equal(t, "the read-only memory, and the outputs", []texts{rules.contents(), s.outputs()}, []texts{{"/rule": "be kind"}, {"data.txt": "given"}})

	s.send(message("$ " + gated + "; cat runs; echo $KEPT"))
	s.operate("main", "until [ -e runs ]; do sleep 0.02; done")
	r.restart(os.Kill)
	s.operate("main", "touch go")
	s.reconnect()
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "before\nran\nyes\n")

	eventually(t, "the checkpoint", func() bool { return r.storedRows("sessions WHERE needs_brain") == 0 })
	s.send(message("$ touch began; sleep 600"))
	s.operate("main", "until [ -e began ]; do sleep 0.02; done")
	node.Evict()
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "unknown")
	contains(t, s.sh("cat file /mnt/session/outputs/data.txt /mnt/memory/rules/rule"), "saved\ngivenbe kind")
	contains(t, r.server.stderr.String(), "low on resource")

	r.do("DELETE "+s.path, nil)
	eventually(t, "the sandbox's end", func() bool { return r.storedRows("sandboxes") == 0 })
	equal(t, "the pods that are left", pods(), 0)
}
