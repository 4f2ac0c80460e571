package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// Limits on one batch of blobs for the store.
const (
	batchBlobs = 1024
	batchBytes = 2 << 20
)

// maxPath is the length of the longest [Path]: through a pair, each folder's indexes and page,
// and a file's indexes.
const maxPath = 1 + (maxDepth+2)*(maxHeight+1)

// A budget is the most that an honest transfer of a tree can take.
type budget struct{ blobs, bytes int64 }

func budgetFor(entries, bytes int64) budget {
	// An entry has at most a last chunk and a share of pages and indexes.
	const blobsPerEntry, bytesPerEntry = 4, 512
	bytes = min(bytes, maxSize)
	return budget{16 + entries*blobsPerEntry + 2*bytes/blob.MinChunk, 1<<10 + entries*bytesPerEntry + bytes + bytes>>8}
}

func (b *budget) spend(x blob.Blob) bool {
	b.blobs--
	b.bytes -= int64(blobSize(x))
	return b.blobs >= 0 && b.bytes >= 0
}

// A Receiver is the [Remote] of one save. It does not trust the sender: it enforces the size
// limit, and lets the sender read only the base.
type Receiver struct {
	ctx        context.Context
	store      blob.Store
	base       blob.Hash
	limit      int64
	puts, gets budget

	batch []blob.Blob
	bytes int
	last  blob.Blob

	// The last path asked for, and the links of each blob on the way.
	path  Path
	links [][]blob.Hash
}

// NewReceiver returns a receiver that works until ctx ends.
func NewReceiver(ctx context.Context, base blob.Hash, to blob.Store, limit int64) *Receiver {
	return &Receiver{
		ctx: ctx, store: to, base: base, limit: limit,
		puts: budgetFor(entriesWithin(limit), limit),
		gets: budgetFor(maxEntries, limit), // the base may have been saved under a higher limit
	}
}

// Tick implements [Remote].
func (r *Receiver) Tick() error { return r.ctx.Err() }

var errOutsideBase = errors.New("a blob was asked for that the last checkpoint does not have")

// Get implements [Remote].
func (r *Receiver) Get(path Path) (b blob.Blob, err error) {
	if len(path) > maxPath || r.base == (blob.Hash{}) {
		return b, errOutsideBase
	}
	depth := 0 // of the first blob that has to be loaded
	for depth < min(len(path), len(r.links)) && (depth == 0 || path[depth-1] == r.path[depth-1]) {
		depth++
	}
	r.path = bytes.Clone(path)
	r.links = r.links[:depth]
	for ; depth <= len(path); depth++ {
		h := r.base
		if depth > 0 {
			links, position := r.links[depth-1], int(path[depth-1])
			if position >= len(links) {
				return blob.Blob{}, errOutsideBase
			}
			h = links[position]
		}
		if b, err = r.store.Get(r.ctx, h); err != nil {
			return blob.Blob{}, err
		}
		if !r.gets.spend(b) || len(b.Links) > fanout {
			return blob.Blob{}, errors.New("more was asked for than a checkpoint can hold")
		}
		r.links = append(r.links, b.Links)
	}
	return b, nil
}

// Put implements [Remote].
func (r *Receiver) Put(b blob.Blob) error {
	if len(b.Data) > blob.MaxData || len(b.Links) > fanout {
		return fmt.Errorf("%w: it has a blob of %d bytes and %d links", errMalformed, len(b.Data), len(b.Links))
	}
	if !r.puts.spend(b) {
		return fmt.Errorf("%w: more was sent than a workspace of %s can hold", ErrTooLarge, Size(r.limit))
	}
	r.last = blob.Blob{Links: b.Links, Data: bytes.Clone(b.Data)}
	r.batch = append(r.batch, r.last)
	r.bytes += blobSize(b)
	if len(r.batch) < batchBlobs && r.bytes < batchBytes {
		return nil
	}
	return r.flush()
}

func (r *Receiver) flush() error {
	batch := r.batch
	r.batch = nil
	r.bytes = 0
	if len(batch) == 0 {
		return nil
	}
	return r.store.Put(r.ctx, batch)
}

// Finish returns once the tree that the sender has named is stored.
func (r *Receiver) Finish(root blob.Hash) (_ Summary, err error) {
	node := r.last
	if root == r.base {
		if node, err = r.Get(nil); err != nil {
			return Summary{}, err
		}
	}
	s, err := summarize(node)
	if err == nil && s.Root != root {
		err = errWrongBlob
	}
	if err == nil {
		err = s.check(r.limit)
	}
	if err == nil {
		err = r.flush()
	}
	if err != nil {
		return Summary{}, err
	}
	return s, nil
}
