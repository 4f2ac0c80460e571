package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/sandbox"
)

// listenLimit is how long a new pod may take from running to answering.
const listenLimit = 30 * time.Second

// Servers may race for a sandbox. The pod's fixed name lets only one server create it. Each
// later step names the pod's uid, so that no step touches a newer pod with the same name.

// find returns a sandbox's pod, or nil.
func (p *Provider) find(ctx context.Context, id string) (*pod, error) {
	if err := guest.CheckID(id); err != nil {
		return nil, err
	}
	return p.api.pod(ctx, podName(p.scope, id))
}

func (p *Provider) provision(ctx context.Context, spec sandbox.Spec) (*guest.Link, error) {
	found, err := p.find(ctx, spec.ID)
	if err != nil {
		return nil, err
	}
	if found.running() {
		link, err := p.join(ctx, found, p.answerLimit)
		if !errors.Is(err, sandbox.ErrNotRunning) {
			return link, err
		}
		p.cfg.Logger.Warn("replacing a sandbox's pod", "sandbox", spec.ID, "cause", err.Error())
	} else if !found.ended() {
		return p.awaitStart(ctx, found)
	}
	if err := p.remove(ctx, found); err != nil {
		return nil, err
	}
	if found, err = p.create(ctx, spec); err != nil {
		return nil, err
	}
	return p.awaitStart(ctx, found)
}

// create returns a new pod, or the one that another server has just made.
func (p *Provider) create(ctx context.Context, spec sandbox.Spec) (*pod, error) {
	image := cmp.Or(spec.Image, p.cfg.Images[0])
	if !slices.Contains(p.cfg.Images, image) {
		return nil, fmt.Errorf("the image %q is no longer allowed; start the server with --kubernetes-image for it", image)
	}
	if spec.Layer != "" {
		return nil, fmt.Errorf("%w: a pod cannot have an environment's packages; put them in its image", sandbox.ErrSetup)
	}
	if err := guest.CheckSpec(spec); err != nil {
		return nil, err
	}
	if err := p.ensurePolicy(ctx); err != nil {
		return nil, err
	}
	key, err := p.serverKey(ctx)
	if err != nil {
		return nil, err
	}
	return p.submit(ctx, spec.ID, p.manifest(podName(p.scope, spec.ID), spec, image, key))
}

// submit creates a pod, and waits for room in the namespace's quota. A conflict with no rival
// pod also comes from the quota: pods that are created at the same moment race to update its
// count.
func (p *Provider) submit(ctx context.Context, id string, manifest object) (*pod, error) {
	deadline := time.Now().Add(p.cfg.StartTimeout)
	for wait := p.api.backoff; ; wait = min(2*wait, maxBackoff) {
		created := new(pod)
		err := p.api.call(ctx, http.MethodPost, p.api.pods(), manifest, created)
		if refused(err, http.StatusConflict) {
			if rival, _ := p.find(ctx, id); rival != nil {
				return rival, nil
			}
		} else if !overQuota(err) {
			return created, err
		}
		if time.Now().After(deadline) || !pause(ctx, wait) {
			return nil, errors.Join(ctx.Err(), err)
		}
	}
}

// awaitStart links to a pod once it runs, and removes a pod that fails to start. If ctx ends
// first, the pod is left for the server that takes over.
func (p *Provider) awaitStart(ctx context.Context, created *pod) (link *guest.Link, err error) {
	starting, cancel := context.WithTimeout(ctx, p.cfg.StartTimeout)
	defer cancel()
	last := created
	pullFailure := ""
	err = p.api.await(starting, created, func(now *pod) bool {
		last = now
		if now.ended() {
			return true
		}
		pullFailure = cmp.Or(now.pullFailure(), pullFailure)
		return now.running() || now.stuck()
	})
	whyNotRunning := last.whyNotRunning()
	if pullFailure != "" && strings.Contains(whyNotRunning, pullBackOff) {
		whyNotRunning += fmt.Sprintf(" (the pull gave %.400q)", pullFailure)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("%w while %s", ctx.Err(), whyNotRunning)
	case err != nil && starting.Err() == nil:
		return nil, err
	case err != nil:
		err = fmt.Errorf("after %v, %s", p.cfg.StartTimeout, whyNotRunning)
	case last == nil:
		return nil, fmt.Errorf("the pod %s was deleted as it started", created.Metadata.Name)
	case last.running():
		if link, err = p.join(ctx, last, listenLimit); !errors.Is(err, sandbox.ErrNotRunning) {
			return link, err
		}
	default:
		err = errors.New(whyNotRunning)
	}
	return nil, errors.Join(err, p.remove(ctx, created))
}

// join links to a pod's guest, or returns [sandbox.ErrNotRunning]. It keeps trying for a
// while: a new guest may not be listening yet, and giving up on an old guest loses its files.
func (p *Provider) join(ctx context.Context, found *pod, limit time.Duration) (*guest.Link, error) {
	deadline := time.Now().Add(limit)
	for wait := 10 * time.Millisecond; found.running(); wait = min(2*wait, time.Second) {
		key, err := p.serverKey(ctx)
		if err != nil {
			return nil, err
		}
		address := net.JoinHostPort(found.Status.PodIP, strconv.Itoa(linkPort))
		// Give up only after a try that began past the deadline, since this server may itself
		// have been frozen.
		late := time.Now().After(deadline)
		link, err := dial(ctx, address, key, found.guestKey())
		switch {
		case err == nil:
			return link, nil
		case !pause(ctx, wait):
			return nil, ctx.Err()
		case late:
			return nil, fmt.Errorf("%w at %s (%w); check that this server can reach pods, and that the network policy lets it in", sandbox.ErrNotRunning, address, err)
		}
		was := found.Metadata
		if found, err = p.api.pod(ctx, was.Name); err != nil {
			return nil, err
		} else if found != nil && found.Metadata.UID != was.UID {
			found = nil
		}
	}
	return nil, fmt.Errorf("%w: %s", sandbox.ErrNotRunning, found.whyNotRunning())
}

// remove ends a pod, which may be nil, and frees its name. It waits for the node to confirm,
// so that no command is still running when remove returns. It does not wait for a node that is
// gone: a pod there has no link, and so no way to act on anything.
func (p *Provider) remove(ctx context.Context, found *pod) error {
	if found == nil {
		return nil
	}
	if err := p.api.deletePod(ctx, found.Metadata, 1); err != nil {
		return err
	}
	ending, cancel := context.WithTimeout(ctx, p.stopLimit)
	defer cancel()
	gone := false
	toReport := found
	err := p.api.await(ending, found, func(now *pod) bool {
		// A link breaks before the node says why, so the cause may come only now.
		gone = now == nil
		if !gone && now.disruption() != "" {
			toReport = now
		}
		return gone || now.finished()
	})
	p.report(toReport)
	if gone || ctx.Err() != nil {
		return err
	} else if err != nil {
		p.cfg.Logger.Warn("forgetting a pod whose node has not confirmed its end", "pod", found.Metadata.Name)
	}
	return p.api.deletePod(ctx, found.Metadata, 0)
}

// report logs why a pod has ended by itself, before its removal takes the record away.
func (p *Provider) report(found *pod) {
	if found.ended() {
		p.cfg.Logger.Warn("a sandbox's pod has ended", "sandbox", found.Metadata.Annotations[idAnnotation], "cause", found.whyNotRunning())
	}
}

// sweep removes, at most once a minute, the pods that no server will use again. It need not
// know the sandboxes: a running orphan ends by itself after its grace period, and nobody is
// waiting for a pod that has been pending for twice the time allowed.
func (p *Provider) sweep(ctx context.Context) {
	now := time.Now()
	last := p.lastSweep.Load()
	if last != nil && now.Sub(*last) < time.Minute || !p.lastSweep.CompareAndSwap(last, &now) {
		return
	}
	list, err := p.api.list(ctx, "status.phase!=Running")
	for _, found := range list.Items {
		if err == nil && (found.finished() || now.Sub(found.Metadata.CreationTimestamp) > 2*p.cfg.StartTimeout) {
			p.report(found)
			err = p.api.deletePod(ctx, found.Metadata, 1)
		}
	}
	if err != nil && ctx.Err() == nil {
		p.cfg.Logger.Warn("cannot remove the pods that have ended", "error", err)
	}
}
