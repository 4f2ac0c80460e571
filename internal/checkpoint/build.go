package checkpoint

import (
	"crypto/sha256"

	"github.com/wakeful/wakeful/internal/blob"
)

// A pager makes a folder of entries that come in order. Its pages end where a
// name's hash says so.
type pager struct {
	diff  *diff
	index blob.Indexer
	page  []entry
}

func newPager(d *diff) *pager { return &pager{diff: d, index: blob.Indexer{Put: d.putIndex}} }

func (p *pager) add(e entry) error {
	p.page = append(p.page, e)
	rank := blob.Hash(sha256.Sum256([]byte(e.name))).Rank()
	if blob.EndsRun(len(p.page), rank) {
		return p.flush(rank - 1)
	}
	return nil
}

func (p *pager) flush(rank int) error {
	h, err := p.diff.putNode(encodePage(p.page))
	if err != nil {
		return err
	}
	p.page = p.page[:0]
	return p.index.Add(h, rank)
}

func (p *pager) finish() (blob.Hash, error) {
	if len(p.page) > 0 {
		if err := p.flush(0); err != nil {
			return blob.Hash{}, err
		}
	}
	return p.index.Finish()
}

// A fileBuilder makes a file's content of its bytes, and sends the chunks that
// the file did not have in the base.
type fileBuilder struct {
	diff     *diff
	splitter *blob.Splitter
	index    blob.Indexer

	old      ref
	unlisted bool // old may be an index, whose chunks are not yet in diff.had
}

func newFileBuilder(s *saver, old ref, oldSize int64) *fileBuilder {
	d := &diff{saver: s, had: hashSet{}}
	b := &fileBuilder{diff: d, index: blob.Indexer{Put: d.putIndex}, old: old, unlisted: oldSize > blob.MinChunk}
	b.splitter = blob.NewSplitter(func(data []byte) error {
		chunk := blob.Blob{Data: data}
		return b.addChunk(chunk.Hash(), chunk)
	})
	return b
}

// addZeros adds a whole block of zeros as a chunk of its own, which a restore makes a hole.
func (b *fileBuilder) addZeros() error {
	if err := b.splitter.Flush(); err != nil {
		return err
	}
	chunk, h := zeros()
	return b.addChunk(h, chunk)
}

func (b *fileBuilder) addChunk(h blob.Hash, chunk blob.Blob) error {
	if h != b.old.hash {
		if err := b.listOld(); err != nil {
			return err
		}
		if !b.diff.had[h] {
			if err := b.diff.send(h, chunk); err != nil {
				return err
			}
		}
	}
	return b.index.Add(h, h.Rank())
}

// listOld notes all of the old content's chunks, since any of them may have moved.
func (b *fileBuilder) listOld() error {
	if !b.unlisted {
		return nil
	}
	b.unlisted = false
	top, err := b.diff.getNode(b.old)
	if err != nil || len(top.Links) == 0 {
		return err
	}
	chunks, err := cursorOver(b.diff.getNode, b.old, top)
	if err != nil {
		return err
	}
	for {
		chunk, err := chunks.next()
		if err != nil || chunk.none() {
			return err
		}
		b.diff.had.add(chunk.hash)
	}
}

func (b *fileBuilder) finish() (blob.Hash, error) {
	if err := b.splitter.Flush(); err != nil {
		return blob.Hash{}, err
	}
	return b.index.Finish()
}
