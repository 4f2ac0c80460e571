package claude

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

// CredentialsTimeout is the deadline of a call to a [Cloud]'s Authorize.
const CredentialsTimeout = 30 * time.Second

// A Cloud serves Claude at an address and with credentials of its own. The
// packages bedrock and vertex each make one.
type Cloud struct {
	// Authorize is called before each attempt, and never twice at once. Sessions'
	// clients see its error, which must hold no secret.
	Authorize func(context.Context) (Access, error)

	// Rewrite, if set, changes a request's headers and body to suit the cloud.
	Rewrite func(header http.Header, body []byte) ([]byte, error)
	// Events, if set, reads a reply that need not be made of server-sent events.
	Events func(*http.Response) Events

	// What errors tell the operator to do about credentials that are missing or
	// refused, and about a model that is not found.
	FixCredentials, FixAddress string

	// Limits are the cloud's own, where they are below Anthropic's.
	Limits remote.Limits
}

// Access is what one attempt needs to reach a [Cloud].
type Access struct {
	// URL returns the address from which a model's replies are streamed.
	URL func(modelID string) string
	// Sign adds the credentials to a request that is otherwise complete.
	Sign func(req *http.Request, body []byte) error
	// Secrets are kept out of errors.
	Secrets []string
}

// BearerAccess returns the access that a token gives.
func BearerAccess(url func(modelID string) string, token string) Access {
	sign := func(req *http.Request, _ []byte) error {
		req.Header.Set("Authorization", "Bearer "+token)
		return nil
	}
	return Access{URL: url, Sign: sign, Secrets: []string{token}}
}

type cloudAccess struct {
	Cloud
	calls  singleflight.Group
	worked atomic.Bool
}

// NewOn returns a provider for a cloud. It ignores cfg's key and address.
func NewOn(cloud Cloud, cfg Config) *Provider {
	cfg.APIKey = ""
	cfg.BaseURL = ""
	return &Provider{
		cfg:      cfg,
		cloud:    &cloudAccess{Cloud: cloud},
		advice:   advice{key: cloud.FixCredentials, url: cloud.FixAddress, cloud: true},
		client:   remote.NewClient(),
		limits:   cloud.Limits,
		unusable: cfg.checkShared(),
	}
}

func (p *Provider) authorize(ctx context.Context) (Access, error) {
	if p.cloud == nil {
		return Access{Secrets: []string{p.cfg.APIKey}}, nil
	}
	// On a goroutine, since not every library stops when its context ends.
	select {
	case <-ctx.Done():
		return Access{}, ctx.Err()
	case result := <-p.cloud.calls.DoChan("", func() (any, error) { return p.cloud.call() }):
		if result.Err == nil {
			p.cloud.worked.Store(true)
			return result.Val.(Access), nil
		}
		// If getting credentials has worked before, their source is more likely unreachable
		// than misconfigured.
		kind := model.Rejected
		if p.cloud.worked.Load() {
			kind = model.Unavailable
		}
		return Access{}, remote.Failure(kind, "cannot get credentials for the model service (%v): %s", result.Err, p.advice.key)
	}
}

func (c *cloudAccess) call() (_ Access, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the cloud's library failed") // the panic's text may quote a secret
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), CredentialsTimeout)
	defer cancel()
	return c.Authorize(ctx)
}
