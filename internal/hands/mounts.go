package hands

import (
	"context"
	"fmt"

	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/hands/mounts/stored"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox"
)

// spec returns what a sandbox is started with.
func (h *hold) spec(ctx context.Context) (spec sandbox.Spec, err error) {
	box := h.slot.box.Load()
	err = store.Patiently(ctx, func() error {
		owner, err := h.pool.Store.View(ctx, box.Tenant).Session(box.Owner)
		if err == nil {
			spec = mounts.Spec(sandbox.Spec{ID: box.ID, Image: box.Image, Layer: box.Layer}, owner)
		}
		return err
	})
	return spec, err
}

func (h *hold) folders(ctx context.Context) ([]mounts.Folder, error) {
	source := stored.Source{Store: h.pool.Store, Lease: h.lease, Owner: h.slot.box.Load().Owner, Room: h.pool.WorkdirSize}
	return source.Folders(ctx)
}

// visit brings a hand's folders up to date for a call. It returns nil if the hand has
// none, and for a chore, whose result the model does not see.
func (h *hold) visit(ctx context.Context, link sandbox.Hand, want ExecuteRequest) (v *mounts.MountSync, err error) {
	mirror := h.slot.mirror.Load()
	if want.Setup || mirror == nil {
		return nil, nil
	}
	err = store.Patiently(ctx, func() error {
		folders, err := h.folders(ctx)
		if err == nil {
			v, err = mirror.Before(ctx, folders, want.Call, want.Reply)
		}
		return err
	})
	if err != nil && !link.Alive() {
		return nil, nil // the call finds that out too, and links anew
	} else if err != nil {
		return nil, fmt.Errorf("filling /mnt: %w", err)
	}
	return v, nil
}
