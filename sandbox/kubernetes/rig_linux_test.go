package kubernetes

import (
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/testkube"
	"github.com/wakeful/wakeful/sandbox"
)

var testSpec = sandbox.Spec{ID: "sbx_Test"}

// A rig is a namespace, which has no node until it is given one.
type rig struct {
	*testkube.Cluster
	t         *testing.T
	namespace string

	mu  sync.Mutex
	log strings.Builder // of all its providers
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	cluster := testkube.Open(t)
	return &rig{Cluster: cluster, t: t, namespace: cluster.Namespace()}
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) node() *testkube.Node {
	r.t.Helper()
	self, err := os.Executable()
	must(r.t, err)
	return r.Node(r.namespace, self)
}

func (r *rig) config(cfg Config) Config {
	cfg.Kubeconfig = r.Kubeconfig()
	cfg.Namespace = r.namespace
	cfg.Logger = slog.New(slog.NewTextHandler(r, nil))
	cfg.HandImage, cfg.Images = testkube.HandImage, append(cfg.Images, testkube.Image)
	return cfg
}

// open returns a provider that shares nothing with any other but the cluster.
func (r *rig) open(cfg Config) *Provider {
	r.t.Helper()
	p, err := New(r.t.Context(), r.config(cfg))
	must(r.t, err)
	return p
}

func (r *rig) provision(p *Provider) sandbox.Hand {
	r.t.Helper()
	h, err := p.Provision(r.t.Context(), testSpec)
	must(r.t, err)
	r.t.Cleanup(func() { h.Close() })
	return h
}

func (r *rig) path() string { return testkube.Pods(r.namespace) + "/" + podName("", testSpec.ID) }

func (r *rig) pod() gjson.Result { return r.Do("GET "+r.path(), nil) }

func (r *rig) hasPods(want int) {
	r.t.Helper()
	if got := r.Do("GET "+testkube.Pods(r.namespace), nil).Get("items.#.metadata.name"); len(got.Array()) != want {
		r.t.Errorf("the pods are %s; want %d", got, want)
	}
}

func command(text string) sandbox.Call {
	input, _ := json.Marshal(map[string]string{"command": text})
	return sandbox.Call{ID: rand.Text(), Name: "bash", Input: input, Session: "s"}
}

func execute(t *testing.T, h sandbox.Hand, call sandbox.Call) (said string) {
	t.Helper()
	result, err := h.Execute(t.Context(), call)
	if err != nil {
		t.Fatalf("%s: %v", call.Input, err)
	}
	for _, block := range result.Content {
		said += block.Text
	}
	return said
}

func prints(t *testing.T, h sandbox.Hand, text, want string) {
	t.Helper()
	if got := execute(t, h, command(text)); got != want {
		t.Errorf("%s\ngave %q\nwant %q", text, got, want)
	}
}
