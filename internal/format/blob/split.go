package blob

import "github.com/restic/chunker"

const (
	// MinChunk is the least size of any chunk but the last before a [Splitter.Flush].
	MinChunk = 16 << 10

	// largeFrom is how many bytes are cut into small chunks before the large ones begin.
	largeFrom = 32 << 20

	polynomial chunker.Pol = 0x3DA3358B4DC173 // irreducible, of degree 53
)

// A chunkSize bounds chunks. They average about least + 2^bits bytes.
type chunkSize struct{ least, most, bits int }

// Chunks of other sizes could be read just as well, but would not deduplicate against the
// chunks that are already stored.
var (
	// Small chunks make an edit cheap.
	smallChunks = chunkSize{least: 32 << 10, most: 256 << 10, bits: 16}

	// Large chunks keep a large file's rows and objects few.
	largeChunks = chunkSize{least: 256 << 10, most: 1 << 20, bits: 18}

	// The tail after the last small or large chunk is stored again after each append, so it is
	// cut finer.
	tailChunks = chunkSize{least: MinChunk, most: 64 << 10, bits: 13}
)

// scan returns the chunk that data begins with, or nil if data ends before it does.
func (c chunkSize) scan(data []byte) []byte {
	if len(data) < c.least {
		return nil
	}
	bounds := chunker.WithBaseBoundaries(uint(c.least), uint(c.most))
	end := chunker.NewBase(polynomial, bounds, chunker.WithBaseAverageBits(c.bits)).NextSplitPoint(data)
	if end < 0 {
		return nil
	}
	return data[:end]
}

// A Splitter cuts bytes into chunks at boundaries that depend on the content. An insertion or
// a removal therefore changes only the chunks around it.
type Splitter struct {
	emit    func(h Hash, chunk []byte) error
	cuts    *Cuts
	emitted int64
	pending []byte
}

// NewSplitter returns a splitter that passes each chunk and its hash to emit, which
// must not keep the chunk. It is faster with cuts, which may be nil.
func NewSplitter(cuts *Cuts, emit func(h Hash, chunk []byte) error) *Splitter {
	return &Splitter{emit: emit, cuts: cuts}
}

func (s *Splitter) size() chunkSize {
	if s.emitted < largeFrom {
		return smallChunks
	}
	return largeChunks
}

// Write implements [io.Writer]. The chunks do not depend on how the bytes are divided among calls.
func (s *Splitter) Write(data []byte) (int, error) {
	s.pending = append(s.pending, data...)
	if err := s.emitWhole(false); err != nil {
		return 0, err
	}
	return len(data), nil
}

// emitWhole emits the chunks that end within the pending bytes. While more are to
// come it looks only where a chunk must end, so that it scans no byte twice.
func (s *Splitter) emitWhole(atEnd bool) error {
	rest := s.pending
	for atEnd || len(rest) >= s.size().most {
		h, chunk := s.cuts.next(s.size(), rest)
		if chunk == nil {
			break
		}
		if err := s.emit(h, chunk); err != nil {
			return err
		}
		s.emitted += int64(len(chunk))
		rest = rest[len(chunk):]
	}
	if len(rest) < len(s.pending) {
		s.pending = append(s.pending[:0], rest...)
	}
	return nil
}

// Flush emits all that is left. What is written next begins a new chunk.
func (s *Splitter) Flush() error {
	if err := s.emitWhole(true); err != nil {
		return err
	}
	for tail := s.pending; len(tail) > 0; {
		chunk := tailChunks.scan(tail)
		if chunk == nil {
			chunk = tail
		}
		if err := s.emit(Blob{Data: chunk}.Hash(), chunk); err != nil {
			return err
		}
		s.emitted += int64(len(chunk))
		tail = tail[len(chunk):]
	}
	s.pending = s.pending[:0]
	return nil
}
