package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

const maxEdited = 16 << 20

func edit(ctx context.Context, s *Set, _ Caller, in toolspec.Input) (sandbox.Result, error) {
	if err := s.writing.acquire(ctx); err != nil {
		return sandbox.Result{}, err
	}
	defer s.writing.release()
	name := in.String("file_path")
	f, _, err := s.open(name, os.O_RDWR)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer f.Close()
	data, fits, err := readAll(media.Interruptible(ctx, f), maxEdited)
	if err != nil {
		return sandbox.Result{}, err
	}
	if !fits {
		return sandbox.Result{}, fmt.Errorf("%s is over edit's limit of %d MiB; use bash, with sed for example", name, maxEdited>>20)
	}
	edited, n, err := editFile(data, in.String("old_string"), in.String("new_string"), in.Bool("replace_all"))
	if err != nil {
		return sandbox.Result{}, fmt.Errorf("%s is unchanged: %w", name, err)
	}
	if err := overwrite(f, int64(len(data)), edited); err != nil {
		return sandbox.Result{}, err
	}
	return text(fmt.Sprintf("Replaced %s in %s.", plural(n, "occurrence"), name)), nil
}

// editFile applies [replace] to a file's bytes, and keeps the file's encoding.
func editFile(data []byte, old, repl string, all bool) ([]byte, int, error) {
	enc := encodingOf(data)
	if enc.mark == byteOrderMark && strings.HasPrefix(old, byteOrderMark) {
		enc = unmarked // the edit is of the mark itself
	}
	file := enc.decode(data)
	if !bytes.Equal(enc.encode(file), data) {
		return nil, 0, fmt.Errorf("it begins as %s, but has bytes that are not, which an edit would lose; use bash", enc.name)
	}
	if enc.mark == "" && !utf8.ValidString(file) {
		for _, r := range repl {
			if r >= utf8.RuneSelf && !strings.Contains(file, string(r)) {
				return nil, 0, fmt.Errorf("it is not UTF-8, so writing %q in UTF-8 would leave it in two encodings. "+
					"Keep new_string to ASCII, or convert the file first. %s", r, convertAdvice)
			}
		}
	}
	edited, n, err := replace(file, old, repl, all)
	return enc.encode(edited), n, err
}

// replace puts repl in the place of old, matching as if every line ended in
// LF. All bytes outside the matches stay.
func replace(file, old, repl string, all bool) (string, int, error) {
	switch old {
	case "":
		return "", 0, errors.New("old_string is empty; to create or replace a file, use write")
	case repl:
		return "", 0, errors.New("old_string and new_string are the same")
	}
	// If old contains a CR, its line endings are matched literally.
	literal := strings.Contains(old, "\r")
	flat := file
	if !literal || !strings.Contains(file, old) {
		flat = toLF(file)
		old = toLF(old)
		literal = false
	}
	n := strings.Count(flat, old)
	switch {
	case n == 0:
		const advice = "Nothing in the file is like it; read the file and copy the text exactly."
		return "", 0, errors.New("old_string was not found. " + cmp.Or(nearestText(flat, old), advice))
	case !all && strings.Contains(flat[strings.Index(flat, old)+1:], old):
		return "", 0, fmt.Errorf("old_string occurs %d times; add neighbouring lines to single one out, or set replace_all", max(n, 2))
	case int64(len(file))+int64(n)*int64(len(repl)-len(old)) > 2*maxEdited:
		return "", 0, fmt.Errorf("the result would be over %d MiB; use bash", 2*maxEdited>>20)
	case literal:
		return strings.ReplaceAll(file, old, repl), n, nil
	}

	var out strings.Builder
	at := 0
	lineEnd := -1
	eol := "\n"
	for range n {
		before, after, _ := strings.Cut(flat, old)
		start := skip(file, at, len(before))
		end := skip(file, start, len(old))
		if start > lineEnd { // the first match on its line
			lineEnd, eol = endingAt(file, start)
		}
		out.WriteString(file[at:start])
		writeLike(&out, repl, file[start:end], eol)
		flat = after
		at = end
	}
	out.WriteString(file[at:])
	return out.String(), n, nil
}

func toLF(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

// skip returns the offset n bytes after at, counting CRLF as one.
func skip(s string, at, n int) int {
	for range n {
		if strings.HasPrefix(s[at:], "\r\n") {
			at++
		}
		at++
	}
	return at
}

// endingAt returns where the line around at ends, and how. A last line with no
// ending takes that of the line before.
func endingAt(s string, at int) (end int, eol string) {
	end = len(s)
	lf := strings.IndexByte(s[at:], '\n')
	if lf >= 0 {
		lf += at
		end = lf
	} else {
		lf = strings.LastIndexByte(s, '\n')
	}
	if lf > 0 && s[lf-1] == '\r' {
		return end, "\r\n"
	}
	return end, "\n"
}

// writeLike writes repl with the line endings of the text that it replaces, in
// their order. Further lines repeat the last of them, or eol if there is none.
func writeLike(out *strings.Builder, repl, replaced, eol string) {
	for line := range strings.Lines(repl) {
		body, ended := strings.CutSuffix(line, "\n")
		if ended && strings.Contains(replaced, "\n") {
			var end int
			end, eol = endingAt(replaced, 0)
			replaced = replaced[end+1:]
		}
		if !ended || strings.HasSuffix(body, "\r") {
			out.WriteString(line)
		} else {
			out.WriteString(body + eol)
		}
	}
}
