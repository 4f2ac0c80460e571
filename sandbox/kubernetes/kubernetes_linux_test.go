package kubernetes

import (
	"math"
	"os"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/testkube"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/sandboxtest"
)

func TestSuite(t *testing.T) {
	r := newRig(t)
	r.node()
	p := r.open(Config{})
	sandboxtest.RunDiskless(t, func(*testing.T) sandbox.Provider { return p })
	r.hasPods(0)
}

func TestWhatAPodIsGiven(t *testing.T) {
	r := newRig(t)
	r.node()
	class := testkube.Name()
	r.Do("POST /apis/node.k8s.io/v1/runtimeclasses", object{"metadata": object{"name": class}, "handler": "runsc"})
	h := r.provision(r.open(Config{
		RuntimeClass: class, PullSecrets: []string{"login"}, Memory: 512 << 20, CPUs: 1.5, Reserve: 0.5, WorkspaceSize: 1 << 30, Env: []string{"PRICE=$$(HOME)"},
	}))
	const resources = `{"limits":{"cpu":"1500m","ephemeral-storage":"4Gi","memory":"512Mi"},"requests":{"cpu":"750m","ephemeral-storage":"2Gi","memory":"256Mi"}}`
	pod := r.pod()
	for path, want := range map[string]string{
		"automountServiceAccountToken": "false", "enableServiceLinks": "false", "runtimeClassName": class, "imagePullSecrets.0.name": "login",
		"containers.0.resources|@ugly": resources, "initContainers.0.resources|@ugly": resources,
	} {
		if got := pod.Get("spec." + path).String(); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	prints(t, h, "echo $PRICE $HOME ${"+configVariable+"-unset} ${KUBERNETES_SERVICE_HOST-unset}", "$$(HOME) /home/agent unset unset\n")
	prints(t, h, "ls -A "+keyDir+"; cat /proc/self/oom_score_adj; ulimit -f", "1000\n1048576\n")
	prints(t, h, "touch "+guestDir+"/new "+limitsPath+" 2>&1 | grep -c Read-only", "2\n")

	// The namespace that took that pod does refuse a laxer one.
	lax := r.open(Config{}).manifest("lax", testSpec, testkube.Image, newKey())
	delete(lax["spec"].(object), "securityContext")
	if _, reply := r.Try("POST "+testkube.Pods(r.namespace), lax); !strings.Contains(reply.Raw, "violates PodSecurity") {
		t.Errorf("a pod that may be root got %s", reply)
	}
}

func TestAnotherServerTakesOverACall(t *testing.T) {
	r := newRig(t)
	r.node()
	first := r.provision(r.open(Config{}))
	prints(t, first, "mkfifo began gate; KEPT=yes", "")
	call := command("echo ran >>runs; echo >began; read <gate; cat runs; echo $KEPT")
	go first.Execute(t.Context(), call) //nolint:errcheck // its link is about to be cut
	aside := func(h sandbox.Hand, text string) {
		other := command(text)
		other.Session = "observer"
		execute(t, h, other)
	}
	aside(first, "cat began")
	first.Close()

	second, err := r.open(Config{}).Join(t.Context(), testSpec.ID)
	must(t, err)
	defer second.Close()
	aside(second, "echo >gate")
	if got := execute(t, second, call); got != "ran\nyes\n" || second.Instance() != first.Instance() {
		t.Errorf("the call gave %q, in the instance %s after %s", got, second.Instance(), first.Instance())
	}
}

func TestServersThatRaceShareOneKeyAndOnePod(t *testing.T) {
	r := newRig(t)
	r.node()
	const servers = 4
	instances, cfg := make(chan string), r.config(Config{})
	for range servers {
		go func() {
			var h sandbox.Hand
			p, err := New(t.Context(), cfg)
			if err == nil {
				h, err = p.Provision(t.Context(), testSpec)
			}
			if err != nil {
				t.Error(err)
				instances <- ""
				return
			}
			defer h.Close()
			instances <- h.Instance()
		}()
	}
	seen := map[string]bool{}
	for range servers {
		seen[<-instances] = true
	}
	r.hasPods(1)
	if len(seen) != 1 {
		t.Errorf("the instances are %v", seen)
	}
}

func TestWhatWillNotWorkIsSaidAtOnce(t *testing.T) {
	r := newRig(t)
	r.Do("POST /api/v1/namespaces/"+r.namespace+"/serviceaccounts", object{"metadata": object{"name": "nobody"}})
	stranger := *r.Cluster
	stranger.Token = "wrong"
	for want, change := range map[string]func(*Config){
		"--kubernetes-hand-image":     func(c *Config) { c.HandImage = "" },
		"--kubernetes-cpus":           func(c *Config) { c.CPUs = math.NaN() },
		"--kubernetes-reserve":        func(c *Config) { c.Reserve = 10 },
		"--sandbox-memory":            func(c *Config) { c.Memory = 1 },
		"not the name of a namespace": func(c *Config) { c.Namespace = "../kube-system" },
		"create it, or name another":  func(c *Config) { c.Namespace = testkube.Name() },
		`RuntimeClass "absent"`:       func(c *Config) { c.RuntimeClass = "absent" },
		"nodeSelector":                func(c *Config) { c.NodeSelector = map[string]string{"no spaces": "x"} },
		"check the token":             func(c *Config) { c.Kubeconfig = stranger.Kubeconfig() },
		"grant what":                  func(c *Config) { c.Kubeconfig = r.As(r.namespace, "nobody").Kubeconfig() },
		"unknown authority": func(c *Config) {
			text, err := os.ReadFile(c.Kubeconfig)
			must(t, err)
			must(t, os.WriteFile(c.Kubeconfig, []byte(strings.Replace(string(text), "certificate-authority", "unused", 1)), 0o600))
		},
	} {
		cfg := r.config(Config{})
		change(&cfg)
		_, err := New(t.Context(), cfg)
		fails(t, err, want)
	}
	p := r.open(Config{})
	for want, spec := range map[string]sandbox.Spec{
		"--kubernetes-image": {ID: "a", Image: "other"}, "put them in its image": {ID: "a", Layer: strings.Repeat("0", 32)},
		"not a sandbox id": {ID: "a/b"}, "folders below /mnt": {ID: "a", Mounts: []sandbox.Mount{{Name: "../hand"}}},
	} {
		_, err := p.Provision(t.Context(), spec)
		fails(t, err, want)
	}
	r.hasPods(0)
}

func TestEveryIdMakesANameOfItsOwn(t *testing.T) {
	r := newRig(t)
	p, long := r.open(Config{}), strings.Repeat("x", 199)
	ids := []string{"a", "A", "_", "a_", long + "1", long + "2"}
	for _, id := range ids {
		_, err := p.create(t.Context(), sandbox.Spec{ID: id})
		must(t, err)
	}
	r.hasPods(len(ids))
}
