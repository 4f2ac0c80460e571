package checkpoint

import (
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// A Path leads from a tree's root to one of its blobs, by the position of each
// link. Unlike a hash, it cannot name a blob outside the tree.
type Path []byte

// A ref is a blob's hash and its place in a tree.
type ref struct {
	hash blob.Hash
	path Path
}

func (r ref) none() bool { return r.hash == blob.Hash{} }

func (r ref) child(position int, h blob.Hash) ref {
	return ref{h, append(slices.Clip(r.path), byte(position))}
}

// A getter returns a blob, checked against its hash.
type getter func(ref) (blob.Blob, error)

// A cursor yields the chunks of a file or the pages of a folder, and loads each
// index only when it gets there. The zero cursor yields nothing.
type cursor struct {
	get     getter
	pending []pending // the next is last
}

type pending struct {
	ref
	height int
}

const unknownHeight = -1

// cursorOver returns a cursor over what lies below an index that has been loaded.
func cursorOver(get getter, top ref, index blob.Blob) (*cursor, error) {
	c := &cursor{get: get}
	return c, c.enter(pending{top, unknownHeight}, index)
}

// next returns the next chunk or page, or the zero ref at the end.
func (c *cursor) next() (ref, error) {
	for len(c.pending) > 0 {
		p := c.pending[len(c.pending)-1]
		c.pending = c.pending[:len(c.pending)-1]
		if p.height == 0 {
			if p.none() {
				return ref{}, fmt.Errorf("%w: it has an empty link", errMalformed)
			}
			return p.ref, nil
		}
		index, err := c.get(p.ref)
		if err == nil {
			err = c.enter(p, index)
		}
		if err != nil {
			return ref{}, err
		}
	}
	return ref{}, nil
}

func (c *cursor) enter(p pending, index blob.Blob) error {
	height, err := decodeIndex(index)
	if err != nil {
		return err
	}
	if p.height != unknownHeight && p.height != height {
		return errHeight
	}
	for i, h := range slices.Backward(index.Links) {
		c.pending = append(c.pending, pending{p.child(i, h), height - 1})
	}
	return nil
}

// A listing yields a saved folder's entries in order.
type listing struct {
	pages   cursor
	page    ref
	entries []entry // what is left of the page
	links   int     // how many of the page's links have been consumed
	last    string  // the page's last name
}

func listingOf(get getter, folder ref) (*listing, error) {
	l := &listing{pages: cursor{get: get}}
	if folder.none() {
		return l, nil
	}
	node, err := get(folder)
	if err != nil {
		return nil, err
	}
	if isIndex(node) {
		return l, l.pages.enter(pending{folder, unknownHeight}, node)
	}
	return l, l.loadPage(folder, node)
}

func (l *listing) loadPage(page ref, node blob.Blob) (err error) {
	l.entries, err = decodePage(node, l.last)
	if err == nil {
		l.page = page
		l.links = 0
		l.last = l.entries[len(l.entries)-1].name
	}
	return err
}

// more reports whether there is another entry, and loads it.
func (l *listing) more() (bool, error) {
	if len(l.entries) > 0 {
		return true, nil
	}
	page, err := l.pages.next()
	if err != nil || page.none() {
		return false, err
	}
	node, err := l.pages.get(page)
	if err == nil {
		err = l.loadPage(page, node)
	}
	return err == nil, err
}

// take returns the entry that more has loaded, and its content.
func (l *listing) take() (e entry, content ref) {
	e = l.entries[0]
	l.entries = l.entries[1:]
	if e.content != (blob.Hash{}) {
		content = l.page.child(l.links, e.content)
		l.links++
	}
	return e, content
}

// seek moves past a name and returns its entry, or the zero entry.
func (l *listing) seek(name string) (entry, ref, error) {
	for {
		if more, err := l.more(); !more || l.entries[0].name > name {
			return entry{}, ref{}, err
		}
		e, content := l.take()
		if e.name == name {
			return e, content, nil
		}
	}
}
