package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/wakeful/wakeful/internal/quota/disk"
	"github.com/wakeful/wakeful/internal/wire"
)

// DefaultQuota is how many bytes a tenant may store, unless the operator says
// otherwise or it shares a small disk with other tenants.
const DefaultQuota = 100 << 30

// A Need describes data that is to be added, which decides how near the limits it may go. An
// operation that only stops or removes something needs no room, and does not ask.
type Need struct {
	// Size is the size of the data, as far as it is known. Data of [Bulk] bytes or more stays
	// out of the disk's reserve.
	Size int64

	// UnderWay marks what completes work that has begun, such as a call's result
	// or its checkpoint. That may go a tenth past the quota.
	UnderWay bool
}

// Bulk is the size from which data stays out of the disk's reserve.
const Bulk = 1 << 20

// minOverdraft is how far work under way may always go past a quota, however small.
const minOverdraft = 1 << 20

// A NoRoomError refuses data before any of it is stored. It is not an [Outage], because it
// may last until someone deletes something.
type NoRoomError struct {
	OverQuota bool // or else the disk is at fault
	message   string
}

func (e *NoRoomError) Error() string { return e.message }

// Unwrap returns the error as invalid input, which is reported to an agent or in a
// deployment's run.
func (e *NoRoomError) Unwrap() error { return wire.Invalid("", "%s", e.message) }

// Admit returns a [NoRoomError] unless the disk and the tenant's quota have room.
func (v View) Admit(need Need) error {
	if err := v.store.engine.admit(need.Size); err != nil {
		return err
	}
	storage, err := v.Storage()
	if err != nil {
		return err
	}
	var overdraft int64
	if need.UnderWay {
		overdraft = max(storage.QuotaBytes/10, minOverdraft)
	}
	if storage.UsedBytes-overdraft < storage.QuotaBytes {
		return nil
	}
	return &NoRoomError{OverQuota: true, message: fmt.Sprintf(
		"the workspace has no room in its storage quota of %s; delete sessions, files or memory stores, or ask the operator to raise the quota",
		humanize.IBytes(uint64(storage.QuotaBytes)))}
}

// AwaitRoom is [View.Admit] for the next step of a turn. It waits while the disk is
// full, as a write does, and returns only a refusal by the quota or the context's error.
func (v View) AwaitRoom() error {
	for v.store.engine.admit(0) != nil {
		if !pause(v.ctx, 500*time.Millisecond) {
			return v.ctx.Err()
		}
	}
	if refusal, ok := errors.AsType[*NoRoomError](v.Admit(Need{})); ok && refusal.OverQuota {
		return refusal
	}
	return nil // a database outage does not stop a model request
}

// admitOnDisk returns a [NoRoomError] unless the disk of a directory can take so many bytes.
func admitOnDisk(dir string, size int64) error {
	space, err := disk.Stat(dir)
	if err != nil {
		return err
	}
	room := space.Bytes
	if room.Full() {
		return &NoRoomError{message: "the server's disk is full, and takes nothing new; interrupting and deleting still work, and make room"}
	}
	if size >= Bulk && !room.Fits(2*size) { // once in the write-ahead log, and once in the database
		return &NoRoomError{message: disk.ErrReserve.Error()}
	}
	return nil
}

// refillSpare reserves again the disk space that the spare has released, and logs when the
// disk fills up or has room again.
func (s *Store) refillSpare() {
	_ = s.spare.Refill() // something else took the room first; the next call tries again
	refusal := s.engine.admit(0)
	full := refusal != nil
	if s.diskFull.Swap(full) == full {
		return
	}
	if full {
		s.health.log.Error("new work is refused, and turns wait for room", "error", refusal)
	} else {
		s.health.log.Info("the disk has room again")
	}
}

// Storage returns how much the tenant stores, and how much it may.
func (v View) Storage() (wire.Storage, error) {
	storage := wire.Storage{Type: "storage", Workspace: v.tenant}
	var own *int64
	var hasNeighbours bool
	err := v.row(`SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT),
			(SELECT storage_quota FROM workspaces WHERE id = $1),
			EXISTS (SELECT 1 FROM workspaces WHERE id <> $1)
		FROM storage_used WHERE workspace_id = $1`, v.tenant).scan(&storage.UsedBytes, &own, &hasNeighbours)
	if err != nil {
		return storage, err
	}
	if own != nil {
		storage.QuotaBytes = *own
		return storage, nil
	}
	storage.DefaultQuota = true
	storage.QuotaBytes, err = v.store.defaultQuota(hasNeighbours)
	return storage, err
}

// defaultQuota returns the operator's default quota, if one is set. Otherwise it keeps one
// tenant from filling the disk for the others, provided that all data is on a disk that the
// server can see.
func (s *Store) defaultQuota(hasNeighbours bool) (int64, error) {
	if s.quota != 0 || !hasNeighbours || s.dialect != sqliteDialect || s.bucket != nil {
		return cmp.Or(s.quota, DefaultQuota), nil
	}
	space, err := disk.Stat(s.dir)
	if err != nil || space.Bytes.Size == 0 { // the file system sets no limit
		return DefaultQuota, err
	}
	return min(space.Bytes.Size/2, DefaultQuota), nil
}

// SetQuota gives a tenant a quota of its own or, with nil, the server's default
// again. It returns [ErrNotFound] if there is no such tenant.
func (s *Store) SetQuota(ctx context.Context, tenant string, bytes *int64) error {
	return s.Write(ctx, tenant, func(tx *Tx) error {
		return tx.row(`UPDATE workspaces SET storage_quota = $2 WHERE id = $1 RETURNING id`, tenant, bytes).scan(new(string))
	})
}
