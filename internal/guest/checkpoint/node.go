package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// A tree is made of chunks, which are a file's bytes as they are, and of nodes.
// A node's data is the version, its type, and then these, with numbers as
// varints and text after its length:
//
//	pair   entries, bytes  of the workdir and then of the home folder; links to their roots
//	root   entries, bytes  links to the top folder, unless that is empty
//	index  height          links to indexes one lower or, at 1, to chunks or pages
//	page   entries         links to the content of each that has any, in order
//
// An entry is its kind, name, mode and modification time, and then a file's size
// and stamp, a symlink's target, or whether a folder has entries. A file with
// several names is saved under the first, as a linked file, which has a number
// before its size. Each later name is a link, which has only that number.
//
// A file's content is its one chunk, which has no links, or an index. Its chunks
// may have any sizes, within [maxChunk] and [maxChunksFor].
//
// A root has the version of the whole tree. In version 1, every chunk but a file's
// last had the size [maxChunk], so such a tree reads as one of version 2. Indexes
// and pages have not changed, and trees of both versions share them.
//
// Version 3 added the pair, which is the only node to have that version. A checkpoint
// begins with a pair if it holds a home folder, and otherwise with the workdir's root.
//
// Stored trees must open for ever: change none of this without a new version.
const (
	pairVersion = 3
	version     = 2 // of roots
	nodeVersion = 1 // of indexes and pages

	typePair  = '2'
	typeRoot  = 'r'
	typeIndex = 'i'
	typePage  = 'p'

	kindFile    = 'f'
	kindFolder  = 'd'
	kindSymlink = 'l'
	kindLink    = 'h'
	kindLinked  = 'F' // only in a page: an entry has kindFile and a link

	maxChunk  = 1 << 20
	fanout    = blob.Fanout // the most entries of a page, or links of an index
	maxHeight = 8
	maxName   = 255
	maxTarget = 4095
	maxSize   = 1 << 60
	modeBits  = 0o7777
)

var (
	errMalformed = errors.New("the checkpoint is malformed")
	errVersion   = errors.New("upgrade it")
	errWrongBlob = errors.New("a blob is not the one that its tree names")

	// A [Verifier] must return these errors wherever a restore would.
	errHoldsMore  = fmt.Errorf("%w: it holds more than it says", errMalformed)
	errHoldsLess  = fmt.Errorf("%w: it holds less than it says", errMalformed)
	errFileSize   = fmt.Errorf("%w: it has a file of the wrong size", errMalformed)
	errChunkSize  = fmt.Errorf("%w: it has a chunk of the wrong size", errMalformed)
	errManyChunks = fmt.Errorf("%w: it has a file of too many chunks", errMalformed)
	errHeight     = fmt.Errorf("%w: it has an index of the wrong height", errMalformed)
	errBadLink    = fmt.Errorf("%w: it has a link to no file, or to two", errMalformed)
)

// maxChunksFor bounds the chunks of a file, so that its size bounds the work of restoring it.
func maxChunksFor(size int64) int64 { return 1 + size/blob.MinChunk }

// checkChunk fails if a blob cannot be a file's chunk.
func checkChunk(b blob.Blob) error {
	if len(b.Links) > 0 || len(b.Data) == 0 || len(b.Data) > maxChunk {
		return errChunkSize
	}
	return nil
}

type entry struct {
	kind      byte
	name      string
	mode      uint32
	sec, nsec int64 // when it was modified
	size      int64 // of a file, or of a symlink's target
	stamp     stamp
	target    string
	link      uint64    // the number that a file's names share, or zero
	content   blob.Hash // zero if a file or folder is empty
}

// A stamp shows, with the size and modification time, that a file has not changed since it
// was read. A file with the zero stamp must be read again.
type stamp struct {
	changed int64
	inode   uint64
}

func encodeRoot(s Summary, top blob.Hash) blob.Blob {
	b := blob.Blob{Data: binary.AppendVarint(binary.AppendVarint([]byte{version, typeRoot}, s.Files), s.Bytes)}
	if top != (blob.Hash{}) {
		b.Links = []blob.Hash{top}
	}
	return b
}

func encodePair(work, home Summary) blob.Blob {
	b := blob.Blob{Data: []byte{pairVersion, typePair}}
	for _, part := range []Summary{work, home} {
		b.Data = binary.AppendVarint(b.Data, part.Files)
		b.Data = binary.AppendVarint(b.Data, part.Bytes)
		b.Links = append(b.Links, part.Root)
	}
	return b
}

func encodeIndex(height int, links []blob.Hash) blob.Blob {
	return blob.Blob{Links: links, Data: binary.AppendVarint([]byte{nodeVersion, typeIndex}, int64(height))}
}

func encodePage(entries []entry) blob.Blob {
	b := blob.Blob{Data: []byte{nodeVersion, typePage}}
	numbers := func(values ...int64) {
		for _, n := range values {
			b.Data = binary.AppendVarint(b.Data, n)
		}
	}
	text := func(s string) {
		numbers(int64(len(s)))
		b.Data = append(b.Data, s...)
	}
	for _, e := range entries {
		var links int64
		if e.content != (blob.Hash{}) {
			b.Links = append(b.Links, e.content)
			links = 1
		}
		kind := e.kind
		if kind == kindFile && e.link != 0 {
			kind = kindLinked
		}
		b.Data = append(b.Data, kind)
		text(e.name)
		numbers(int64(e.mode), e.sec, e.nsec)
		if kind == kindLinked || kind == kindLink {
			numbers(int64(e.link))
		}
		switch e.kind {
		case kindFile:
			numbers(e.size, e.stamp.changed, int64(e.stamp.inode))
		case kindSymlink:
			text(e.target)
		case kindFolder:
			numbers(links)
		}
	}
	b.Data = bytes.Clone(b.Data) // drops spare capacity, since pages are cached
	return b
}

// A decoder reads a node. After its first failure it returns zeros.
type decoder struct {
	blob.Blob // what is left
	err       error
}

func decode(b blob.Blob, nodeType byte) *decoder {
	d := &decoder{Blob: b}
	v := d.byte()
	if v > pairVersion {
		d.err = fmt.Errorf("the checkpoint has format %d, and this Wakeful reads up to %d; %w", v, pairVersion, errVersion)
	}
	known := v == nodeVersion || v == version && nodeType == typeRoot
	if nodeType == typePair {
		known = v == pairVersion
	}
	d.require(known, "a node of the wrong version")
	d.require(d.byte() == nodeType, "a node of the wrong type")
	return d
}

func (d *decoder) require(ok bool, otherwise string) bool {
	if !ok && d.err == nil {
		d.err = fmt.Errorf("%w: it has %s", errMalformed, otherwise)
	}
	return d.err == nil
}

func (d *decoder) byte() (c byte) {
	if d.require(len(d.Data) > 0, "a node that is cut short") {
		c = d.Data[0]
		d.Data = d.Data[1:]
	}
	return c
}

func (d *decoder) any() int64 {
	n, size := binary.Varint(d.Data)
	if !d.require(size > 0, "a broken number") {
		return 0
	}
	d.Data = d.Data[size:]
	return n
}

func (d *decoder) number(least, most int64) int64 {
	n := d.any()
	if d.require(least <= n && n <= most, "a number out of range") {
		return n
	}
	return 0
}

func (d *decoder) text(most int64) (s string) {
	n := int(d.number(1, most))
	if d.require(n <= len(d.Data), "text that is cut short") {
		s = string(d.Data[:n])
		d.Data = d.Data[n:]
	}
	d.require(!strings.Contains(s, "\x00"), "text with a zero byte")
	return s
}

func (d *decoder) linkIf(wanted bool) (h blob.Hash) {
	if wanted && d.require(len(d.Links) > 0 && d.Links[0] != h, "too few links") {
		h = d.Links[0]
		d.Links = d.Links[1:]
	}
	return h
}

func (d *decoder) end() error {
	d.require(len(d.Data) == 0 && len(d.Links) == 0, "a node with something left over")
	return d.err
}

func decodeRoot(b blob.Blob) (s Summary, top blob.Hash, err error) {
	d := decode(b, typeRoot)
	s = Summary{Root: b.Hash(), Files: d.number(0, maxEntries), Bytes: d.number(0, maxSize)}
	top = d.linkIf(s.Files > 0)
	return s, top, d.end()
}

func isPair(b blob.Blob) bool { return len(b.Data) > 1 && b.Data[1] == typePair }

func decodePair(b blob.Blob) (work, home Summary, err error) {
	d := decode(b, typePair)
	work = Summary{Files: d.number(0, maxEntries), Bytes: d.number(0, maxSize), Root: d.linkIf(true)}
	home = Summary{Files: d.number(1, maxEntries-work.Files), Bytes: d.number(0, maxSize-work.Bytes), Root: d.linkIf(true)}
	return work, home, d.end()
}

// summarize returns the totals of a checkpoint, from its first node.
func summarize(b blob.Blob) (Summary, error) {
	if !isPair(b) {
		s, _, err := decodeRoot(b)
		return s, err
	}
	work, home, err := decodePair(b)
	total := work.plus(home)
	total.Root = b.Hash()
	return total, err
}

func isIndex(b blob.Blob) bool { return len(b.Data) > 1 && b.Data[1] == typeIndex && len(b.Links) > 0 }

func decodeIndex(b blob.Blob) (height int, err error) {
	d := decode(b, typeIndex)
	height = int(d.number(1, maxHeight))
	d.require(len(d.Links) > 0 && len(d.Links) <= fanout, "an index of the wrong length")
	d.Links = nil
	return height, d.end()
}

// decodePage returns a page's entries, of which there is at least one. Their names are
// single path elements in strictly ascending order, all greater than after.
func decodePage(b blob.Blob, after string) (entries []entry, err error) {
	d := decode(b, typePage)
	for d.require(len(entries) < fanout, "a page that is too long") {
		e := entry{kind: d.byte(), name: d.text(maxName), mode: uint32(d.number(0, modeBits)), sec: d.any(), nsec: d.number(0, 1e9-1)}
		d.require(e.name != "." && e.name != ".." && !strings.Contains(e.name, "/"), "a name that leads elsewhere")
		d.require(e.name > after, "names repeated or out of order")
		if e.kind == kindLinked || e.kind == kindLink {
			e.link = uint64(d.any())
			d.require(e.link != 0, "a link with no number")
		}
		switch e.kind {
		case kindLink:
		case kindFile, kindLinked:
			e.kind = kindFile
			e.size = d.number(0, maxSize)
			e.stamp = stamp{d.any(), uint64(d.any())}
			e.content = d.linkIf(e.size > 0)
		case kindSymlink:
			e.target = d.text(maxTarget)
			e.size = int64(len(e.target))
		case kindFolder:
			e.content = d.linkIf(d.number(0, 1) == 1)
		default:
			d.require(false, "an unknown kind of entry")
		}
		entries = append(entries, e)
		after = e.name
		if len(d.Data) == 0 {
			break
		}
	}
	if err := d.end(); err != nil {
		return nil, err
	}
	return entries, nil
}
