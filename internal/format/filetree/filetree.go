// Package filetree streams one file or folder as a tar archive, in bounded memory.
//
// The archive of a file has that file as its only entry. The archive of a folder begins with
// the entry ".", as `tar -C FOLDER -c .` makes it. An archive is whole only if it has tar's
// end marker. A writer tells of what it left out, or of why it gave up, in comments.
package filetree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// Limits on one archive.
const (
	MaxBytes   = 16 << 30
	MaxEntries = 1_000_000
	MaxPath    = 4096
	maxDepth   = 256
)

// The prefixes of comments.
const (
	skippedPrefix = "skipped: "
	failedPrefix  = "failed: "
)

// ErrCutShort means that an archive has no end marker.
var ErrCutShort = errors.New("the copy was cut short")

// A budget counts an archive's entries against the limits.
type budget struct{ bytes, entries int64 }

func (b *budget) take(h *tar.Header) error {
	b.entries++
	switch {
	case b.entries > MaxEntries:
		return fmt.Errorf("the copy is over the limit of %d files; copy it in parts", MaxEntries)
	case h.Size > MaxBytes-b.bytes:
		return fmt.Errorf("the copy is over the limit of %d GiB; copy it in parts", MaxBytes>>30)
	case len(h.Name) > MaxPath || strings.Count(h.Name, "/") > maxDepth:
		return fmt.Errorf("the path %.80q… is over the limit of %d bytes or %d folders", h.Name, MaxPath, maxDepth)
	}
	b.bytes += max(h.Size, 0)
	return nil
}

// A reader reads an archive that it does not trust.
type reader struct {
	*tar.Reader
	budget  budget
	skipped func(note string) // may be nil
}

func newReader(r io.Reader, skipped func(string)) *reader {
	return &reader{Reader: tar.NewReader(endless{r}), skipped: skipped}
}

// next returns [io.EOF] only at the end marker.
func (r *reader) next() (*tar.Header, error) {
	for {
		h, err := r.Next()
		if err != nil {
			return nil, err
		}
		if err := r.budget.take(h); err != nil {
			return nil, err
		}
		if h.Typeflag != tar.TypeXGlobalHeader {
			return h, nil
		}
		comment := h.PAXRecords["comment"]
		if reason, failed := strings.CutPrefix(comment, failedPrefix); failed {
			return nil, fmt.Errorf("%.500s", reason)
		}
		if note, ok := strings.CutPrefix(comment, skippedPrefix); ok && r.skipped != nil {
			r.skipped(fmt.Sprintf("%.500s", note))
		}
	}
}

// endless turns the end of the input into an error. Package tar would take it for the
// archive's end if it came between two entries.
type endless struct{ io.Reader }

func (e endless) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrCutShort
	}
	if n == len(p) {
		return n, nil // the next read meets the same error
	}
	return n, err
}

// Relay copies an archive up to its end marker. It fails unless the archive is whole and
// within the limits.
func Relay(w io.Writer, r io.Reader) error {
	archive := newReader(io.TeeReader(r, w), nil)
	for {
		_, err := archive.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// at names the file of an error as the user knows it, and leaves out the system call.
func at(name string, err error) error {
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if cause, ok := errors.AsType[*os.LinkError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("%.200q: %w", name, err)
}
