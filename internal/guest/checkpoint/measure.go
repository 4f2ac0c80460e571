package checkpoint

import (
	"context"

	"golang.org/x/sys/unix"
)

// blockSize is the unit in which stat counts blocks.
const blockSize = 512

// Measure returns the disk usage and the number of entries of the folder at path, and
// changes nothing. It skips what it may not list and what is deeper than [maxDepth], and
// stops at [maxEntries].
func Measure(ctx context.Context, path string) Summary {
	m := measurer{tick: ctx.Err, onDisk: true, links: linkSet{}}
	_ = m.folder(cwd, path, 0, nil) // after an error the count is still a lower bound
	return m.Summary
}

type measurer struct {
	Summary
	tick   func() error
	needed int  // the permissions to grant temporarily
	onDisk bool // count disk blocks, and not the sizes that a save counts
	links  linkSet
}

func (m *measurer) folder(parent folder, name string, depth int, skip skipList) error {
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
		if skip.skips(name) {
			return nil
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
			return m.folder(f, name, depth+1, skip[name])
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
	if isChangedErr(err) {
		return nil
	}
	return err
}
