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
func (h *handle) spec(ctx context.Context) (spec sandbox.Spec, err error) {
	record := h.slot.record.Load()
	err = store.Patiently(ctx, func() error {
		owner, err := h.pool.Store.View(ctx, record.Tenant).Session(record.Owner)
		if err == nil {
			spec = mounts.Spec(sandbox.Spec{ID: record.ID, Image: record.Image, Layer: record.Layer}, owner)
		}
		return err
	})
	return spec, err
}

func (h *handle) folders(ctx context.Context) ([]mounts.Folder, error) {
	source := stored.Source{Store: h.pool.Store, Lease: h.lease, Owner: h.slot.record.Load().Owner, Room: h.pool.WorkdirSize}
	return source.Folders(ctx)
}

// beginMountSync brings a sandbox's /mnt folders up to date for a call. It returns nil if
// the hand has no such folders, and for a setup call, whose result the model does not see.
func (h *handle) beginMountSync(ctx context.Context, link sandbox.Hand, want ExecuteRequest) (v *mounts.MountSync, err error) {
	syncer := h.slot.syncer.Load()
	if want.Setup || syncer == nil {
		return nil, nil
	}
	err = store.Patiently(ctx, func() error {
		folders, err := h.folders(ctx)
		if err == nil {
			v, err = syncer.Before(ctx, folders, want.Call, want.Reply)
		}
		return err
	})
	if err != nil && !link.Alive() {
		return nil, nil // the call will find the link down too, and reconnect
	} else if err != nil {
		return nil, fmt.Errorf("filling /mnt: %w", err)
	}
	return v, nil
}
