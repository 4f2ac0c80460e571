package checkpoint

import (
	"context"

	"golang.org/x/sys/unix"
)

// blockSize is the unit in which stat counts blocks.
const blockSize = 512

// Measure returns the room that the folder at path takes on disk and its number
// of entries, and changes nothing. It leaves out what it may not list and what is
// below [maxDepth], and stops at [maxEntries].
func Measure(ctx context.Context, path string) Summary {
	m := measurer{tick: ctx.Err, onDisk: true, links: linkSet{}}
	_ = m.folder(anywhere, path, 0) // what it has counted is a lower bound
	return m.Summary
}

type measurer struct {
	Summary
	tick   func() error
	needed int  // the permissions to lend
	onDisk bool // count blocks, and not what a save would
	links  linkSet
}

func (m *measurer) folder(parent folder, name string, depth int) error {
	if depth > maxDepth {
		if m.onDisk {
			return nil
		}
		return errTooDeep
	}
	f, release, err := parent.enter(name, m.needed)
	if err != nil {
		return unlessChanged(err)
	}
	defer release()
	return f.each(func(name string) error {
		if err := m.tick(); err != nil {
			return err
		}
		st, err := f.stat(name)
		e := entryOf(name, &st)
		if err != nil || e.kind == 0 {
			return unlessChanged(err)
		}
		m.count(m.size(e, &st))
		if m.Files > maxEntries {
			return m.check(maxSize)
		}
		if e.kind == kindFolder {
			return m.folder(f, name, depth+1)
		}
		return nil
	})
}

func (m *measurer) size(e entry, st *unix.Stat_t) int64 {
	if e.kind == kindFile && !m.links.first(st) && m.links.again(st) {
		return 0
	}
	if m.onDisk {
		return st.Blocks * blockSize
	}
	return e.size
}

func unlessChanged(err error) error {
	if changed(err) {
		return nil
	}
	return err
}
