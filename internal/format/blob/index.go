package blob

import (
	"encoding/binary"
	"math/bits"
)

const (
	// Fanout is the most links that an [Indexer] gives one index.
	Fanout = 256

	// minRun keeps unlucky hashes from making a node of each item.
	minRun = 4
)

// Rank says how many levels of nodes end after an item with this hash. One item in 64 ends a
// node, and one in 64 of those also ends the node above. The rank depends only on the hash, so
// a change in a long list leaves the list's other nodes as they were.
func (h Hash) Rank() int {
	return min(bits.LeadingZeros32(binary.BigEndian.Uint32(h[:]))/6, 3)
}

// EndsRun reports whether a node of this length ends at an item of this rank.
func EndsRun(length, rank int) bool { return length == Fanout || length >= minRun && rank > 0 }

// An Indexer gathers a list of blobs under as many levels of indexes as it needs.
type Indexer struct {
	// Put stores an index and returns its hash. An index of height 1 links to the list's own
	// blobs.
	Put func(height int, links []Hash) (Hash, error)

	levels [][]Hash // the links of the unfinished index of each height
}

// Add appends a blob to the list.
func (x *Indexer) Add(h Hash, rank int) error { return x.add(0, h, rank) }

func (x *Indexer) add(level int, h Hash, rank int) error {
	if level == len(x.levels) {
		x.levels = append(x.levels, nil)
	}
	x.levels[level] = append(x.levels[level], h)
	if EndsRun(len(x.levels[level]), rank) {
		return x.flush(level, rank-1)
	}
	return nil
}

func (x *Indexer) flush(level, rank int) error {
	h, err := x.Put(level+1, x.levels[level])
	if err != nil {
		return err
	}
	x.levels[level] = nil
	return x.add(level+1, h, rank)
}

// Finish returns the one blob above all that were added, or zero if none were.
func (x *Indexer) Finish() (Hash, error) {
	for level := 0; level < len(x.levels); level++ {
		switch links := x.levels[level]; {
		case len(links) == 1 && level == len(x.levels)-1:
			return links[0], nil
		case len(links) > 0:
			if err := x.flush(level, 0); err != nil {
				return Hash{}, err
			}
		}
	}
	return Hash{}, nil
}
