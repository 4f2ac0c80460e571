package export

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/wire"
)

func refuse(format string, args ...any) error { return wire.Invalid("archive", format, args...) }

// members steps through a tar stream, within limits.
type members struct {
	stream io.LimitedReader // after decompression
	limit  int64
	tar    *tar.Reader
	count  int

	name string // of the current member; empty at the end
	size int64
}

func openMembers(from io.Reader, limit int64) (*members, error) {
	buffered := bufio.NewReaderSize(from, 64<<10)
	m := &members{stream: io.LimitedReader{R: buffered, N: limit}, limit: limit}
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // an error comes back with the next read
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, m.broken(err)
		}
		m.stream.R = unzipped
	}
	m.tar = tar.NewReader(&m.stream)
	return m, m.next()
}

// next advances to the next file. It skips folders, which tar adds when an archive is
// repacked.
func (m *members) next() error {
	for {
		header, err := m.tar.Next()
		m.count++
		if errors.Is(err, io.EOF) && m.stream.N > 0 {
			m.name = ""
			return nil
		}
		switch {
		case err != nil:
			return m.broken(err)
		case m.count > maxMembers:
			return refuse("has more than the limit of %d members", maxMembers)
		case header.Typeflag == tar.TypeDir:
			continue
		case header.Typeflag != tar.TypeReg || sparse(header):
			return refuse("%s is not a plain file", wire.Quote(header.Name))
		}
		m.name = strings.TrimPrefix(header.Name, "./")
		m.size = header.Size
		if m.name == "" {
			return refuse("has a member with no name")
		}
		return nil
	}
}

// sparse reports whether a member could expand past the limit on the stream.
func sparse(h *tar.Header) bool {
	for key := range h.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}

// take returns the current member, which must have this name, and advances to the next.
func (m *members) take(name string, limit int64) (data []byte, err error) {
	err = m.use(name, limit, func(content io.Reader) (err error) {
		data, err = io.ReadAll(content) // so that a header alone costs no memory
		return err
	})
	return data, err
}

// use is [members.take] for a member that is too large to hold in memory.
func (m *members) use(name string, limit int64, read func(io.Reader) error) error {
	switch {
	case m.name == "":
		return refuse("is cut short: it ends before %s; export it again", name)
	case m.name != name:
		return refuse("has %s where %s belongs; its members must stay in the order of the export", wire.Quote(m.name), name)
	case m.size > limit:
		return refuse("%s is larger than the limit of %s", wire.Quote(name), checkpoint.Size(limit))
	}
	if err := read(m); err != nil {
		return err
	}
	return m.next()
}

// Read reads the current member. It reports a failure as an invalid archive.
func (m *members) Read(p []byte) (int, error) {
	n, err := m.tar.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = m.broken(err)
	}
	return n, err
}

func (m *members) broken(err error) error {
	switch {
	case m.stream.N <= 0:
		return refuse("is larger than the limit of %s, which follows from --workspace-size", checkpoint.Size(m.limit))
	case m.name == "":
		return errNotArchive
	case errors.Is(err, io.ErrUnexpectedEOF):
		return refuse("is cut short at %s; export it again", wire.Quote(m.name))
	}
	return refuse("cannot be read from %s on: %v", wire.Quote(m.name), err)
}

var errNotArchive = refuse("is not a session archive: a tar file, plain or gzipped, that begins with %s; send an export's bytes as they are", manifestName)
