package blob

import "hash/maphash"

// Limits on [Cuts].
const (
	maxCuts   = 50_000  // about 5 MB of memory, for at least 4 GiB of chunks
	startSize = 4 << 10 // how many leading bytes a chunk is looked up by
)

// Cuts remembers where chunks have ended. Scanning for the end of a chunk takes several
// times as long as hashing it, so this makes cutting the same bytes again much faster.
// It never changes a cut: where a chunk ends depends only on the chunk's own bytes, and
// those are checked against its hash. The zero value is ready to use.
type Cuts struct {
	known map[chunkStart]cut
}

type chunkStart struct {
	least       int // of its chunkSize
	fingerprint uint64
}

type cut struct {
	length int
	hash   Hash
}

var fingerprintSeed = maphash.MakeSeed()

// next returns what size.scan would, and its hash.
func (c *Cuts) next(size chunkSize, data []byte) (Hash, []byte) {
	if len(data) < size.least {
		return Hash{}, nil
	}
	start := chunkStart{size.least, maphash.Bytes(fingerprintSeed, data[:startSize])}
	if known, ok := c.recall(start, data); ok {
		return known.hash, data[:known.length]
	}
	chunk := size.scan(data)
	if chunk == nil {
		return Hash{}, nil
	}
	h := Blob{Data: chunk}.Hash()
	c.remember(start, cut{len(chunk), h})
	return h, chunk
}

// recall reports whether data begins with a chunk that has been cut before.
func (c *Cuts) recall(start chunkStart, data []byte) (cut, bool) {
	if c == nil {
		return cut{}, false
	}
	known, ok := c.known[start]
	return known, ok && known.length <= len(data) && Blob{Data: data[:known.length]}.Hash() == known.hash
}

// remember starts over when the memory is full.
func (c *Cuts) remember(start chunkStart, found cut) {
	if c == nil {
		return
	}
	if c.known == nil || len(c.known) >= maxCuts {
		c.known = map[chunkStart]cut{}
	}
	c.known[start] = found
}
