package checkpoint

import (
	"fmt"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// maxHeld bounds the total size of the blobs on the path from a root to any blob.
const maxHeld = 64 << 20

// Walk passes the blobs of some trees to send, each after those that it links
// to. Its memory is bounded, so very large trees may have a blob sent twice.
func Walk(roots []blob.Root, get func(blob.Hash) (blob.Blob, error), send func(blob.Hash, blob.Blob) error) error {
	// Two caches, so that a flood of chunks does not evict whole folders.
	nodes, leaves := map[blob.Hash]bool{}, map[blob.Hash]bool{}
	var visit func(h blob.Hash, depth, held int) error
	visit = func(h blob.Hash, depth, held int) error {
		if nodes[h] || leaves[h] {
			return nil
		}
		b, err := get(h)
		if err != nil {
			return err
		}
		held += blobSize(b)
		if depth > maxPath || held > maxHeld {
			return fmt.Errorf("%w: it nests too deep", errMalformed)
		}
		for _, link := range b.Links {
			if err := visit(link, depth+1, held); err != nil {
				return err
			}
		}
		if len(b.Links) > 0 {
			remember(nodes, h, true)
		} else {
			remember(leaves, h, true)
		}
		return send(h, b)
	}
	for _, root := range roots {
		if err := visit(root.Hash, 0, 0); err != nil {
			return err
		}
	}
	return nil
}
