package webhook

import (
	"context"
	"crypto/rand"
	"encoding/base64"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// maxEndpoints is for one tenant.
const maxEndpoints = 32

// Kind holds the endpoints. They cannot be archived, and only their deletion is announced.
var Kind = resource.Kind[wire.Endpoint]{Table: store.Endpoints, Remove: (*store.Tx).DeleteEndpoint}

// Endpoints stores endpoints together with their signing secrets.
type Endpoints struct {
	Store   *store.Store
	Secrets *vault.Vault

	// Reachable returns an error if the egress rules let no delivery go to a URL.
	Reachable func(ctx context.Context, tenant, url string) error
}

// CheckURL refuses a URL that could get no delivery, so that its owner learns of that
// at once. It is not the guard: every delivery is checked again. An empty URL passes.
func (s *Endpoints) CheckURL(ctx context.Context, tenant, url string) error {
	if url == "" {
		return nil
	}
	if err := s.Reachable(ctx, tenant, url); err != nil {
		return wire.Invalid("url", "%.500v", err)
	}
	return nil
}

// Create stores a new endpoint, and returns it with its signing secret.
func (s *Endpoints) Create(ctx context.Context, tenant string, in *wire.CreateEndpoint) (*wire.NewEndpoint, error) {
	if err := s.CheckURL(ctx, tenant, in.URL); err != nil {
		return nil, err
	}
	at := resource.Now()
	e := &wire.NewEndpoint{Endpoint: in.Endpoint(ids.At("whe", at.Time), at), SigningSecret: newSigningSecret()}
	return e, s.Store.Write(ctx, tenant, func(tx *store.Tx) error {
		full, err := store.Endpoints.Full(tx, maxEndpoints)
		if err != nil {
			return err
		}
		if full {
			return refusal.Invalid("the workspace is at its limit of %d webhook endpoints; delete one", maxEndpoints)
		}
		if err := tx.PutEndpoint(e.Endpoint); err != nil {
			return err
		}
		return s.Secrets.Put(tx, e.ID, e.ID, e.Secret)
	})
}

// RegenerateSecret replaces an endpoint's signing secret, and returns the new one.
func (s *Endpoints) RegenerateSecret(ctx context.Context, tenant, id string) (wire.SigningSecret, error) {
	fresh := newSigningSecret()
	return fresh, s.Store.Write(ctx, tenant, func(tx *store.Tx) error {
		if err := tx.Lock(id); err != nil {
			return err
		}
		if _, err := Kind.Get(tx.View, id); err != nil {
			return err
		}
		return s.Secrets.Put(tx, id, id, fresh.Secret)
	})
}

func newSigningSecret() wire.SigningSecret {
	key := make([]byte, 32)
	rand.Read(key)
	return wire.SigningSecret{Secret: "whsec_" + base64.StdEncoding.EncodeToString(key)}
}

// UpdateEndpoint changes an endpoint. Pass a new URL to [Endpoints.CheckURL] first.
func UpdateEndpoint(tx *store.Tx, id string, in *wire.UpdateEndpoint) (*wire.Endpoint, error) {
	e, err := Kind.Get(tx.View, id)
	if err != nil {
		return nil, err
	}
	in.Apply(e)
	e.UpdatedAt = resource.Now()
	return e, tx.PutEndpoint(e)
}

// Resend queues a delivery again.
func Resend(tx *store.Tx, endpointID, deliveryID string) (*wire.Delivery, error) {
	e, err := Kind.Get(tx.View, endpointID)
	if err != nil {
		return nil, err
	}
	if e.State != wire.Enabled {
		return nil, refusal.Invalid("webhook endpoint %s is disabled; enable it first", e.ID)
	}
	d, err := tx.Resend(e.ID, deliveryID)
	return d, refusal.OrMissing(err, "delivery to this endpoint", deliveryID)
}
