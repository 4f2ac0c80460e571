package tools

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/hand/mnt"
	"github.com/wakeful/wakeful/internal/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	maxRegexp       = 8 << 10
	maxSearchedLine = 1 << 20 // a longer line is searched in pieces
	maxShownLine    = 500
)

var (
	errEnough = errors.New("enough matches")
	errBinary = errors.New("a binary file")
)

func grep(ctx context.Context, s *Set, _ Caller, in toolspec.Input) (sandbox.Result, error) {
	if len(in.String("pattern")) > maxRegexp {
		return sandbox.Result{}, fmt.Errorf(`invalid input for grep: "pattern" is over %d bytes`, maxRegexp)
	}
	re, err := regexp.Compile(in.String("pattern"))
	if err != nil {
		return sandbox.Result{}, fmt.Errorf(`invalid input for grep: "pattern" is not RE2 syntax: %w`, err)
	}
	out, err := s.search(ctx, cmp.Or(in.String("path"), "."), func(ctx context.Context, at search) (string, error) {
		m := matcher{re: re, workdir: at.workdir, lines: bufio.NewReaderSize(nil, maxSearchedLine)}
		err := m.search(ctx, s, at.root)
		if errors.Is(err, errEnough) {
			return withNote(m.out.String(), "There are more matches. Narrow the pattern or the path."), nil
		}
		if errors.Is(err, errBinary) {
			return withNote("", "%s is a binary file and was skipped. Search it with grep -a in bash.", display(at.workdir, at.root)), nil
		}
		return cmp.Or(m.out.String(), "No matches."), err
	})
	return text(out), err
}

type matcher struct {
	re      *regexp.Regexp
	workdir string
	lines   *bufio.Reader // shared by all files
	out     strings.Builder
}

func (m *matcher) search(ctx context.Context, s *Set, root string) error {
	if info, err := os.Lstat(root); err != nil || !info.IsDir() {
		f, _, err := s.open(root, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.Close()
		return m.scan(ctx, f, root)
	}
	if err := checkDir(root); err != nil {
		return err
	}
	return walk(ctx, root, func(path string, e fs.DirEntry) (bool, error) {
		open := openRegular
		if e.Type() == fs.ModeSymlink && isUpload(path) {
			open = s.open // which follows the link
		} else if !e.Type().IsRegular() {
			return true, nil
		}
		if f, _, err := open(path, os.O_RDONLY); err == nil {
			defer f.Close()
			if err := m.scan(ctx, f, path); !errors.Is(err, errBinary) {
				return false, err
			}
		}
		return true, nil
	})
}

// isUpload reports whether a link stands for a file that the session has mounted there.
func isUpload(link string) bool {
	target, _ := os.Readlink(link)
	return strings.Contains(target, mnt.Dir+"/"+mnt.Uploads+"/")
}

// scan takes a file that fails to read as ending there.
func (m *matcher) scan(ctx context.Context, f *os.File, path string) error {
	start := make([]byte, sniffSize)
	size, _ := io.ReadFull(f, start)
	if isBinary(start[:size]) {
		return errBinary
	}
	m.lines.Reset(io.MultiReader(bytes.NewReader(start[:size]), f))
	for n, shown := 1, 0; ctx.Err() == nil; {
		line, err := m.lines.ReadSlice('\n')
		if len(line) == 0 {
			return nil
		}
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		if shown != n && m.re.Match(line) {
			match := fmt.Sprintf("%s:%d:%s\n", display(m.workdir, path), n, m.excerpt(line))
			if m.out.Len()+len(match) > maxListing {
				return errEnough
			}
			m.out.WriteString(match)
			shown = n
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			n++
		}
	}
	return ctx.Err()
}

func (m *matcher) excerpt(line []byte) string {
	if len(line) <= maxShownLine {
		return string(line)
	}
	from := m.re.FindIndex(line)[0] - maxShownLine/4
	if from <= 0 {
		return clip(string(line), maxShownLine)
	}
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(line[from]); i++ {
		from++
	}
	return "…" + clip(string(line[from:]), maxShownLine)
}
