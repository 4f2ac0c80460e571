package tools

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

const maxRead = 100_000

func read(ctx context.Context, s *Set, _ Caller, in toolspec.Input) (sandbox.Result, error) {
	first, last, ranged := in.Range("view_range")
	if ranged && (first < 0 || last > 0 && last < first) {
		return sandbox.Result{}, errors.New(`invalid input for read: "view_range" must start at line 1 or later, and not end before it starts`)
	}
	if err := s.reading.acquire(ctx); err != nil {
		return sandbox.Result{}, err
	}
	defer s.reading.release()
	name := in.String("file_path")
	f, size, err := s.open(name, os.O_RDONLY)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer f.Close()
	r := bufio.NewReaderSize(media.Interruptible(ctx, f), maxRead)
	start, _ := r.Peek(sniffSize) // a failure comes again with the next read

	var res sandbox.Result
	mediaType, isMedia := sniff(start)
	switch {
	case isMedia && ranged:
		err = fmt.Errorf("view_range is for text, and this is %s; leave it out", mediaType)
	case isMedia && mediaType == pdfType:
		res, err = readPDF(r)
	case isMedia:
		res, err = s.readImage(ctx, r, mediaType)
	case isBinaryFile(start):
		err = fmt.Errorf("it is a binary file (%s, %s); examine it with bash, using file, od or iconv for example", mediaType, plural(size, "byte"))
	default:
		res, err = readText(decoded(r), max(first, 1), last)
	}
	if err != nil {
		return sandbox.Result{}, fmt.Errorf("cannot read %s: %w", name, err)
	}
	return res, nil
}

// readText needs a reader whose buffer holds maxRead bytes.
func readText(r *bufio.Reader, first, last int64) (sandbox.Result, error) {
	var out []byte
	for n := int64(1); last <= 0 || n <= last; n++ {
		line, err := r.ReadSlice('\n')
		if len(line) == 0 && errors.Is(err, io.EOF) {
			if first > 1 && n <= first {
				return sandbox.Result{}, fmt.Errorf("view_range starts at line %d, but it has only %s", first, plural(n-1, "line"))
			}
			break
		}
		long := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case n < first:
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = r.ReadSlice('\n')
			}
		case long && n == first:
			return text(withNote(noteEncoding(clip(string(line), maxRead-1)),
				"Line %d is cut at %d bytes; use bash for the rest of it. Any further lines are at view_range [%d, 0].", n, maxRead, n+1)), nil
		case len(out)+len(line) > maxRead:
			return text(withNote(noteEncoding(string(out)), "Lines %d to %d are shown. Continue with view_range [%d, %d].", first, n-1, n, max(last, 0))), nil
		default:
			out = append(out, line...)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return sandbox.Result{}, err
		}
	}
	return text(noteEncoding(string(out))), nil
}

// noteEncoding adds a note if a file's text is not UTF-8, and so will not reach the model
// unchanged.
func noteEncoding(content string) string {
	if utf8.ValidString(content) {
		return content
	}
	return withNote(content, "This file is not UTF-8, and \uFFFD stands for the bytes that are not. "+convertAdvice)
}
