package checkpoint

import (
	"crypto/sha256"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// A pager builds a folder's pages from entries that arrive in order. The hash of an entry's
// name decides where a page ends.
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

// A fileBuilder builds a file's content from its bytes, and sends the chunks that the file
// did not have in the base.
type fileBuilder struct {
	diff     *diff
	splitter *blob.Splitter
	index    blob.Indexer

	old      ref
	oldSize  int64
	unlisted bool        // old may be an index, whose chunks are not yet in diff.had
	oldFirst []blob.Hash // the first of those chunks, one for each block of the old file

	kept     int  // how many leading blocks have matched an old chunk
	diverged bool // a block has failed to match
}

func newFileBuilder(s *saver, old ref, oldSize int64) *fileBuilder {
	d := &diff{saver: s, had: hashSet{}}
	b := &fileBuilder{diff: d, index: blob.Indexer{Put: d.putIndex}, old: old, oldSize: oldSize}
	b.unlisted = oldSize > blob.MinChunk
	b.diverged = !b.unlisted // so small a file is one chunk in either version
	b.splitter = blob.NewSplitter(&s.cuts, func(h blob.Hash, data []byte) error {
		return b.addChunk(h, blob.Blob{Data: data})
	})
	return b
}

// add adds the file's next block.
func (b *fileBuilder) add(block []byte) error {
	if !b.diverged {
		h := blob.Blob{Data: block}.Hash()
		kept, err := b.keep(h)
		if kept || err != nil {
			return err
		}
	}
	_, err := b.splitter.Write(block)
	return err
}

// keep adds a block as one chunk, if it and all earlier blocks match the old content's
// chunks. Version 1 cut files into fixed blocks, and cutting them anew would store the whole
// file again.
func (b *fileBuilder) keep(h blob.Hash) (bool, error) {
	if b.diverged {
		return false, nil
	}
	isOld := b.kept == 0 && h == b.old.hash
	if !isOld {
		if err := b.listOld(); err != nil {
			return false, err
		}
		isOld = b.kept < len(b.oldFirst) && h == b.oldFirst[b.kept]
	}
	if !isOld {
		b.diverged = true
		return false, nil
	}
	b.kept++
	return true, b.index.Add(h, h.Rank())
}

// addZeros adds a whole block of zeros as a chunk of its own, which a restore turns into a
// hole.
func (b *fileBuilder) addZeros() error {
	chunk, h := zeros()
	kept, err := b.keep(h)
	if kept || err != nil {
		return err
	}
	if err := b.splitter.Flush(); err != nil {
		return err
	}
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
		if int64(len(b.oldFirst))*maxChunk < b.oldSize {
			b.oldFirst = append(b.oldFirst, chunk.hash)
		}
	}
}

func (b *fileBuilder) finish() (blob.Hash, error) {
	if err := b.splitter.Flush(); err != nil {
		return blob.Hash{}, err
	}
	return b.index.Finish()
}
