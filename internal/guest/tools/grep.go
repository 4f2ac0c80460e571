package tools

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	maxRegexp       = 8 << 10
	maxSearchedLine = 1 << 20 // a longer line is searched in pieces
	maxShownLine    = 500
	maxContext      = 1000 // lines on each side
)

var (
	errListingFull = errors.New("enough matches")
	errBinary      = errors.New("a binary file")
)

// A grepper serves one call of grep.
type grepper struct {
	*search
	set     *Set
	matcher *lineMatcher
	filter  fileFilter
	listing listing

	notASCII bool          // the pattern has characters outside ASCII
	notUTF8  examples      // files in which such a pattern can miss
	searched bool          // some file has passed the filter
	buffer   *bufio.Reader // shared by all files
}

func grep(ctx context.Context, s *Set, _ Caller, in toolspec.Input) (sandbox.Result, error) {
	g, err := newGrepper(s, in)
	if err != nil {
		return sandbox.Result{}, fmt.Errorf("invalid input for grep: %w", err)
	}
	out, err := s.search(ctx, cmp.Or(in.String("path"), "."), func(ctx context.Context, at *search) (string, error) {
		at.noIgnore = in.Bool("no_ignore")
		at.globs = g.filter.include
		g.search = at
		g.buffer = bufio.NewReaderSize(nil, maxSearchedLine)
		return g.report(g.run(ctx))
	})
	return text(out), err
}

func newGrepper(s *Set, in toolspec.Input) (*grepper, error) {
	pattern := in.String("pattern")
	if len(pattern) > maxRegexp {
		return nil, fmt.Errorf(`"pattern" is over %d bytes`, maxRegexp)
	}
	matcher, err := newLineMatcher(pattern, in.Bool("ignore_case"))
	if err != nil {
		return nil, fmt.Errorf(`"pattern" is not RE2 syntax: %w. To find ( [ { * + ? or . as such, put \ before it`, err)
	}
	filter, err := newFileFilter(in.String("glob"))
	if err != nil {
		return nil, fmt.Errorf(`"glob" %w`, err)
	}
	list := listing{
		mode:   cmp.Or(in.String("output_mode"), toolspec.Content),
		before: cmp.Or(in.Count("before_context"), in.Count("context")),
		after:  cmp.Or(in.Count("after_context"), in.Count("context")),
		limit:  in.Count("head_limit"),
	}
	if max(list.before, list.after) > maxContext {
		return nil, fmt.Errorf(`"context" may be at most %d lines; use read for more`, maxContext)
	}
	return &grepper{set: s, matcher: matcher, filter: filter, listing: list, notASCII: !isASCII(pattern)}, nil
}

func (g *grepper) run(ctx context.Context) error {
	if info, err := os.Lstat(g.root); err != nil || !info.IsDir() {
		f, _, err := g.set.open(g.root, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.Close()
		if !g.filter.passes(g.namesOf(g.root, filepath.Base(g.root))) {
			return nil
		}
		return g.scan(ctx, f, g.root)
	}
	if err := checkDir(g.root); err != nil {
		return err
	}
	g.wants = func(relative string, isDir bool) bool {
		if g.filter.source == "" {
			return true
		}
		names := g.namesOf(filepath.Join(g.root, relative), relative)
		if isDir {
			return !matchesAny(g.filter.exclude, names)
		}
		return g.filter.passes(names)
	}
	g.visit = func(path string, e fs.DirEntry) error { return g.scanEntry(ctx, path, e) }
	return g.walk(ctx)
}

// namesOf returns every way in which a model may write a path in a filter.
func (g *grepper) namesOf(path, relative string) []string {
	return []string{filepath.Base(path), relative, display(g.workdir, path), path}
}

// report returns what was found, given how the search ended.
func (g *grepper) report(err error) (string, error) {
	out := cmp.Or(g.listing.out.String(), "No matches.")
	switch {
	case errors.Is(err, errBinary):
		return withNote("", "%s is a binary file and was skipped. Search it with grep -a in bash.", display(g.workdir, g.root)), nil
	case errors.Is(err, errListingFull):
		out = withNote(g.listing.out.String(), "There are more matches. Narrow the pattern or the path.")
		err = nil
	case err == nil && !g.searched && g.filter.source != "":
		out = withNote(out, "No file was searched, because none fits the glob %q.", g.filter.source)
	}
	if g.notUTF8.total > 0 {
		out = withNote(out, "Not UTF-8, so characters outside ASCII may not have matched: %s.", &g.notUTF8)
	}
	return out, err
}

func (g *grepper) scanEntry(ctx context.Context, path string, e fs.DirEntry) error {
	open := openRegular
	if e.Type() == fs.ModeSymlink && isUpload(path) {
		open = g.set.open // which follows the link
	} else if !e.Type().IsRegular() {
		return nil
	}
	f, _, err := open(path, os.O_RDONLY)
	if err != nil {
		return nil // one unreadable or deleted file does not fail a search
	}
	defer f.Close()
	if err := g.scan(ctx, f, path); !errors.Is(err, errBinary) {
		return err
	}
	return nil
}

// isUpload reports whether a symlink points to one of the session's uploads.
func isUpload(link string) bool {
	target, _ := os.Readlink(link)
	return strings.Contains(target, mnt.Dir+"/"+mnt.Uploads+"/")
}

// scan searches one file. It treats a read error as the file's end.
func (g *grepper) scan(ctx context.Context, f *os.File, path string) error {
	g.searched = true
	g.buffer.Reset(&shortFirstRead{file: f})
	r := decoded(g.buffer)
	if start, _ := r.Peek(sniffSize); isBinary(start) {
		return errBinary
	}
	start, err := r.Peek(r.Size())
	if g.notASCII && !isUTF8(start, r.Size()) {
		g.notUTF8.add(display(g.workdir, path))
	}
	if isWhole := err != nil; isWhole && !g.matcher.mayMatch(start) {
		return nil
	}
	g.listing.beginFile(display(g.workdir, path))
	if err := g.scanLines(ctx, r); err != nil {
		return err
	}
	return g.listing.endFile()
}

func (g *grepper) scanLines(ctx context.Context, r *bufio.Reader) error {
	matched := int64(0) // the number of the last line that matched
	for number := int64(1); ctx.Err() == nil && g.listing.wantsMore(); {
		line, readErr := r.ReadSlice('\n')
		if len(line) == 0 {
			return nil
		}
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		lineEnds := !errors.Is(readErr, bufio.ErrBufferFull)
		var err error
		switch {
		case matched == number: // a later piece of a long line
		case g.matcher.matches(line):
			matched = number
			err = g.listing.addMatch(number, g.matcher.excerpt(line))
		case lineEnds:
			err = g.listing.addOther(number, line)
		}
		if err != nil {
			return err
		}
		if lineEnds {
			number++
		}
	}
	return ctx.Err()
}

// shortFirstRead keeps a large buffer from filling with a file that turns out to be binary.
type shortFirstRead struct {
	file  *os.File
	begun bool
}

func (r *shortFirstRead) Read(p []byte) (int, error) {
	if !r.begun {
		r.begun = true
		p = p[:min(len(p), 2*sniffSize)]
	}
	return r.file.Read(p)
}
