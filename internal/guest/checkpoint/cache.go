package checkpoint

import "github.com/wakeful/wakeful/internal/format/blob"

// Limits on what a workdir caches. Past them, a save requests or sends more blobs.
const (
	cacheBytes = 8 << 20 // the nodes of about 100,000 files
	maxKnown   = 200_000
)

// A cache holds the first nodes of a tree. Nodes are keyed by hash, so the cache can be
// incomplete but never stale.
type cache struct {
	nodes map[blob.Hash]blob.Blob
	bytes int
}

func newCache() *cache { return &cache{nodes: map[blob.Hash]blob.Blob{}} }

// add reports whether the node was new, and there was room for it.
func (c *cache) add(h blob.Hash, node blob.Blob) bool {
	const overhead = 128
	if _, ok := c.nodes[h]; ok || c.bytes >= cacheBytes {
		return false
	}
	c.nodes[h] = node
	c.bytes += overhead + blobSize(node)
	return true
}

// addTree adds as much of a tree as another cache holds.
func (c *cache) addTree(from *cache, root blob.Hash) {
	node, ok := from.nodes[root]
	if !ok || !c.add(root, node) {
		return
	}
	for _, link := range node.Links {
		c.addTree(from, link)
	}
}

// A hashSet holds blobs that the other side is known to have.
type hashSet map[blob.Hash]bool

func (s hashSet) add(h blob.Hash) bool {
	fresh := !s[h] && len(s) < maxKnown
	if fresh {
		s[h] = true
	}
	return fresh
}

// addTree adds the hashes of as much of a tree as a cache holds.
func (s hashSet) addTree(c *cache, root blob.Hash) {
	for _, link := range c.nodes[root].Links {
		if s.add(link) {
			s.addTree(c, link)
		}
	}
}

func blobSize(b blob.Blob) int { return len(b.Data) + len(b.Links)*len(blob.Hash{}) }
