package kubernetes

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/testkube"
	"github.com/wakeful/wakeful/sandbox"
)

func TestAPendingPodIsLeftForTheNextServer(t *testing.T) {
	r := newRig(t)
	ctx, die := context.WithCancel(t.Context())
	defer die()
	first, ended := r.open(Config{}), make(chan error)
	go func() {
		_, err := first.Provision(ctx, testSpec)
		ended <- err
	}()
	uid := r.Await(r.namespace, "status.phase", "Pending").Get("metadata.uid").Str
	die()
	if !errors.Is(<-ended, context.Canceled) {
		t.Error("Provision did not end with its context")
	}

	second := r.open(Config{})
	r.notRunning(second, "is Pending")
	r.node()
	prints(t, r.provision(second), "echo ready", "ready\n")
	if now := r.pod().Get("metadata.uid").Str; now != uid {
		t.Errorf("the pod %s was replaced by %s", uid, now)
	}
}

func TestAPodThatFitsNowhereIsGivenUp(t *testing.T) {
	r := newRig(t)
	r.node()
	p := r.open(Config{NodeSelector: map[string]string{"pool": "absent"}, StartTimeout: time.Second})
	_, err := p.create(t.Context(), testSpec)
	must(t, err)
	r.Await(r.namespace, "status.conditions.0.reason", "Unschedulable")
	_, err = p.Provision(t.Context(), testSpec)
	fails(t, err, "after 1s", "fits on no node", "0/1 nodes are available")
	r.hasPods(0)
}

func TestAPodThatCannotStartSaysWhy(t *testing.T) {
	r := newRig(t)
	r.node()
	_, err := r.open(Config{Images: []string{"absent"}}).Provision(t.Context(), testSpec)
	fails(t, err, "ErrImagePull", "pull access denied", "--kubernetes-pull-secret")
	r.hasPods(0)

	p := r.open(Config{})
	p.cfg.HandImage = testkube.Image
	_, err = p.Provision(t.Context(), testSpec)
	fails(t, err, asSetup+" ended with status 127", imagePath)
	r.hasPods(0)
}

func (r *rig) notRunning(p *Provider, words ...string) {
	r.t.Helper()
	_, err := p.Join(r.t.Context(), testSpec.ID)
	fails(r.t, err, words...)
	if !errors.Is(err, sandbox.ErrNotRunning) {
		r.t.Errorf("Join gave %v", err)
	}
}

// replaces checks that the next Provision gives an empty sandbox.
func (r *rig) replaces(p *Provider, old sandbox.Hand) {
	r.t.Helper()
	if _, err := old.Execute(r.t.Context(), command("sleep 600")); err == nil {
		r.t.Error("the old link still works")
	}
	h := r.provision(p)
	prints(r.t, h, "ls", "")
	if h.Instance() == old.Instance() {
		r.t.Error("the instance is the same")
	}
	r.hasPods(1)
}

func TestAPodThatItsNodeEvictsIsReplaced(t *testing.T) {
	r := newRig(t)
	node, p := r.node(), r.open(Config{})
	h := r.provision(p)
	prints(t, h, "touch file", "")
	node.Evict()
	r.Await(r.namespace, "status.phase", "Failed")
	r.notRunning(p, "Evicted", "low on resource")
	r.replaces(p, h)
	contains(t, r.logged(), testSpec.ID, "low on resource")
}

func TestACauseThatComesLateIsLogged(t *testing.T) {
	r := newRig(t)
	p := r.open(Config{})
	seen, err := p.create(t.Context(), testSpec)
	must(t, err)
	r.Do("PATCH "+r.path()+"/status", object{"status": object{"phase": "Failed", "containerStatuses": []object{
		{"name": asGuest, "state": object{"terminated": object{"exitCode": 137, "reason": "OOMKilled"}}},
	}}})
	must(t, p.remove(t.Context(), seen))
	contains(t, r.logged(), "ran out of memory; raise --sandbox-memory")
}

func TestAPodOnADrainedNodeIsReplaced(t *testing.T) {
	r := newRig(t)
	r.node()
	p := r.open(Config{})
	h := r.provision(p)
	prints(t, h, "touch file", "")
	r.evict()
	r.replaces(p, h)
}

// evict does what kubectl drain does.
func (r *rig) evict() {
	r.t.Helper()
	r.Do("POST "+r.path()+"/eviction", object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": podName("", testSpec.ID)}})
}

func TestAPodOnALostNodeIsForgotten(t *testing.T) {
	r := newRig(t)
	node, p := r.node(), r.open(Config{})
	r.provision(p)
	node.Lose()
	p.answerLimit = 0
	p.stopLimit = 100 * time.Millisecond
	r.notRunning(p, "check that this server can reach pods")
	r.evict()
	r.notRunning(p, "was evicted (EvictionByEvictionAPI)")
	must(t, p.Stop(t.Context(), testSpec.ID))
	r.hasPods(0)
	contains(t, r.logged(), "has not confirmed its end")
}

func TestAnOrphanEndsAndIsSwept(t *testing.T) {
	r := newRig(t)
	r.node()
	p := r.open(Config{})
	busy, err := p.Provision(t.Context(), sandbox.Spec{ID: "sbx_busy"})
	must(t, err)
	defer busy.Close()

	// Its server dies before it has ever linked.
	_, err = r.open(Config{Grace: time.Second}).create(t.Context(), testSpec)
	must(t, err)
	r.Await(r.namespace, "status.phase", "Succeeded")
	r.notRunning(p, "--sandbox-grace")
	r.open(Config{})
	r.hasPods(1)
	prints(t, busy, "echo spared", "spared\n")
}

func TestOnlyOurOwnLongPendingPodsAreSwept(t *testing.T) {
	r := newRig(t)
	p := r.open(Config{})
	_, err := p.create(t.Context(), testSpec)
	must(t, err)
	foreign := p.manifest("foreign", testSpec, testkube.Image, newKey())
	foreign["metadata"] = object{"name": "foreign"}
	r.Do("POST "+testkube.Pods(r.namespace), foreign)

	r.open(Config{})
	r.hasPods(2)
	r.open(Config{StartTimeout: time.Nanosecond})
	r.hasPods(1)
	r.Do("GET "+testkube.Pods(r.namespace)+"/foreign", nil)
}

func TestALateRemovalSparesASuccessor(t *testing.T) {
	r := newRig(t)
	p := r.open(Config{})
	old, err := p.create(t.Context(), testSpec)
	must(t, err)
	must(t, p.Stop(t.Context(), testSpec.ID))
	_, err = p.create(t.Context(), testSpec)
	must(t, errors.Join(err, p.remove(t.Context(), old)))
	r.hasPods(1)
}
