// Package blob defines content-addressed bytes that may link to each other. A blob is stored
// only after every blob that it links to, so a store that has a blob has everything beneath
// it.
package blob

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
)

// Limits on one blob.
const (
	MaxData  = 2 << 20
	MaxLinks = 4096
)

// ErrMissing means that a store lacks a blob that was asked for or linked to.
var ErrMissing = errors.New("no such blob")

// A Hash names a blob. The zero Hash names none.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return errors.New("a hash has 64 hexadecimal digits")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// A Root names the tree that is a turn's checkpoint.
type Root struct {
	Turn int  `json:"turn"`
	Hash Hash `json:"root"`
}

// A Blob is opaque data, and the blobs that it keeps alive.
type Blob struct {
	Links []Hash
	Data  []byte
}

// Hash returns the blob's name.
func (b Blob) Hash() Hash {
	sum := sha256.New()
	sum.Write(binary.BigEndian.AppendUint32(nil, uint32(len(b.Links))))
	for _, link := range b.Links {
		sum.Write(link[:])
	}
	sum.Write(b.Data)
	return Hash(sum.Sum(nil))
}

// Encode returns the bytes whose SHA-256 is the blob's name.
func (b Blob) Encode() []byte {
	out := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(b.Links)*sha256.Size+len(b.Data)), uint32(len(b.Links)))
	for _, link := range b.Links {
		out = append(out, link[:]...)
	}
	return append(out, b.Data...)
}

// Decode reads what [Blob.Encode] returns, and reports whether that is a blob
// within the limits. The blob shares data's memory.
func Decode(data []byte) (b Blob, ok bool) {
	if len(data) < 4 {
		return b, false
	}
	links, rest := binary.BigEndian.Uint32(data), data[4:]
	if links > MaxLinks || int(links)*sha256.Size > len(rest) {
		return b, false
	}
	for range links {
		b.Links = append(b.Links, Hash(rest))
		rest = rest[sha256.Size:]
	}
	b.Data = rest
	return b, len(rest) <= MaxData
}

// A Store holds one tenant's blobs.
type Store interface {
	// Put stores blobs in order. Each may link only to blobs that are
	// stored already or come before it.
	Put(ctx context.Context, blobs []Blob) error

	// Get returns a blob, checked against its hash.
	Get(ctx context.Context, h Hash) (Blob, error)
}
