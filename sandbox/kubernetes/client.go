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
	callTimeout = time.Minute // the timeout of a short request's last try
	maxBackoff  = 2 * time.Second
	maxReply    = 64 << 20
)

type object = map[string]any

// A client makes the few requests of the Kubernetes API that sandboxes need, in one namespace.
type client struct {
	server     string
	namespace  string
	transport  http.RoundTripper
	backoff    time.Duration // before the first retry
	retryLimit time.Duration // how long to retry while the API server is down or busy
}

func newClient(config *rest.Config, namespace string) (*client, error) {
	transport, err := newTransport(config)
	if err != nil {
		return nil, err
	}
	return &client{
		server:     strings.TrimSuffix(config.Host, "/"),
		namespace:  namespace,
		transport:  transport,
		backoff:    200 * time.Millisecond,
		retryLimit: 5 * time.Second,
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
	after   time.Duration // how long the server asks us to wait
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

// open makes a request, and retries while the server is down or busy. Every request that this
// client makes is safe to repeat: a second create or update is refused as a conflict.
func (c *client) open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in) // which holds only numbers and text
	}
	deadline := time.Now().Add(c.retryLimit)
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
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(r) // on failure, the HTTP status is the message
	return nil, r
}

// call makes a short request, and decodes its reply unless out is nil.
func (c *client) call(ctx context.Context, method, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, c.retryLimit+callTimeout)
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

// pod returns the pod with that name, or nil.
func (c *client) pod(ctx context.Context, name string) (*pod, error) {
	list, err := c.list(ctx, "metadata.name="+name)
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	return list.Items[0], nil
}

// await calls done with each state of a pod, starting with from, until done returns true. It
// passes nil once the pod is gone. Another pod with the same name means that this pod is gone.
func (c *client) await(ctx context.Context, from *pod, done func(*pod) bool) error {
	meta := from.Metadata
	finished := done(from)
	onChange := func(p *pod) bool {
		if p != nil && p.Metadata.UID != meta.UID {
			p = nil
		}
		finished = done(p)
		return finished
	}
	for version, wait := meta.ResourceVersion, time.Duration(0); !finished; wait = c.backoff {
		if err := c.watch(ctx, meta.Name, version, onChange); err != nil || finished {
			return err
		}
		// The stream has ended, or the server no longer remembers that version.
		if !pause(ctx, wait) {
			return ctx.Err()
		}
		list, err := c.list(ctx, "metadata.name="+meta.Name)
		if err != nil {
			return err
		}
		version = list.Metadata.ResourceVersion
		onChange(append(list.Items, nil)[0])
	}
	return nil
}

// watch calls onChange for each change to a pod after a version, until onChange returns true
// or the stream ends. The server may end the stream at any time. If onChange is nil, watch
// only checks that a stream can be opened.
func (c *client) watch(ctx context.Context, name, version string, onChange func(*pod) bool) error {
	query := url.Values{"watch": {"1"}, "fieldSelector": {"metadata.name=" + name}, "resourceVersion": {version}, "timeoutSeconds": {"30"}}
	stream, err := c.open(ctx, http.MethodGet, c.pods()+"?"+query.Encode(), nil)
	if refused(err, http.StatusGone) {
		return nil
	} else if err != nil {
		return err
	}
	defer stream.Close()
	for events := json.NewDecoder(stream); onChange != nil; {
		var event struct {
			Type   string
			Object *pod
		}
		if events.Decode(&event) != nil || event.Type == "ERROR" || onChange(event.Object) || event.Type == "DELETED" && onChange(nil) {
			break
		}
	}
	return nil
}

// deletePod starts deleting a pod, and spares any newer pod with the same name. With no grace
// period the API forgets the pod at once, whether or not its node has stopped it.
func (c *client) deletePod(ctx context.Context, meta metadata, graceSeconds int) error {
	options := object{"gracePeriodSeconds": graceSeconds}
	if meta.UID != "" {
		options["preconditions"] = object{"uid": meta.UID}
	}
	if err := c.call(ctx, http.MethodDelete, c.pods()+"/"+meta.Name, options, nil); !refused(err, http.StatusNotFound, http.StatusConflict) {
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
