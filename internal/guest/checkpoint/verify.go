package checkpoint

import (
	"cmp"
	"context"
	"errors"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// maxRemembered bounds each cache of what has been verified or walked.
const maxRemembered = 1 << 17

// remember adds to a cache, and clears it first if it is full.
func remember[K comparable, V any](memory map[K]V, key K, value V) {
	if len(memory) >= maxRemembered {
		clear(memory)
	}
	memory[key] = value
}

// Refused reports whether an error is a tree's fault, and not a store's.
func Refused(err error) bool {
	return errors.Is(err, errMalformed) || errors.Is(err, errVersion) || errors.Is(err, ErrTooLarge) || errors.Is(err, blob.ErrMissing)
}

// A Verifier checks, without touching a file, that trees from elsewhere would restore. Blobs
// that the trees share are read only once.
type Verifier struct {
	ctx   context.Context
	get   getter
	limit int64

	folders map[blob.Hash]subtree
	spans   map[blob.Hash]span

	left   Summary         // what the current tree's root has yet to account for
	linked map[uint64]bool // the link numbers of its hard-linked files
	links  int             // how many entries with a link number have been seen
}

type subtree struct {
	files, bytes int64
	height       int // of the folders in it
}

// A span is the part of a file that a chunk or an index stands for.
type span struct {
	bytes, chunks int64
	height        int // zero for a chunk
}

// NewVerifier returns a verifier of workdirs of up to limit bytes.
func NewVerifier(ctx context.Context, limit int64, get func(blob.Hash) (blob.Blob, error)) *Verifier {
	return &Verifier{
		ctx: ctx, limit: limit, get: func(r ref) (blob.Blob, error) { return get(r.hash) },
		folders: map[blob.Hash]subtree{}, spans: map[blob.Hash]span{},
	}
}

// Verify checks one checkpoint.
func (v *Verifier) Verify(root blob.Hash) error {
	node, err := v.get(ref{hash: root})
	if err != nil {
		return err
	}
	if !isPair(node) {
		return v.tree(node)
	}
	work, home, err := decodePair(node)
	if err = cmp.Or(err, work.plus(home).check(v.limit)); err != nil {
		return err
	}
	for _, part := range []Summary{work, home} {
		node, err := v.get(ref{hash: part.Root})
		if err != nil {
			return err
		}
		if err := checkPart(node, part); err != nil {
			return err
		}
		if err := v.tree(node); err != nil {
			return err
		}
	}
	return nil
}

func (v *Verifier) tree(node blob.Blob) (err error) {
	var top ref
	if v.left, top.hash, err = decodeRoot(node); err != nil {
		return err
	}
	if err := v.left.check(v.limit); err != nil {
		return err
	}
	v.linked = map[uint64]bool{}
	if _, err := v.folder(top, 0); err != nil {
		return err
	}
	if v.left.Files != 0 || v.left.Bytes != 0 {
		return errHoldsLess
	}
	return nil
}

func (v *Verifier) spend(files, bytes int64) error {
	v.left.Files -= files
	v.left.Bytes -= bytes
	if v.left.Files < 0 || v.left.Bytes < 0 {
		return errHoldsMore
	}
	return v.ctx.Err()
}

func (v *Verifier) folder(folder ref, depth int) (height int, err error) {
	known, ok := v.folders[folder.hash]
	if depth+known.height > maxDepth {
		return 0, errTooDeep
	}
	if ok {
		return known.height, v.spend(known.files, known.bytes)
	}
	before := v.left
	links := v.links
	height, err = v.entries(folder, depth)
	// A folder with hard links is not cached: their validity depends on the rest of the tree.
	if err == nil && v.links == links {
		remember(v.folders, folder.hash, subtree{before.Files - v.left.Files, before.Bytes - v.left.Bytes, height})
	}
	return height, err
}

func (v *Verifier) entries(folder ref, depth int) (height int, err error) {
	entries, err := listingOf(v.get, folder)
	if err != nil {
		return 0, err
	}
	for {
		if more, err := entries.more(); !more {
			return height, err
		}
		e, inside := entries.take()
		if err := errors.Join(v.spend(1, e.size), v.link(e)); err != nil {
			return 0, err
		}
		switch e.kind {
		case kindFolder:
			var below int
			below, err = v.folder(inside, depth+1)
			height = max(height, below+1)
		case kindFile:
			err = v.file(inside, e.size)
		}
		if err != nil {
			return 0, err
		}
	}
}

func (v *Verifier) link(e entry) error {
	if e.link == 0 {
		return nil
	}
	if v.linked[e.link] != (e.kind == kindLink) {
		return errBadLink
	}
	v.linked[e.link] = true
	v.links++
	return nil
}

func (v *Verifier) file(content ref, size int64) error {
	if content.none() {
		return nil
	}
	whole, err := v.span(content.hash, maxHeight)
	switch {
	case err != nil:
		return err
	case whole.bytes != size:
		return errFileSize
	case whole.chunks > maxChunksFor(size):
		return errManyChunks
	}
	return nil
}

// span measures a chunk, or an index no higher than highest. Each blob is read once, so the
// work depends on the number of blobs, and not on the sizes that they claim.
func (v *Verifier) span(h blob.Hash, highest int) (span, error) {
	if known, ok := v.spans[h]; ok {
		return known, nil
	}
	b, err := v.get(ref{hash: h})
	if err != nil {
		return span{}, err
	}
	s := span{bytes: int64(len(b.Data)), chunks: 1}
	if len(b.Links) == 0 {
		err = checkChunk(b)
	} else {
		s, err = v.index(b, highest)
	}
	if err != nil {
		return span{}, err
	}
	remember(v.spans, h, s)
	return s, v.ctx.Err()
}

func (v *Verifier) index(index blob.Blob, highest int) (span, error) {
	height, err := decodeIndex(index)
	if err != nil {
		return span{}, err
	}
	if height > highest {
		return span{}, errHeight
	}
	sum := span{height: height}
	for _, link := range index.Links {
		part, err := v.span(link, height-1)
		if err != nil {
			return span{}, err
		}
		if part.height != height-1 {
			return span{}, errHeight
		}
		sum.bytes += part.bytes
		sum.chunks += part.chunks
		if sum.bytes > maxSize { // checked at each step, so that neither sum can overflow
			return span{}, errFileSize
		}
	}
	return sum, nil
}
