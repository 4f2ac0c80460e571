package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/testing/blobtest"
)

func (r *rig) blob(h blob.Hash) (blob.Blob, error) { return r.store.Get(r.Context(), h) }

func (r *rig) verifier() *Verifier { return NewVerifier(r.Context(), r.limit, r.blob) }

func TestWhatTreesShareIsWalkedAndVerifiedOnce(t *testing.T) {
	r := newRig(t)
	for i := range 300 {
		r.write(fmt.Sprint("many/", i), noise(uint64(i), 10))
	}
	r.write("linked/big", noise(1, 2*maxChunk+1))
	must(t, os.Link(r.at("linked/big"), r.at("link")))
	var roots []blob.Root
	for turn := range 10 {
		r.write("changing", noise(uint64(turn), 20))
		r.save()
		roots = append(roots, blob.Root{Turn: turn, Hash: r.root})
	}

	var copied blobtest.Store // which refuses a blob ahead of its links
	sent := map[blob.Hash]bool{}
	must(t, Walk(roots, r.blob, func(h blob.Hash, b blob.Blob) error {
		if sent[h] {
			t.Errorf("%s was sent twice", h)
		}
		sent[h] = true
		return copied.Put(t.Context(), []blob.Blob{b})
	}))
	reads := 0
	v := NewVerifier(t.Context(), r.limit, func(h blob.Hash) (blob.Blob, error) {
		reads++
		return copied.Get(t.Context(), h)
	})
	for _, root := range roots {
		must(t, v.Verify(root.Hash))
	}
	if reads > len(sent)+len(roots) { // a folder with a hard link is read for each tree
		t.Errorf("%d reads of %d blobs", reads, len(sent))
	}
	if err := NewVerifier(t.Context(), maxChunk, r.blob).Verify(r.root); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a tree over the limit gave %v", err)
	}
}

func TestAVerifiedFolderStillCountsAsDeepAsItIs(t *testing.T) {
	r := newRig(t)
	v := r.verifier()
	var top blob.Hash
	for depth := int64(1); depth <= maxDepth+1; depth++ {
		top = r.page(entry{kind: kindFolder, name: "a", content: top})
		if err := v.Verify(r.put(encodeRoot(Summary{Files: depth}, top))); (err != nil) != (depth > maxDepth) {
			t.Fatalf("a depth of %d gave %v", depth, err)
		}
	}
}
