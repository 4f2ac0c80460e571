// Package ids makes identifiers that sort by creation time.
package ids

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"strings"
	"sync/atomic"
	"time"
)

// The alphabet ascends, so that text order is byte order.
var encoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

var lastMicros atomic.Int64

// Now returns the time in whole microseconds, later than at any earlier call.
func Now() time.Time {
	for {
		last := lastMicros.Load()
		now := max(time.Now().UnixMicro(), last+1)
		if lastMicros.CompareAndSwap(last, now) {
			return time.UnixMicro(now).UTC()
		}
	}
}

// New returns a fresh identifier such as "sesn_0sj2…".
func New(prefix string) string { return At(prefix, Now()) }

// At returns a fresh identifier that sorts as made at t.
func At(prefix string, t time.Time) string {
	var b [15]byte // 7 bytes of time, 8 random bytes
	binary.BigEndian.PutUint64(b[:], uint64(t.UnixMicro())<<8)
	rand.Read(b[7:])
	return prefix + "_" + encoding.EncodeToString(b[:])
}

// Twin returns id under another prefix, for an object that exists once per id.
func Twin(prefix, id string) string {
	_, suffix, _ := strings.Cut(id, "_")
	return prefix + "_" + suffix
}
