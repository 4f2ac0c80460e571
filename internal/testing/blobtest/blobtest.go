// Package blobtest has a store of blobs for tests that may not reach a database.
package blobtest

import (
	"context"
	"fmt"
	"sync"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// A Store is a [blob.Store] in memory. The zero Store is empty.
type Store struct {
	blobs sync.Map

	mu   sync.Mutex
	puts []blob.Blob
}

// Put implements [blob.Store].
func (s *Store) Put(ctx context.Context, blobs []blob.Blob) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range blobs {
		for _, link := range b.Links {
			if _, err := s.Get(ctx, link); err != nil {
				return err
			}
		}
		s.blobs.Store(b.Hash(), b)
		s.puts = append(s.puts, b)
	}
	return nil
}

// Get implements [blob.Store].
func (s *Store) Get(_ context.Context, h blob.Hash) (blob.Blob, error) {
	if b, ok := s.blobs.Load(h); ok {
		return b.(blob.Blob), nil
	}
	return blob.Blob{}, fmt.Errorf("%w: %s", blob.ErrMissing, h)
}

// Received returns how much has been put since it was last called.
func (s *Store) Received() (blobs, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.puts {
		bytes += len(b.Data) + len(b.Links)*len(blob.Hash{})
	}
	blobs = len(s.puts)
	s.puts = nil
	return blobs, bytes
}
