package claude

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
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

	// What errors tell the operator to do about credentials that are missing or
	// refused, and about a model that is not found.
	FixCredentials, FixAddress string

	// Limits are the cloud's own, where they are below Anthropic's.
	Limits remote.Limits
}

// Access is what one attempt needs to reach a [Cloud].
type Access struct {
	Options []option.RequestOption // the SDK's adapter, with current credentials
	Secrets []string               // to keep out of errors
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
		client:   cfg.newClient(),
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
		// Credentials that could once be had are more likely out of reach than wrong.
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
			err = errors.New("the cloud's library failed") // its words may quote a secret
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), CredentialsTimeout)
	defer cancel()
	return c.Authorize(ctx)
}
