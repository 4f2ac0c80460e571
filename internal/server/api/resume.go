package api

import "github.com/wakeful/wakeful/internal/store"

// resumeRoutes need only a store.
func (a *api) resumeRoutes() map[string]handler {
	return map[string]handler{"POST /wakeful/v1/resume": forOperator(withoutReceipt(a.resume))}
}

type resumeParams struct {
	TakeOverBlobs bool `json:"take_over_blobs"`
}

// resumed counts what was held.
type resumed struct {
	Type string `json:"type"`
	store.Holds
}

// resume releases the work that a copied database has on hold, in every tenant.
func (a *api) resume(r *request, in *resumeParams) (*resumed, error) {
	held, err := a.Store.Holds(r.Context())
	if err != nil {
		return nil, err
	}
	if in.TakeOverBlobs {
		if err := a.Store.TakeOverObjects(r.Context()); err != nil {
			return nil, err
		}
	}
	if err := a.Store.Resume(r.Context()); err != nil {
		return nil, err
	}
	a.Log.Info("resumed what was held", "take_over_blobs", in.TakeOverBlobs, "by", r.caller().ID)
	return &resumed{Type: "resumed", Holds: held}, nil
}
