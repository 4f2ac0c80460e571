//go:build linux

package deploy

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/testkube"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/kubernetes"
)

type object = testkube.Object

// A release is the chart, installed on the tests' API server.
type release struct {
	*testkube.Cluster
	t                     *testing.T
	name, home, sandboxes string

	server *testkube.Cluster // as the nodes see it
}

func install(t *testing.T, values ...string) *release {
	t.Helper()
	t.Parallel()
	cluster := testkube.Open(t)
	r := &release{Cluster: cluster, t: t, name: "wakeful-" + testkube.Name(), home: cluster.Namespace()}
	r.sandboxes = r.name + "-sandboxes"
	r.apply(values...)
	r.server = r.As(r.home, r.name)
	r.awaitRole()
	return r
}

func (r *release) apply(values ...string) {
	r.t.Helper()
	run(r.t, nil, r.Tool("helm"), "upgrade", "--install", r.name, "helm/wakeful", "--kubeconfig", r.Kubeconfig(), "--namespace", r.home,
		"--set", strings.Join(append(values, "image="+testkube.HandImage), ","))
}

// awaitRole polls, since the API server tells nobody when its cache of roles has caught up.
func (r *release) awaitRole() {
	r.t.Helper()
	review := object{"spec": object{"resourceAttributes": object{"namespace": r.sandboxes, "verb": "create", "resource": "pods"}}}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if r.server.Do("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review).Get("status.allowed").Bool() {
			return
		}
	}
	r.t.Fatal("the nodes may not create pods")
}

func (r *release) provider() *kubernetes.Provider {
	r.t.Helper()
	p, err := kubernetes.New(r.t.Context(), kubernetes.Config{
		Kubeconfig: r.server.Kubeconfig(), Namespace: r.sandboxes, Images: []string{testkube.Image}, HandImage: testkube.HandImage,
	})
	must(r.t, err)
	return p
}

func TestASandboxLivesUnderTheChartsRoleAndThroughAnUpgrade(t *testing.T) {
	r := install(t)
	self, err := os.Executable()
	must(t, err)
	r.Node(r.sandboxes, self)
	first, err := r.provider().Provision(t.Context(), sandbox.Spec{ID: "sbx_test"})
	must(t, err)
	first.Close()

	r.apply("strategy=Recreate", "settings.sandbox-idle=5m")
	p := r.provider()
	second, err := p.Join(t.Context(), "sbx_test")
	must(t, err)
	defer second.Close()
	result, err := second.Execute(t.Context(), sandbox.Call{ID: "call", Name: "bash", Input: json.RawMessage(`{"command":"echo ready"}`), Session: "s"})
	if err != nil || result.Content[0].Text != "ready\n" || second.Instance() != first.Instance() {
		t.Errorf("the call gave %v, %v, in the instance %s after %s", result, err, second.Instance(), first.Instance())
	}
	must(t, p.Destroy(t.Context(), "sbx_test"))
	has(t, r.Do("GET "+testkube.Pods(r.sandboxes), nil), map[string]string{"items": "[]"})
}

func TestWhatANodeMayNotDo(t *testing.T) {
	r := install(t)
	own, home := "/api/v1/namespaces/"+r.sandboxes, "/api/v1/namespaces/"+r.home
	policies := "/apis/networking.k8s.io/v1/namespaces/" + r.sandboxes + "/networkpolicies"
	for _, route := range []string{
		"GET " + home + "/secrets/wakeful", "GET " + home + "/pods", "POST " + home + "/pods", "GET /api/v1/pods", "GET /api/v1/nodes",
		"GET " + own + "/secrets", "GET " + own + "/secrets/other", "POST " + own + "/secrets", "DELETE " + own + "/secrets/wakeful-link",
		"POST " + own + "/pods/any/exec", "GET " + own + "/pods/any/log", "PATCH " + own + "/pods/any", "PATCH " + own + "/pods/any/status",
		"POST " + own + "/serviceaccounts/default/token", "PATCH " + own, "DELETE " + own,
		"POST " + policies, "PATCH " + policies + "/wakeful-sandboxes", "DELETE " + policies + "/wakeful-sandboxes",
		"POST /apis/rbac.authorization.k8s.io/v1/namespaces/" + r.sandboxes + "/rolebindings",
	} {
		if status, reply := r.server.Try(route, object{}); status != http.StatusForbidden || !strings.Contains(reply.Raw, " cannot ") {
			t.Errorf("%s: %d %s", route, status, reply)
		}
	}
	_, reply := r.server.Try("POST "+own+"/pods", object{"metadata": object{"name": "root"}, "spec": object{
		"containers": []object{{"name": "root", "image": "any"}},
	}})
	if !strings.Contains(reply.Raw, "violates PodSecurity") {
		t.Errorf("a pod that may be root got %s", reply)
	}
	has(t, r.Do("GET "+policies+"/wakeful-sandboxes", nil).Get("spec"), map[string]string{
		"[podSelector,policyTypes,egress]": `[{},["Ingress","Egress"]]`, "ingress.#.ports.#.port": "[[7422]]",
		"ingress.0.from.#.namespaceSelector.matchLabels.@values": `[["` + r.home + `"]]`,
	})
}

func TestTheNodesPods(t *testing.T) {
	r := install(t, "nodes.all=0", "nodes.api=2", "nodes.brain=3", "metrics.enabled=true", "pullSecrets={login}", "settings.max-sandboxes=1000000")
	deployments := r.Do("GET /apis/apps/v1/namespaces/"+r.home+"/deployments", nil).Get("items")
	has(t, deployments, map[string]string{"#.spec.replicas": "[2,3]", "#.spec.template.spec.containers.0.args.1": `["--role=api","--role=brain"]`})
	// No controller runs, so their pods are made here, in a namespace that admits only restricted ones.
	for _, d := range deployments.Array() {
		r.Do("POST "+testkube.Pods(r.home), object{
			"metadata": object{"name": d.Get("spec.template.metadata.labels.app\\.kubernetes\\.io/component").Str, "labels": d.Get("spec.template.metadata.labels").Value()},
			"spec":     d.Get("spec.template.spec").Value(),
		})
	}
	for _, c := range []struct{ path, selector, want string }{
		{"/api/v1/namespaces/" + r.home + "/services", "selector", `["api"]`},
		{"/apis/policy/v1/namespaces/" + r.home + "/poddisruptionbudgets", "selector.matchLabels", `["api","brain"]`},
		{"/apis/networking.k8s.io/v1/namespaces/" + r.sandboxes + "/networkpolicies", "ingress.0.from.0.podSelector.matchLabels", `["api","brain"]`},
	} {
		var labels []string
		for name, value := range r.Do("GET "+c.path, nil).Get("items.0.spec." + c.selector).Map() {
			labels = append(labels, name+"%3D"+value.Str)
		}
		if got := r.Do("GET "+testkube.Pods(r.home)+"?labelSelector="+strings.Join(labels, ","), nil).Get("items.#.metadata.name").Raw; got != c.want || labels == nil {
			t.Errorf("%s selects %s by %v, want %s", c.path, got, labels, c.want)
		}
	}
	has(t, r.Do("GET /api/v1/namespaces/"+r.home+"/configmaps/"+r.name, nil), map[string]string{`data.config\.yaml`: "log-format: json\nmax-sandboxes: 1000000"})
}

func TestValuesThatWillNotWork(t *testing.T) {
	t.Parallel()
	helm := testkube.Open(t).Tool("helm")
	run(t, nil, helm, "lint", "--strict", "helm/wakeful", "--set", "image=any")
	for value, want := range map[string]string{
		"image=": "deploy/Dockerfile", "sandboxes.namespace=home": "can read its secrets", "nodes.brains=1": "brains", "replicas=3": "replicas",
	} {
		out, err := try(t, nil, helm, "template", "helm/wakeful", "--namespace", "home", "--set", "image=any", "--set", value)
		if err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: %v\n%.500s", value, err, out)
		}
	}
}
