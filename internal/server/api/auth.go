package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/workqueue"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

var errRevoked = &httpError{status: http.StatusUnauthorized, message: "the API key has been revoked; ask an admin of its workspace for another"}

type callerKey struct{}

// caller returns the key that the request came with.
func (r *request) caller() *wire.Key { return r.Context().Value(callerKey{}).(*wire.Key) }

// admit authenticates and authorizes a request, and is the only way to a handler. It checks
// a read-only key by the method alone, and a worker's or a harness's key against a list of
// routes, so that a new route is safe by default. If the key is revoked meanwhile, the
// handler's context ends with [errRevoked] as its cause.
func (a *api) admit(w http.ResponseWriter, r *http.Request, h handler) error {
	revocations := a.active.revocations.Load()
	key, work, err := a.authenticate(r)
	if err != nil {
		return err
	}
	ctx, leave := a.active.enter(context.WithValue(r.Context(), callerKey{}, key), key.ID)
	defer leave()
	if a.active.revocations.Load() != revocations { // a revocation may have missed this request
		if err := a.checkNotRevoked(ctx, key.ID); err != nil {
			return err
		}
	}
	if err := a.throttle(w, key, time.Now()); err != nil {
		return err
	}
	r = r.WithContext(ctx)
	r.Body = revocableBody{r.Body, ctx}
	req := &request{Request: r, store: a.Store, vault: a.Vault, tenant: key.Workspace, work: work}
	switch {
	case key.Role == wire.Worker:
		err = admitWorker(req)
	case key.Role == wire.Harness:
		err = admitHarness(req)
	case key.Role != wire.Admin && key.Role != wire.Member && r.Method != http.MethodGet && r.Method != http.MethodHead:
		err = refusal.Forbidden("this key is %s and can only GET; use a member or admin key", key.Role)
	}
	if err == nil {
		err = h(w, req)
	}
	if err != nil && revoked(ctx) {
		return errRevoked
	}
	return err
}

func revoked(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errRevoked) }

// A revocableBody keeps a key from outliving its revocation by sending slowly.
type revocableBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b revocableBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if revoked(b.ctx) {
		return 0, errRevoked
	}
	return n, err
}

// authenticate returns the request's key, and the work item if the secret is a work token.
// Both headers are tried, because an SDK may also send a key from its environment.
func (a *api) authenticate(r *http.Request) (*wire.Key, *store.Work, error) {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	problem := withStatus(http.StatusUnauthorized, "the request has no API key; send it as x-api-key or as Authorization: Bearer")
	for _, secret := range []string{r.Header.Get("X-Api-Key"), strings.TrimSpace(bearer)} {
		if secret == "" {
			continue
		}
		key, work, err := a.identify(r.Context(), secret)
		switch {
		case errors.Is(err, store.ErrNotFound) && strings.HasPrefix(secret, workqueue.TokenPrefix):
			problem = errWorkOver
		case errors.Is(err, store.ErrNotFound):
			problem = withStatus(http.StatusUnauthorized, "the API key is not one of this Wakeful server's; `wakeful serve` prints where to find its key")
		case err == nil && key.RevokedAt != nil:
			problem = errRevoked
		default:
			return key, work, err
		}
	}
	return nil, nil, problem
}

// identify returns the key that has a secret. A work token acts for the key that polled for
// it, with only a worker's rights, and is revoked together with that key.
func (a *api) identify(ctx context.Context, secret string) (*wire.Key, *store.Work, error) {
	if a.SignedIn != nil {
		if id, ok := a.SignedIn(secret); ok {
			key, err := a.Store.Key(ctx, id)
			return key, nil, err
		}
	}
	key, err := a.Store.KeyOf(ctx, secret)
	if !errors.Is(err, store.ErrNotFound) || !strings.HasPrefix(secret, workqueue.TokenPrefix) {
		return key, nil, err
	}
	work, err := a.Store.WorkOf(ctx, secret)
	if err == nil {
		key, err = a.Store.Key(ctx, work.KeyID)
	}
	if err != nil {
		return nil, nil, err
	}
	key.Role = wire.Worker
	key.Operator = false
	key.EnvironmentID = work.EnvironmentID
	return key, work, nil
}

// checkNotRevoked returns [errRevoked] if the store has the key as revoked.
func (a *api) checkNotRevoked(ctx context.Context, keyID string) error {
	key, err := a.Store.Key(ctx, keyID)
	if err == nil && key.RevokedAt != nil {
		return errRevoked
	}
	return err
}

func forAdmins(h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		if role := r.caller().Role; role != wire.Admin {
			return refusal.Forbidden("%s takes an admin key, and this one is %s", r.describe(), role)
		}
		return h(w, r)
	}
}

func forOperator(h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		if !r.caller().Operator {
			return refusal.Forbidden("%s takes the operator's key, which is the server's first", r.describe())
		}
		return h(w, r)
	}
}

// activeRequests holds the requests being served, so that a revocation can end them.
type activeRequests struct {
	revocations atomic.Int64
	requests    sync.Map // maps each *activeRequest to its key's id
}

type activeRequest struct{ cancel context.CancelCauseFunc }

func (u *activeRequests) enter(ctx context.Context, keyID string) (_ context.Context, leave func()) {
	e := new(activeRequest)
	ctx, e.cancel = context.WithCancelCause(ctx)
	u.requests.Store(e, keyID)
	return ctx, func() {
		u.requests.Delete(e)
		e.cancel(nil)
	}
}

// end ends a key's requests. Call it after the revocation's commit.
func (u *activeRequests) end(keyID string) {
	u.revocations.Add(1)
	for e, id := range u.requests.Range {
		if id == keyID {
			e.(*activeRequest).cancel(errRevoked)
		}
	}
}
