package checkpoint

import (
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// A Pair is a sandbox's workdir and home folder, which are saved as one checkpoint. Each has
// a tree of its own, so that a change in one costs no walk of the other. It is not safe for
// concurrent use.
type Pair struct {
	work *Workdir
	home *Workdir // nil if the sandbox has none

	roots map[blob.Hash]blob.Blob // of the last checkpoint and its base

	// HomeTooLarge is why the last save could not include the home folder's changes, or nil.
	HomeTooLarge error
}

// The positions of a pair's links.
const workLink, homeLink = 0, 1

// NewPair returns the pair of two folders. home may be empty. unsaved lists the paths in the
// home folder that are left out.
func NewPair(workdir, home string, unsaved []string) *Pair {
	p := &Pair{work: NewWorkdir(workdir)}
	if home != "" {
		p.home = NewWorkdir(home)
		p.home.skip = newSkipList(unsaved)
	}
	return p
}

// Save is [Workdir.Save] for both folders. The home folder has the room that the workdir
// leaves, and never keeps the workdir from being saved.
func (p *Pair) Save(base blob.Hash, to Remote, limit int64) (blob.Hash, error) {
	oldWork, oldHome, err := p.split(base, to)
	if err != nil {
		return blob.Hash{}, err
	}
	workRemote := to
	if oldWork.Root != base {
		workRemote = subtreeRemote{to, workLink}
	}
	node, err := p.work.saveBelowRoot(oldWork.Root, workRemote, limit)
	if err != nil {
		return blob.Hash{}, err
	}
	work, _, err := decodeRoot(node)
	if err != nil {
		return blob.Hash{}, err
	}
	home, err := p.saveHome(oldHome, work, subtreeRemote{to, homeLink}, limit)
	if err != nil {
		return blob.Hash{}, err
	}
	// With no home folder to save, the checkpoint is the workdir's tree, which older releases read too.
	if home.Files > 0 {
		if work.Root != oldWork.Root {
			if err := to.Put(node); err != nil {
				return blob.Hash{}, err
			}
		}
		node = encodePair(work, home)
	}
	root := node.Hash()
	p.roots[root] = node
	if root == base {
		return root, nil
	}
	return root, to.Put(node)
}

// split returns the trees of a checkpoint's two folders. It is zero for a folder that has none.
func (p *Pair) split(root blob.Hash, from Remote) (work, home Summary, err error) {
	node, known := p.roots[root]
	p.roots = map[blob.Hash]blob.Blob{}
	if root == (blob.Hash{}) {
		return work, home, nil
	}
	if !known {
		if node, err = from.Get(nil); err != nil {
			return work, home, err
		}
		if node.Hash() != root {
			return work, home, errWrongBlob
		}
	}
	p.roots[root] = node
	if isPair(node) {
		return decodePair(node)
	}
	p.work.cache.nodes[root] = node
	return Summary{Root: root}, home, nil
}

// saveHome returns the home folder's new tree. If there is no such folder or no room for it,
// saveHome returns the old tree as long as that fits.
func (p *Pair) saveHome(old, work Summary, to Remote, limit int64) (Summary, error) {
	kept := old
	if work.plus(old).check(limit) != nil {
		kept = Summary{}
	}
	if p.home == nil {
		return kept, nil
	}
	p.home.beside = work
	p.home.measureFirst = p.HomeTooLarge != nil
	node, err := p.home.saveBelowRoot(old.Root, to, limit)
	if errors.Is(err, ErrTooLarge) {
		p.HomeTooLarge = err
		return kept, nil
	}
	if errors.Is(err, errNoFolder) {
		return kept, nil
	}
	if err != nil {
		return Summary{}, fmt.Errorf("the home folder: %w", err)
	}
	p.HomeTooLarge = nil
	home, _, err := decodeRoot(node)
	if err != nil || home.Files == 0 || home.Root == old.Root {
		return home, err
	}
	return home, to.Put(node)
}

// Restore is [Workdir.Restore] for both folders. It leaves the home folder as it is if the
// checkpoint has none, as is true of all that older releases took.
func (p *Pair) Restore(root blob.Hash, next func() (blob.Blob, error)) error {
	if root == (blob.Hash{}) {
		return p.work.Restore(root, next)
	}
	node, err := next()
	if err != nil {
		return err
	}
	if node.Hash() != root {
		return errWrongBlob
	}
	p.roots = map[blob.Hash]blob.Blob{root: node}
	if !isPair(node) {
		return p.work.Restore(root, unread(node, next))
	}
	work, home, err := decodePair(node)
	if err != nil {
		return err
	}
	if err := p.work.restorePart(work, next); err != nil || p.home == nil {
		return err
	}
	if err := p.home.restorePart(home, next); err != nil {
		return fmt.Errorf("the home folder: %w", err)
	}
	return nil
}

// restorePart restores one tree of a pair, if it is of the size that the pair says.
func (w *Workdir) restorePart(want Summary, next func() (blob.Blob, error)) error {
	node, err := next()
	if err != nil {
		return err
	}
	if err := checkPart(node, want); err != nil {
		return err
	}
	return w.Restore(want.Root, unread(node, next))
}

func checkPart(node blob.Blob, want Summary) error {
	got, _, err := decodeRoot(node)
	if err == nil && got != want {
		return fmt.Errorf("%w: a folder is not of the size that it says", errMalformed)
	}
	return err
}

// unread puts a blob back in front of a stream.
func unread(first blob.Blob, next func() (blob.Blob, error)) func() (blob.Blob, error) {
	taken := false
	return func() (blob.Blob, error) {
		if taken {
			return next()
		}
		taken = true
		return first, nil
	}
}

// A subtreeRemote is a remote whose base is one link of another's.
type subtreeRemote struct {
	Remote
	link byte
}

func (r subtreeRemote) Get(path Path) (blob.Blob, error) {
	return r.Remote.Get(append(Path{r.link}, path...))
}
