package store

import (
	"context"
	"io"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// Limits on read-ahead from a bucket. Chunks are small, so fetching them one at a time would
// limit a download to one chunk per round trip.
const (
	aheadBytes = 1 << 20 // estimated from the size of the last chunks
	aheadBlobs = 10
)

// Open returns a content's bytes. If its owner is deleted meanwhile, a read may
// fail with [blob.ErrMissing].
func (v View) Open(c Content) io.Reader {
	return &contentReader{view: v, next: []*unreadBlob{{hash: c.root}}, ahead: aheadBlobs}
}

type contentReader struct {
	view  View
	data  []byte // the unread part of the current chunk
	next  []*unreadBlob
	ahead int // how many blobs to load at once
}

type unreadBlob struct {
	blob.Blob
	hash   blob.Hash
	loaded bool
}

func (r *contentReader) Read(p []byte) (int, error) {
	for len(r.data) == 0 {
		if len(r.next) == 0 {
			return 0, io.EOF
		}
		b := r.next[0]
		if !b.loaded {
			if err := r.load(); err != nil {
				return 0, err
			}
		}
		r.data = b.Data
		r.next[0] = nil // so that the chunk goes once it has been read
		r.next = r.next[1:]
		if len(b.Links) > 0 {
			below := make([]*unreadBlob, len(b.Links))
			for i, h := range b.Links {
				below[i] = &unreadBlob{hash: h}
			}
			r.next = append(below, r.next...)
		}
	}
	n := copy(p, r.data)
	r.data = r.data[n:]
	return n, nil
}

// load loads the next blob, and reads ahead if there is a bucket. It does not read ahead in
// a transaction, which can run only one query at a time.
func (r *contentReader) load() error {
	if r.view.store.bucket == nil || r.view.writing {
		return r.next[0].load(r.view)
	}
	batch := r.next[:min(len(r.next), r.ahead)]
	err := inParallel(r.view.ctx, batch, func(ctx context.Context, b *unreadBlob) error {
		view := r.view
		view.ctx = ctx
		return b.load(view)
	})
	size := 0
	for _, b := range batch {
		size += len(b.Data)
	}
	if size > 0 {
		r.ahead = min(1+aheadBytes*len(batch)/size, aheadBlobs)
	}
	return err
}

func (b *unreadBlob) load(from View) (err error) {
	if !b.loaded {
		b.Blob, err = from.Blob(b.hash)
		b.loaded = err == nil
	}
	return err
}
