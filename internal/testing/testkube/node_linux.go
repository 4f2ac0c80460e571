package testkube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// A Node stands in for the scheduler and a kubelet, in one namespace. It runs each
// container of a pod's spec in the jail of a local sandbox, with its command, variables
// and volumes. It has no labels, pulls no image and enforces no limit.
type Node struct {
	// Leaks is how many connections a new container gets through to the address that
	// it is given for the API server, as in a cluster that enforces its policies late.
	Leaks atomic.Int32

	cluster            *Cluster
	namespace, program string
	dir                string

	pods sync.Map // by uid, what ends each
	stop context.CancelCauseFunc
	work sync.WaitGroup
}

// The reasons for which a pod is ended.
var (
	errDeleted = errors.New("the pod is deleted")
	errEvicted = errors.New("the pod is evicted")
	errLost    = errors.New("the node is lost")
)

// Node starts one, which lasts for the test. Program is what [HandImage] holds.
func (c *Cluster) Node(namespace, program string) *Node {
	c.t.Helper()
	if os.Geteuid() != 0 {
		c.t.Skip("the stand-in for the kubelet needs root, to enter its containers' networks")
	}
	ctx, stop := context.WithCancelCause(context.Background())
	n := &Node{cluster: c, namespace: namespace, program: program, dir: c.t.TempDir(), stop: stop}
	c.t.Cleanup(n.Lose)
	n.work.Go(func() {
		err := c.watch(ctx, Pods(namespace), func(pod gjson.Result, gone bool) bool {
			n.see(ctx, pod, gone)
			return false
		})
		if ctx.Err() == nil {
			c.t.Errorf("watch the pods: %v", err)
		}
	})
	return n
}

// Lose ends the node and its containers, and tells the API server nothing.
func (n *Node) Lose() {
	n.stop(errLost)
	n.work.Wait()
}

// Evict ends its pods as a kubelet does when it runs short of disk.
func (n *Node) Evict() {
	for _, p := range n.pods.Range {
		p.(*pod).evict(errEvicted)
	}
}

// A pod is one that the node has seen.
type pod struct {
	*Node
	spec      gjson.Result
	uid, path string

	delete, evict context.CancelCauseFunc
}

func (n *Node) see(ctx context.Context, object gjson.Result, gone bool) {
	uid := object.Get("metadata.uid").Str
	known, ok := n.pods.Load(uid)
	if !ok {
		p := &pod{Node: n, spec: object.Get("spec"), uid: uid, path: Pods(n.namespace) + "/" + object.Get("metadata.name").Str}
		var exists, runs context.Context
		exists, p.delete = context.WithCancelCause(ctx)
		runs, p.evict = context.WithCancelCause(exists)
		n.pods.Store(uid, p)
		n.work.Go(func() {
			if err := p.run(runs); err != nil {
				n.cluster.t.Errorf("run %s: %v", p.path, err)
			}
			<-exists.Done()
			if errors.Is(context.Cause(exists), errDeleted) {
				p.tell("DELETE", "", Object{"gracePeriodSeconds": 0, "preconditions": Object{"uid": uid}})
			}
		})
		known = p
	}
	if gone || object.Get("metadata.deletionTimestamp").Exists() {
		known.(*pod).delete(errDeleted)
	}
}

// tell reports whether a request worked. It may fail only because the pod has gone or been replaced.
func (p *pod) tell(method, part string, body Object) bool {
	status, reply := p.cluster.Try(method+" "+p.path+part, body)
	if status/100 != 2 && status != http.StatusNotFound && status != http.StatusConflict && !strings.Contains(reply.Raw, "metadata.uid") {
		p.cluster.t.Errorf("%s %s%s: %d %s", method, p.path, part, status, reply)
	}
	return status/100 == 2
}

func (p *pod) report(status Object) {
	p.tell("PATCH", "/status", Object{"metadata": Object{"uid": p.uid}, "status": status})
}

// run returns once the pod has no processes, and will have no more.
func (p *pod) run(ctx context.Context) error {
	if p.spec.Get("nodeSelector").Exists() {
		p.report(Object{"conditions": []Object{{
			"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.",
		}}})
		return nil
	}
	name := p.path[strings.LastIndex(p.path, "/")+1:]
	if !p.tell("POST", "/binding", Object{"metadata": Object{"name": name, "uid": p.uid}, "target": Object{"name": "stand-in"}}) {
		return nil
	}
	if got := p.spec.Get("[restartPolicy,initContainers.#,containers.#]").Raw; got != `["Never",1,1]` {
		return fmt.Errorf("the stand-in runs one init container and one other, each once, and not %s", got)
	}
	defer os.RemoveAll(p.folder())
	for _, kind := range []string{"initContainer", "container"} {
		c := p.spec.Get(kind + "s.0")
		statusOf := func(phase, state string, details Object) Object {
			return Object{"phase": phase, kind + "Statuses": []Object{{"name": c.Get("name").Str, "state": Object{state: details}}}}
		}
		if image := c.Get("image").Str; image != Image && image != HandImage {
			p.report(statusOf("Pending", "waiting", Object{"reason": "ErrImagePull", "message": "pull access denied"}))
			p.report(statusOf("Pending", "waiting", Object{"reason": "ImagePullBackOff", "message": fmt.Sprintf("Back-off pulling image %q", image)}))
			return nil
		}
		code, message, err := p.runContainer(ctx, c, func(address string) {
			status := statusOf("Running", "running", Object{})
			status["podIP"] = address
			status["podIPs"] = []Object{{"ip": address}}
			p.report(status)
		})
		status := statusOf("Failed", "terminated", Object{"exitCode": code, "message": message})
		switch cause := context.Cause(ctx); {
		case err != nil || errors.Is(cause, errLost):
			return err
		case errors.Is(cause, errEvicted):
			status["reason"] = "Evicted"
			status["message"] = "The node was low on resource: ephemeral-storage."
		case code == 0 && kind == "container":
			status["phase"] = "Succeeded"
		case code == 0 && cause == nil:
			status["phase"] = "Pending"
		}
		p.report(status)
		if status["phase"] != "Pending" {
			break
		}
	}
	return nil
}
