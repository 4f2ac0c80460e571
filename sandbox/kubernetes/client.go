package kubernetes

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

const (
	callLimit  = time.Minute // of a short request's last try
	maxBackoff = 2 * time.Second
	maxReply   = 64 << 20
)

type object = map[string]any

// A client makes the few requests of the Kubernetes API that sandboxes need, in one namespace.
type client struct {
	server    string
	namespace string
	transport http.RoundTripper
	backoff   time.Duration // before the first retry
	patience  time.Duration // with a server that is away or busy
}

func newClient(config *rest.Config, namespace string) (*client, error) {
	transport, err := newTransport(config)
	if err != nil {
		return nil, err
	}
	return &client{
		server:    strings.TrimSuffix(config.Host, "/"),
		namespace: namespace,
		transport: transport,
		backoff:   200 * time.Millisecond,
		patience:  5 * time.Second,
	}, nil
}

func (c *client) pods() string    { return "/api/v1/namespaces/" + c.namespace + "/pods" }
func (c *client) secrets() string { return "/api/v1/namespaces/" + c.namespace + "/secrets" }
func (c *client) policies() string {
	return "/apis/networking.k8s.io/v1/namespaces/" + c.namespace + "/networkpolicies"
}

// A refusal is an error that the API server sent.
type refusal struct {
	status  int
	after   time.Duration // that it asks us to wait
	Message string
}

func (r *refusal) Error() string {
	advice := ""
	switch {
	case r.status == http.StatusUnauthorized:
		advice = "; check the token, the client certificate or the exec plugin's login"
	case r.status == http.StatusForbidden && strings.Contains(r.Message, " cannot "):
		advice = "; grant what docs/guides/kubernetes.md lists"
	case r.status == http.StatusNotFound && strings.HasPrefix(r.Message, "namespaces "):
		advice = "; create it, or name another with --kubernetes-namespace"
	}
	return fmt.Sprintf("the Kubernetes API said: %.600s%s", r.Message, advice)
}

func refused(err error, statuses ...int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(statuses, r.status)
}

func overQuota(err error) bool {
	return refused(err, http.StatusForbidden) && strings.Contains(err.Error(), "exceeded quota")
}

// open makes a request, and again while the server is away or busy. Each that we
// make is safe to repeat: a second create or update is refused as a conflict.
func (c *client) open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in) // which holds only numbers and text
	}
	deadline := time.Now().Add(c.patience)
	renewed := false
	for wait := c.backoff; ; wait = min(2*wait, maxBackoff) {
		reply, err := c.send(ctx, method, path, body)
		if refused(err, http.StatusUnauthorized) && !renewed {
			// That refusal has made the transport drop its credentials, so it now gets new ones.
			renewed = true
			continue
		}
		r, answered := errors.AsType[*refusal](err)
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return nil, fmt.Errorf("%w; check the kubeconfig's server and certificate-authority", err)
		}
		if err == nil || time.Now().After(deadline) || answered && r.status < 500 && r.status != http.StatusTooManyRequests {
			return reply, err
		}
		if answered {
			wait = max(wait, r.after)
		}
		if !pause(ctx, wait) {
			return nil, errors.Join(ctx.Err(), err)
		}
	}
}

// send follows no redirect, so the token goes nowhere else.
func (c *client) send(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("reach the Kubernetes API at %s: %w", c.server, err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	r := &refusal{resp.StatusCode, time.Duration(seconds) * time.Second, resp.Status}
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(r) // or else the status has to do
	return nil, r
}

// call makes a short request, and decodes its reply unless out is nil.
func (c *client) call(ctx context.Context, method, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, c.patience+callLimit)
	defer cancel()
	reply, err := c.open(ctx, method, path, in)
	if err != nil {
		return err
	}
	defer reply.Close()
	if out == nil {
		return nil
	}
	return json.NewDecoder(io.LimitReader(reply, maxReply)).Decode(out)
}

type podList struct {
	Metadata metadata
	Items    []*pod
}

func (c *client) list(ctx context.Context, fields string) (list podList, err error) {
	query := url.Values{"labelSelector": {nameLabel + "=" + podLabel}, "fieldSelector": {fields}}
	err = c.call(ctx, http.MethodGet, c.pods()+"?"+query.Encode(), nil, &list)
	return list, err
}

// pod returns the one of that name, or nil.
func (c *client) pod(ctx context.Context, name string) (*pod, error) {
	list, err := c.list(ctx, "metadata.name="+name)
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	return list.Items[0], nil
}

// await shows done each state of a pod from a known one on, and nil once it is gone,
// until it returns true. Another pod of the same name means that this one is gone.
func (c *client) await(ctx context.Context, from *pod, done func(*pod) bool) error {
	of, finished := from.Metadata, done(from)
	see := func(p *pod) bool {
		if p != nil && p.Metadata.UID != of.UID {
			p = nil
		}
		finished = done(p)
		return finished
	}
	for version, wait := of.ResourceVersion, time.Duration(0); !finished; wait = c.backoff {
		if err := c.watch(ctx, of.Name, version, see); err != nil || finished {
			return err
		}
		// The stream has ended, or the server no longer remembers that version.
		if !pause(ctx, wait) {
			return ctx.Err()
		}
		list, err := c.list(ctx, "metadata.name="+of.Name)
		if err != nil {
			return err
		}
		version = list.Metadata.ResourceVersion
		see(append(list.Items, nil)[0])
	}
	return nil
}

// watch shows see the changes to a pod after a version, until it returns true or the
// stream ends, which a server may have it do at any time. Without see it only opens one.
func (c *client) watch(ctx context.Context, name, version string, see func(*pod) bool) error {
	query := url.Values{"watch": {"1"}, "fieldSelector": {"metadata.name=" + name}, "resourceVersion": {version}, "timeoutSeconds": {"30"}}
	stream, err := c.open(ctx, http.MethodGet, c.pods()+"?"+query.Encode(), nil)
	if refused(err, http.StatusGone) {
		return nil
	} else if err != nil {
		return err
	}
	defer stream.Close()
	for events := json.NewDecoder(stream); see != nil; {
		var event struct {
			Type   string
			Object *pod
		}
		if events.Decode(&event) != nil || event.Type == "ERROR" || see(event.Object) || event.Type == "DELETED" && see(nil) {
			break
		}
	}
	return nil
}

// deletePod begins a pod's end, and spares any that has taken its name. With no
// grace the pod is forgotten at once, whether or not its node has ended it.
func (c *client) deletePod(ctx context.Context, of metadata, graceSeconds int) error {
	options := object{"gracePeriodSeconds": graceSeconds}
	if of.UID != "" {
		options["preconditions"] = object{"uid": of.UID}
	}
	if err := c.call(ctx, http.MethodDelete, c.pods()+"/"+of.Name, options, nil); !refused(err, http.StatusNotFound, http.StatusConflict) {
		return err
	}
	return nil
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
