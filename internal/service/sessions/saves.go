package sessions

import (
	"context"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// maxSaveWait is how long a request that stops a sandbox waits for its save.
const maxSaveWait = 30 * time.Second

// A Ref names a session of a tenant.
type Ref struct {
	Store      *store.Store
	Tenant, ID string
}

// SaveBeforeArchive stores what background jobs have written, so that the archived
// session's outputs and memories are whole.
func SaveBeforeArchive(ctx context.Context, ref Ref) {
	if ref.restingHead(ctx) != nil {
		ref.saveSandboxes(ctx, "")
	}
}

// SaveBeforeDetach is [SaveBeforeArchive] for one hand.
func SaveBeforeDetach(ctx context.Context, ref Ref, handName string) {
	head := ref.restingHead(ctx)
	if head == nil {
		return
	}
	if hand := head.State.Hand(handName); hand != nil && hand.Name != wire.MainHand {
		ref.saveSandboxes(ctx, hand.Sandbox)
	}
}

// SaveBeforeDelete stores what background jobs have written to memory stores, which outlast the session.
func SaveBeforeDelete(ctx context.Context, ref Ref) {
	if ref.restingHead(ctx) == nil {
		return
	}
	s, err := ref.Store.View(ctx, ref.Tenant).Session(ref.ID)
	if err == nil && slices.ContainsFunc(s.Resources, isWritableMemory) {
		ref.saveSandboxes(ctx, "")
	}
}

func isWritableMemory(r wire.Resource) bool {
	return r.Type == wire.MemoryResource && r.Access != wire.MountReadOnly
}

// restingHead returns nil if the request is not going to stop anything. Its transaction says why.
func (ref Ref) restingHead(ctx context.Context) *store.Head {
	head, err := ref.Store.View(ctx, ref.Tenant).Head(ref.ID)
	if err != nil || head.Busy() || head.Operating() || head.State.Status == session.Terminated {
		return nil
	}
	return head
}

// saveSandboxes never fails the request. The stop that follows an archive or a detach saves
// again, for as long as that takes, and a delete must work on a full disk.
func (ref Ref) saveSandboxes(ctx context.Context, sandboxID string) {
	ctx, cancel := context.WithTimeout(ctx, maxSaveWait)
	defer cancel()
	_ = ref.Store.SaveSandboxes(ctx, ref.Tenant, ref.ID, sandboxID)
}
