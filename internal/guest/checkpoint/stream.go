package checkpoint

import (
	"context"
	"sync"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// Limits on reading ahead: within one node's links, and in all.
const (
	aheadPerNode = 4
	aheadPerList = 16 // of chunks or pages, which are small and lead to little more
	aheadInAll   = 32
)

// Stream passes a tree's blobs to send, each before those that it links to and
// as often as it is linked to. It stops a tree that expands to more than its
// root says.
func Stream(ctx context.Context, root blob.Hash, from blob.Store, send func(blob.Blob) error) error {
	node, err := from.Get(ctx, root)
	if err != nil {
		return err
	}
	total, err := summarize(node)
	if err != nil {
		return err
	}
	s := &streamer{from: from, send: send, left: budgetFor(total.Files, total.Bytes)}
	defer s.readers.Wait()
	return s.tree(ctx, node, 0)
}

type streamer struct {
	from    blob.Store
	send    func(blob.Blob) error
	left    budget
	ahead   int
	readers sync.WaitGroup
}

type fetched struct {
	blob.Blob
	err error
}

func (s *streamer) tree(ctx context.Context, b blob.Blob, depth int) error {
	if !s.left.spend(b) || depth > maxPath || len(b.Links) > fanout {
		return errHoldsMore
	}
	if err := s.send(b); err != nil {
		return err
	}
	ahead := aheadPerNode
	if isIndex(b) {
		if height, _ := decodeIndex(b); height == 1 { // the receiver refuses one that is broken
			ahead = aheadPerList
		}
	}
	var queue []chan fetched
	for links := b.Links; len(links)+len(queue) > 0; {
		for len(links) > 0 && (len(queue) == 0 || len(queue) < ahead && s.ahead < aheadInAll) {
			queue = append(queue, s.fetch(ctx, links[0]))
			links = links[1:]
		}
		child := <-queue[0]
		queue = queue[1:]
		s.ahead--
		if child.err != nil {
			return child.err
		}
		if err := s.tree(ctx, child.Blob, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *streamer) fetch(ctx context.Context, h blob.Hash) chan fetched {
	s.ahead++
	result := make(chan fetched, 1)
	s.readers.Go(func() {
		b, err := s.from.Get(ctx, h)
		result <- fetched{b, err}
	})
	return result
}
