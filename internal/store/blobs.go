package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// Every blob has a row in the database, even if its bytes are in a bucket. A link and its
// reference count change in one transaction, so neither a crash nor concurrent work lets the
// collector remove a blob that a checkpoint needs.

// Limits on one transaction, so that a large workdir holds up no session.
const (
	blobsPerWrite = 256
	bytesPerWrite = 1 << 20
	bytesPerLink  = 1 << 10 // counting a link takes about as long as writing this much
)

// The options are constant and valid, so neither constructor can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(2*blob.MaxData))
		return d
	})
)

// Blobs returns the blob store of a lease's tenant. A new blob is protected from collection
// until the sandbox's next checkpoint. A blob that another sandbox also has may be collected
// with that sandbox before it is linked here. The save then fails with [blob.ErrMissing].
func (s *Store) Blobs(lease Lease) blob.Store {
	return blobs{s, lease.Tenant, func(tx *Tx, batch []packed) error {
		if err := tx.checkLease(lease); err != nil {
			return err
		}
		for _, p := range batch {
			if err := tx.putBlob(p, lease.Sandbox); err != nil {
				return err
			}
		}
		return nil
	}}
}

type blobs struct {
	store  *Store
	tenant string
	keep   func(*Tx, []packed) error // runs under the lock on blobs
}

type packed struct {
	hash  blob.Hash
	links []blob.Hash
	data  []byte

	offered bool   // [Store.offload] has dealt with the blob
	object  string // the blob's name in the bucket, if it was uploaded

	replaces string // the blob's present object, if that is missing or inherited
}

func pack(b blob.Blob) packed { return packHashed(b.Hash(), b) }

func packHashed(h blob.Hash, b blob.Blob) packed {
	return packed{hash: h, links: b.Links, data: compressor().EncodeAll(b.Data, nil)}
}

func (b blobs) Put(ctx context.Context, list []blob.Blob) error {
	for len(list) > 0 {
		var batch []packed
		for size := 0; len(list) > 0 && len(batch) < blobsPerWrite && size < bytesPerWrite; list = list[1:] {
			next := list[0]
			if len(next.Data) > blob.MaxData || len(next.Links) > blob.MaxLinks {
				return fmt.Errorf("a blob of %d bytes and %d links is over the limit", len(next.Data), len(next.Links))
			}
			batch = append(batch, pack(next))
			size += len(next.Data) + len(next.Links)*bytesPerLink
		}
		if err := b.put(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// put waits out a short outage only: a disk that has room for the log may have
// none for a workdir, and the next turn's tools wait for this checkpoint.
func (b blobs) put(ctx context.Context, batch []packed) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := Patiently(ctx, func() error { return b.store.offload(ctx, b.tenant, batch) }); err != nil {
		return err
	}
	// Queue here and not on the database lock, so that connections stay free for log writes.
	select {
	case b.store.blobWrites <- struct{}{}:
		defer func() { <-b.store.blobWrites }()
	case <-ctx.Done():
		return &Outage{overloaded, ctx.Err()}
	}
	return b.store.writeRetrying(ctx, b.tenant, func(tx *Tx) error {
		if err := tx.admitBlobs(); err != nil {
			return err
		}
		if err := tx.lockBlobs(); err != nil {
			return err
		}
		return b.keep(tx, batch)
	})
}

// admitBlobs keeps blobs of any size out of the disk's reserve. It counts all blobs as work
// under way, because a request's last transaction checks the strict quota.
func (v View) admitBlobs() error { return v.Admit(Need{Size: Bulk, UnderWay: true}) }

// lockBlobs must come before any change to the tenant's blobs. Trees share blobs in no fixed
// order, so a lock for each blob would deadlock.
func (tx *Tx) lockBlobs() error { return tx.advisoryLock(tx.store.dialect.lock, "blobs", "") }

func (tx *Tx) putBlob(p packed, holder string) error {
	var refs int64
	err := tx.row(`UPDATE blobs SET holder = CASE WHEN refs = 0 THEN $3 ELSE '' END WHERE workspace_id = $1 AND hash = $2 RETURNING refs`,
		tx.tenant, p.hash[:], holder).scan(&refs)
	if err == nil {
		return tx.keepOrAbandon(p)
	} else if !errors.Is(err, ErrNotFound) {
		return err
	}
	links := []byte{}
	for _, link := range p.links {
		if err := tx.link(link[:], +1); err != nil {
			return err
		}
		links = append(links, link[:]...)
	}
	if err := tx.exec(`INSERT INTO blobs (workspace_id, hash, refs, holder) VALUES ($1, $2, 0, $3)`, tx.tenant, p.hash[:], holder); err != nil {
		return err
	}
	data, object, err := tx.adopt(p)
	if err != nil {
		return err
	}
	return tx.exec(`INSERT INTO blob_contents (workspace_id, hash, links, data, object, object_size) VALUES ($1, $2, $3, $4, $5, $6)`,
		tx.tenant, p.hash[:], links, data, object, len(p.data)-len(data))
}

// link counts one more or one fewer reference to a blob.
func (tx *Tx) link(hash []byte, change int) error {
	var refs int64
	err := tx.row(`UPDATE blobs SET refs = refs + $3, holder = '' WHERE workspace_id = $1 AND hash = $2 RETURNING refs`,
		tx.tenant, hash, change).scan(&refs)
	if errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%w: %x", blob.ErrMissing, hash)
	}
	return err
}

func (b blobs) Get(ctx context.Context, h blob.Hash) (found blob.Blob, err error) {
	err = Patiently(ctx, func() error {
		found, err = b.store.View(ctx, b.tenant).Blob(h)
		return err
	})
	return found, err
}

// Blob returns a blob, checked against its hash, or [blob.ErrMissing].
func (v View) Blob(h blob.Hash) (found blob.Blob, err error) {
	var links, data []byte
	var object string
	err = v.row(`SELECT links, data, object FROM blob_contents WHERE workspace_id = $1 AND hash = $2`, v.tenant, h[:]).scan(&links, &data, &object)
	if errors.Is(err, ErrNotFound) {
		return found, fmt.Errorf("%w: %s", blob.ErrMissing, h)
	}
	if err == nil && object != "" {
		data, err = v.download(object)
	}
	if err != nil {
		return found, err
	}
	for link := range slices.Chunk(links, len(h)) {
		found.Links = append(found.Links, toHash(link))
	}
	if found.Data, err = decompressor().DecodeAll(data, nil); err != nil || found.Hash() != h {
		return blob.Blob{}, fmt.Errorf("blob %s is damaged in storage; restore a backup", h)
	}
	return found, nil
}

func toHash(raw []byte) (h blob.Hash) {
	copy(h[:], raw)
	return h
}

// Collect removes abandoned drafts, what is in the trash, expired files and receipts,
// and every blob that nothing links to or holds. It then scrubs whatever has been
// deleted from the database's files. It may leave some of this to the next call.
func (s *Store) Collect(ctx context.Context) error {
	removePartials(s.dir)
	defer s.refillSpare()
	return errors.Join(
		s.collectDrafts(ctx),
		s.collectTrash(ctx),
		s.collectReceipts(ctx),
		s.collectFiles(ctx),
		s.collectBlobs(ctx),
		s.collectObjects(ctx),
		s.measureObjects(ctx),
		s.mergeShards(ctx),
		s.forgetNodes(ctx),
		s.health.note(s.scrubber.run(ctx, s.engine)),
	)
}

func (s *Store) collectBlobs(ctx context.Context) error {
	return s.collectEach(ctx, `SELECT workspace_id, hash FROM blobs WHERE refs = 0 AND holder = '' LIMIT $1`, blobsPerWrite, (*Tx).collect)
}

// collectEach passes the keys that a query finds to remove, one tenant at a time, until the
// query finds no more.
func (s *Store) collectEach(ctx context.Context, query string, limit int, remove func(tx *Tx, keys []string) error) error {
	for {
		garbage := map[string][]string{} // by tenant
		err := s.View(ctx, "").each(query, []any{limit},
			func(rows *sql.Rows) error {
				var tenant, key string
				err := rows.Scan(&tenant, &key)
				garbage[tenant] = append(garbage[tenant], key)
				return err
			})
		if err != nil || len(garbage) == 0 {
			return err
		}
		for tenant, keys := range garbage {
			if err := s.removeStep(ctx, tenant, func(tx *Tx, _ bool) error { return remove(tx, keys) }); err != nil {
				return err
			}
		}
	}
}

// collect removes some of the blobs that are still unreferenced.
func (tx *Tx) collect(hashes []string) error {
	if err := tx.lockBlobs(); err != nil {
		return err
	}
	tx.erase()
	size := 0
	for _, key := range hashes {
		hash := []byte(key)
		var links []byte
		var length int
		var object string
		deleted, err := tx.changes(`DELETE FROM blobs WHERE workspace_id = $1 AND hash = $2 AND refs = 0 AND holder = ''`, tx.tenant, hash)
		if err == nil && deleted == 0 {
			continue // it was put or linked again meanwhile
		}
		if err == nil {
			err = tx.row(`DELETE FROM blob_contents WHERE workspace_id = $1 AND hash = $2 RETURNING links, length(data), object`,
				tx.tenant, hash).scan(&links, &length, &object)
		}
		if err == nil && object != "" {
			err = tx.exec(`INSERT INTO loose_objects (name, due) VALUES ($1, 0)`, object)
		}
		for link := range slices.Chunk(links, len(hash)) {
			err = cmp.Or(err, tx.link(link, -1))
		}
		size += length + len(links)/len(hash)*bytesPerLink + 2*bytesPerRow
		if err != nil || size >= bytesPerStep {
			return err
		}
	}
	return nil
}
