package api

import (
	"context"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// savePatience is how long a request that stops a sandbox waits for its save.
const savePatience = 30 * time.Second

// saveBeforeArchive stores what background jobs have written, so that the reply finds
// the outputs and memories whole.
func saveBeforeArchive(r *request, _ *noBody) error {
	if restingHead(r) != nil {
		saveSandboxes(r, "")
	}
	return nil
}

// saveBeforeDetach is [saveBeforeArchive] for one hand.
func saveBeforeDetach(r *request, _ *noBody) error {
	head := restingHead(r)
	if head == nil {
		return nil
	}
	if hand := head.State.Hand(r.PathValue("name")); hand != nil && hand.Name != wire.MainHand {
		saveSandboxes(r, hand.Sandbox)
	}
	return nil
}

// saveBeforeDelete stores what background jobs have written to memory stores, which outlast the session.
func saveBeforeDelete(r *request, _ *noBody) error {
	if restingHead(r) == nil {
		return nil
	}
	s, err := r.view().Session(r.id())
	if err == nil && slices.ContainsFunc(s.Resources, isWritableMemory) {
		saveSandboxes(r, "")
	}
	return nil
}

func isWritableMemory(r wire.Resource) bool {
	return r.Type == wire.MemoryResource && r.Access != wire.MountReadOnly
}

// restingHead returns nil if the request is not going to stop anything. Its transaction says why.
func restingHead(r *request) *store.Head {
	head, err := r.head()
	if err != nil || head.Busy() || head.Operating() || head.State.Status == session.Terminated {
		return nil
	}
	return head
}

// saveSandboxes never fails the request. An archive's or a detach's stop saves again, for as
// long as that takes, and a delete must work on a full disk.
func saveSandboxes(r *request, sandboxID string) {
	ctx, cancel := context.WithTimeout(r.Context(), savePatience)
	defer cancel()
	_ = r.store.SaveSandboxes(ctx, r.workspace, r.id(), sandboxID)
}

func archiveRequested(tx *store.Tx, r *request, in *noBody) (*wire.Session, error) {
	return archiveSession(tx, r.id(), in)
}

func deleteRequested(tx *store.Tx, r *request, in *noBody) (map[string]string, error) {
	return deleteSession(tx, r.id(), in)
}
