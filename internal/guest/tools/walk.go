package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/format/gitignore"
)

// Limits that glob and grep share.
const (
	maxListing    = 30_000 // bytes of output
	searchTimeout = 2 * time.Minute
)

// A search is one walk through the files under a root.
type search struct {
	workdir, root string // both resolved

	noIgnore bool
	globs    []string // a name that one of them spells out in full is not ignored
	ignored  examples

	// wants says whether an entry matters to the search, given its path below the root. A
	// directory that does not matter is not entered.
	wants func(relative string, isDir bool) bool

	// visit gets the entries that matter and are not ignored. It may return [fs.SkipDir].
	visit func(path string, e fs.DirEntry) error
}

// search waits until a reader is free and calls f, for no longer than searchTimeout.
func (s *Set) search(ctx context.Context, root string, f func(context.Context, *search) (string, error)) (string, error) {
	if err := s.reading.acquire(ctx); err != nil {
		return "", err
	}
	defer s.reading.release()
	workdir, err := s.resolve(".")
	if err != nil {
		return "", err
	}
	root, err = s.resolve(root)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	at := &search{workdir: workdir, root: root}
	out, err := f(ctx, at)
	if at.ignored.total > 0 {
		out = withNote(out, "Left out because git ignores them: %s. To search one, give it as the path.", &at.ignored)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return withNote(out, "The search was stopped after %v. Narrow the path.", searchTimeout), nil
	}
	return out, err
}

// walk visits what lies under the root, in order of name. It follows no links,
// stays out of .git, /proc and what git ignores, and passes over what it may not list.
func (at *search) walk(ctx context.Context) error {
	var rules *gitignore.Rules
	if !at.noIgnore {
		rules = gitignore.For(gitFiles{}, at.top(), at.root)
	}
	return at.walkDir(ctx, at.root, rules)
}

// top returns the highest directory whose ignore files count. Nothing above the
// workdir does: on a host, that may be somebody's home folder.
func (at *search) top() string {
	if strings.HasPrefix(at.root+"/", at.workdir+"/") {
		return at.workdir
	}
	for dir := at.root; dir != "/"; dir = filepath.Dir(dir) {
		if (gitFiles{}).Exists(dir + "/.git") {
			return dir
		}
	}
	return at.root
}

// A directory larger than this is in order only within each batch.
const batchSize = 10_000

// walkDir walks a directory. rules are the ignore rules of its parent or, for the root, the
// root's own.
func (at *search) walkDir(ctx context.Context, dir string, rules *gitignore.Rules) error {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil // one unreadable or deleted directory does not fail a search
	}
	defer f.Close()
	entries, _ := f.ReadDir(batchSize)
	if dir != at.root {
		rules = rules.Enter(dir, func(name string) bool {
			return len(entries) == batchSize || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
		})
	}
	for len(entries) > 0 {
		slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		for _, e := range entries {
			if err := at.walkEntry(ctx, strings.TrimSuffix(dir, "/")+"/"+e.Name(), e, rules); err != nil {
				return err
			}
		}
		entries, _ = f.ReadDir(batchSize)
	}
	return nil
}

func (at *search) walkEntry(ctx context.Context, path string, e fs.DirEntry, rules *gitignore.Rules) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if e.Name() == ".git" {
		if !at.spellsOut(".git") {
			return nil
		}
		rules = nil
	}
	if path == "/proc" || !at.wants(at.relative(path), e.IsDir()) {
		return nil
	}
	if rules.Ignores(path, e.IsDir()) {
		if !at.spellsOut(e.Name()) {
			at.ignored.add(at.display(path, e.IsDir()))
			return nil
		}
		rules = nil
	}
	err := at.visit(path, e)
	if errors.Is(err, fs.SkipDir) {
		return nil
	}
	if err != nil || !e.IsDir() {
		return err
	}
	return at.walkDir(ctx, path, rules)
}

func (at *search) spellsOut(name string) bool {
	return slices.ContainsFunc(at.globs, func(glob string) bool { return slices.Contains(strings.Split(glob, "/"), name) })
}

func (at *search) relative(path string) string {
	return strings.TrimPrefix(path[len(at.root):], "/")
}

func (at *search) display(path string, isDir bool) string {
	if isDir {
		path += "/"
	}
	return cmp.Or(display(at.workdir, path), "./")
}

// examples counts paths for a note, and keeps a few. It keeps the shallowest, which cover
// the most files.
type examples struct {
	kept  []string
	total int
}

func (x *examples) add(path string) {
	const most = 5
	depth := func(path string) int { return strings.Count(path[:len(path)-1], "/") }
	x.total++
	x.kept = append(x.kept, path)
	slices.SortStableFunc(x.kept, func(a, b string) int { return depth(a) - depth(b) })
	x.kept = x.kept[:min(len(x.kept), most)]
}

func (x *examples) String() string {
	list := clip(strings.Join(x.kept, ", "), 1000)
	if x.total > len(x.kept) {
		return fmt.Sprintf("%s and %d more", list, x.total-len(x.kept))
	}
	return list
}

// gitFiles reads git's files with the same guards as any other.
type gitFiles struct{}

func (gitFiles) Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (gitFiles) Bytes(path string, limit int64) []byte { return readStart(path, limit) }

func (gitFiles) Text(path string, limit int64) string {
	data := readStart(path, limit)
	return encodingOf(data).decode(data)
}

// checkDir says why dir cannot be searched, if it cannot.
func checkDir(dir string) error {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return notFound(dir)
	}
	if errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf(`%s is not a directory, which "path" must be; to look inside a file, use read or grep`, dir)
	}
	if err != nil {
		return fmt.Errorf(`%w; "path" must be a directory that can be listed`, err)
	}
	return f.Close()
}
