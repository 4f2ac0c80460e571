package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// measureAfter is how many bytes a save sends before it checks that the whole workdir is
// within the limit. A small change avoids that second walk.
const measureAfter = 4 << 20

// monitorFrom is how many entries make a walk slow enough to be worth a [monitor]. By
// default a user has only 128 inotify instances, for all sandboxes and their commands.
const monitorFrom = 1000

// A Workdir is a folder that is saved and restored. It is not safe for
// concurrent use.
type Workdir struct {
	path  string
	cache *cache // of the last tree
	cuts  blob.Cuts
	skip  skipList

	beside       Summary // what else counts toward the limit
	measureFirst bool    // it is likely to be over the limit, so nothing is sent before a check

	monitor       *monitor
	unmonitorable bool // it has more folders than there are watches for
}

// NewWorkdir returns the workdir at a path, which must be a folder itself.
func NewWorkdir(path string) *Workdir { return &Workdir{path: path, cache: newCache()} }

// A Remote is where a workdir is saved to: a [Receiver], or a client of one.
type Remote interface {
	// Get returns a blob of the base.
	Get(Path) (blob.Blob, error)
	// Put takes a blob after all that it links to. It must not keep b.Data.
	Put(b blob.Blob) error
	// Tick is called whenever work has been done. An error ends the save.
	Tick() error
}

// Save sends the parts of the workdir that the tree base lacks, and returns the new tree's
// root. The root is the last blob sent, unless it equals base.
func (w *Workdir) Save(base blob.Hash, to Remote, limit int64) (blob.Hash, error) {
	node, err := w.saveBelowRoot(base, to, limit)
	if err != nil {
		return blob.Hash{}, err
	}
	root := node.Hash()
	if root == base {
		return root, nil
	}
	return root, to.Put(node)
}

var errNoFolder = errors.New("has been removed")

// saveBelowRoot sends all of the new tree but its root, which it returns.
func (w *Workdir) saveBelowRoot(base blob.Hash, to Remote, limit int64) (blob.Blob, error) {
	if w.monitor.unchangedSince(base) {
		node := w.cache.nodes[base]
		if total, _, err := decodeRoot(node); err == nil && total.plus(w.beside).check(limit) == nil {
			return node, nil
		}
		w.monitor.unchangedSince(blob.Hash{}) // readies it for the walk
	}
	top, release, err := cwd.enter(w.path, toList)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return blob.Blob{}, fmt.Errorf("the folder %s %w: %w", w.path, errNoFolder, err)
	}
	if err != nil {
		return blob.Blob{}, fmt.Errorf("open %s: %w", w.path, err)
	}
	defer release()
	s := &saver{Workdir: w, to: to, base: base, limit: limit, began: time.Now(), next: newCache(), links: linkSet{}}
	was, old, err := s.readBase()
	if err == nil && w.measureFirst {
		err = s.measure()
	}
	if err != nil {
		return blob.Blob{}, err
	}
	if w.monitor == nil && !w.unmonitorable && was.Files >= monitorFrom && canMonitor(top) {
		w.monitor = newMonitor(top)
	}
	content, err := s.folder(top, old, 0, w.skip)
	if err != nil {
		return blob.Blob{}, err
	}
	// A workdir that was removed on the host looks empty, and must not be saved as empty.
	if st, err := top.stat("."); err == nil && st.Nlink == 0 {
		return blob.Blob{}, fmt.Errorf("the folder %s %w", w.path, errNoFolder)
	}
	node := encodeRoot(s.total, content)
	root := node.Hash()
	s.next.nodes[root] = node
	w.cache = s.next
	if !s.links.complete() {
		w.monitor.markUnsure()
	}
	w.monitor.walked(root)
	return node, nil
}

// watch has the monitor watch a folder. If no watches are left, it closes the monitor to
// free them all, since commands may need them.
func (w *Workdir) watch(f folder) {
	if !w.monitor.watch(f) {
		w.monitor.close()
		w.monitor = nil
		w.unmonitorable = true
	}
}

// A saver walks a workdir and its base side by side.
type saver struct {
	*Workdir
	to    Remote
	base  blob.Hash
	limit int64
	began time.Time

	next     *cache
	known    hashSet // made when the first change is found
	links    linkSet
	mapped   mappings // found when the first file is read
	chunk    []byte
	total    Summary
	sent     int
	measured bool
}

// readBase returns the base's summary and its top folder.
func (s *saver) readBase() (Summary, ref, error) {
	root := ref{hash: s.base}
	if root.none() {
		return Summary{}, root, nil
	}
	node, err := s.get(root)
	if err != nil {
		return Summary{}, ref{}, err
	}
	summary, top, err := decodeRoot(node)
	return summary, root.child(0, top), err
}

func (s *saver) get(r ref) (blob.Blob, error) {
	if node, ok := s.cache.nodes[r.hash]; ok {
		return node, nil
	}
	node, err := s.to.Get(r.path)
	if err == nil && node.Hash() != r.hash {
		err = errWrongBlob
	}
	return node, err
}

// A diff holds the blobs that the base has for one file or folder.
type diff struct {
	*saver
	had hashSet
}

func (d *diff) getNode(r ref) (blob.Blob, error) {
	d.had.add(r.hash)
	return d.get(r)
}

func (d *diff) putNode(node blob.Blob) (blob.Hash, error) {
	h := node.Hash()
	d.next.add(h, node)
	if d.had[h] {
		return h, nil
	}
	return h, d.send(h, node)
}

func (d *diff) putIndex(height int, links []blob.Hash) (blob.Hash, error) {
	return d.putNode(encodeIndex(height, links))
}

// send sends a blob that the base lacks at this path, unless the base is known to have the
// blob elsewhere, as after a move.
func (s *saver) send(h blob.Hash, b blob.Blob) error {
	if s.known == nil {
		s.known = hashSet{}
		s.known.addTree(s.cache, s.base)
	}
	if s.known[h] {
		return nil
	}
	s.known.add(h)
	s.sent += blobSize(b)
	if s.sent > measureAfter && !s.measured {
		if err := s.measure(); err != nil {
			return err
		}
	}
	return s.to.Put(b)
}

func (s *saver) measure() error {
	s.measured = true
	m := measurer{Summary: s.beside, tick: s.to.Tick, needed: toList, links: linkSet{}}
	return cmp.Or(m.folder(cwd, s.path, 0, s.skip), m.check(s.limit))
}

// admit fails if one more entry would exceed the limit. The error gives the whole workdir's
// size.
func (s *saver) admit(size int64) error {
	total := s.total.plus(s.beside)
	total.count(size)
	if err := total.check(s.limit); err != nil {
		return cmp.Or(s.measure(), err)
	}
	return nil
}

func (s *saver) folder(f folder, old ref, depth int, skip skipList) (blob.Hash, error) {
	if depth > maxDepth {
		return blob.Hash{}, errTooDeep
	}
	s.watch(f)
	d := &diff{saver: s, had: hashSet{}}
	before, err := listingOf(d.getNode, old)
	if err != nil {
		return blob.Hash{}, err
	}
	pages := newPager(d)
	err = f.each(func(name string) error {
		if skip.skips(name) {
			return nil
		}
		was, content, err := before.seek(name)
		if err = cmp.Or(err, s.to.Tick()); err != nil {
			return err
		}
		e, err := s.entry(f, name, was, content, depth, skip[name])
		if errors.Is(err, errUnsettled) {
			e, err = s.entry(f, name, was, content, depth, skip[name])
		}
		if err != nil || e.kind == kindFile && e.stamp == (stamp{}) {
			s.monitor.markUnsure()
		}
		if errors.Is(err, errUnsettled) && was.kind == kindFile {
			e = was
			err = nil
			e.link = 0 // by now the number may be another file's
		}
		if errors.Is(err, errUnsettled) || err == nil && e.kind == 0 {
			return nil
		}
		if err == nil {
			err = s.admit(e.size)
		}
		if err != nil {
			return err
		}
		s.total.count(e.size)
		return pages.add(e)
	})
	if err != nil {
		return blob.Hash{}, err
	}
	return pages.finish()
}

// errUnsettled means that a name exists but changed while it was being read, or cannot be
// opened.
var errUnsettled = errors.New("unsettled")

func readError(name string, err error) error {
	if isChangedErr(err) {
		return errUnsettled
	}
	return fmt.Errorf("read %q: %w", name, err)
}

// entry saves the file, folder or symlink with a name. The entry's kind is zero if there is
// nothing to save.
func (s *saver) entry(f folder, name string, was entry, content ref, depth int, skip skipList) (entry, error) {
	st, err := f.stat(name)
	if errors.Is(err, unix.ENOENT) {
		return entry{}, nil
	}
	if err != nil {
		return entry{}, readError(name, err)
	}
	e := entryOf(name, &st)
	if e.kind == kindFile && s.links.again(&st) {
		e.kind = kindLink
		e.link = st.Ino
		e.size = 0
		e.stamp = stamp{}
	}
	was.link = 0
	if was.kind != e.kind {
		was = entry{}
		content = ref{}
	}
	switch e.kind {
	case kindFile:
		e.content = was.content
		if e != was || e.stamp == (stamp{}) {
			e, err = s.file(f, name, &st, was, content)
		} else {
			s.next.addTree(s.cache, e.content)
		}
		// What was read may be another file, which has taken the name meanwhile.
		if sec, nsec := st.Mtim.Unix(); err == nil && e.sec == sec && e.nsec == nsec && s.links.first(&st) {
			e.link = st.Ino
		}
		return e, err
	case kindSymlink:
		target := make([]byte, maxTarget)
		n, err := unix.Readlinkat(int(f), name, target)
		if err != nil {
			return e, readError(name, err)
		}
		e.target = string(target[:n])
		e.size = int64(n)
	case kindFolder:
		fd, release, err := f.forceOpen(name, &st, openFolder, toList)
		if err != nil {
			return e, readError(name, err)
		}
		defer release()
		e.content, err = s.folder(folder(fd), content, depth+1, skip)
		return e, err
	}
	return e, nil
}
