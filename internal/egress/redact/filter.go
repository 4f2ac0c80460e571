package redact

import "encoding/binary"

const (
	gramSize  = 8
	maxWindow = 32
)

// A filter skips text in which no key can begin, by reading one gram (a few bytes) in every
// stride. Wherever in a stride a key begins, that gram lies within the key's first window
// bytes. The filter holds a hash of every gram in those windows.
type filter struct {
	stride int
	mask   uint64 // shortens a gram for short keys
	grams  *[1 << 16 / 64]uint64
}

func (f *filter) build(rules []rule) {
	window := maxWindow
	for _, r := range rules {
		window = min(window, len(r.from))
	}
	// A longer gram matches less often by chance; a shorter one allows a longer stride.
	size := min(window, max(4, window/2), gramSize)
	f.stride = window - size + 1
	f.mask = ^uint64(0) >> (8 * (gramSize - size))
	f.grams = new([1 << 16 / 64]uint64)
	for _, r := range rules {
		for i := range f.stride {
			var gram [gramSize]byte
			copy(gram[:], r.from[i:])
			h := f.hash(gram[:])
			f.grams[h/64] |= 1 << (h % 64)
		}
	}
}

func (f *filter) hash(b []byte) uint64 {
	return (binary.LittleEndian.Uint64(b) & f.mask) * 0x9E3779B97F4A7C15 >> 48
}

// skip returns how many bytes at the start of b begin no key, whatever follows b.
func (f *filter) skip(b []byte) int {
	i := f.stride - 1
	for ; i+gramSize <= len(b); i += f.stride {
		if h := f.hash(b[i:]); f.grams[h/64]&(1<<(h%64)) != 0 {
			break
		}
	}
	return i - (f.stride - 1)
}
