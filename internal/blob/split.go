package blob

import "github.com/restic/chunker"

// A body's chunks average 96 KiB, which keeps a large file's rows and objects few.
// What follows the last of them is stored again after each append, so that tail
// is cut finer, into chunks that average 24 KiB.
//
// Any other numbers would read as well, but would share no chunk with what is stored.
const (
	// MinChunk is the least size of any chunk but the last before a [Splitter.Flush].
	MinChunk = 16 << 10

	maxTailChunk = 64 << 10
	tailBits     = 13

	minBodyChunk = 32 << 10
	maxBodyChunk = 256 << 10
	bodyBits     = 16

	polynomial chunker.Pol = 0x3DA3358B4DC173 // irreducible, of degree 53
)

// A Splitter cuts bytes into chunks where their content says so. An insertion or
// a removal therefore changes only the chunks around it.
type Splitter struct {
	emit    func(chunk []byte) error
	body    *chunker.BaseChunker // nil until pending is long enough to be cut
	pending []byte
}

// NewSplitter returns a splitter that passes each chunk to emit, which must not keep it.
func NewSplitter(emit func(chunk []byte) error) *Splitter { return &Splitter{emit: emit} }

func newChunker(least, most uint, bits int) *chunker.BaseChunker {
	return chunker.NewBase(polynomial, chunker.WithBaseBoundaries(least, most), chunker.WithBaseAverageBits(bits))
}

// Write implements [io.Writer]. The chunks do not depend on how the bytes are divided among calls.
func (s *Splitter) Write(data []byte) (int, error) {
	if s.body == nil && len(s.pending)+len(data) >= minBodyChunk {
		s.body = newChunker(minBodyChunk, maxBodyChunk, bodyBits)
		s.body.NextSplitPoint(s.pending) // too short to have one
	}
	rest := data
	for s.body != nil {
		end := s.body.NextSplitPoint(rest)
		if end < 0 {
			break
		}
		s.pending = append(s.pending, rest[:end]...)
		if err := s.emit(s.pending); err != nil {
			return 0, err
		}
		s.pending = s.pending[:0]
		rest = rest[end:]
	}
	s.pending = append(s.pending, rest...)
	return len(data), nil
}

// Flush emits all that is left. What is written next begins a new chunk.
func (s *Splitter) Flush() error {
	tail := s.pending
	s.pending = s.pending[:0]
	s.body = nil
	for len(tail) > 0 {
		end := -1
		if len(tail) > MinChunk {
			end = newChunker(MinChunk, maxTailChunk, tailBits).NextSplitPoint(tail)
		}
		if end < 0 {
			end = len(tail)
		}
		if err := s.emit(tail[:end]); err != nil {
			return err
		}
		tail = tail[end:]
	}
	return nil
}
