package standin

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

const (
	maxMarks      = 4
	lookback      = 20 // blocks, counting the marked one
	bytesPerToken = 4
)

var markShape = shapeOf("type:string! ttl:string")

// A digest stands for a sequence of things.
type digest [sha256.Size]byte

func (d digest) then(s string) digest { return sha256.Sum256(append(d[:], s...)) }

// A prefix is the prompt up to the end of a tool or block.
type prefix struct {
	key    digest
	tokens int
	marked bool
}

func tokens(size int) int { return size/bytesPerToken + 1 }

// extend adds a tool or a block, whose tokens have been counted, to the prompt.
func (c *checker) extend(path, place string, f fields) error {
	marked, err := c.countMark(path+".cache_control", f["cache_control"])
	if err != nil {
		return err
	}
	delete(f, "cache_control")
	c.scratch = appendObject(append(c.scratch[:0], place...), f)
	sum := sha256.Sum256(c.scratch)

	c.cacheKey = c.cacheKey.then(string(sum[:]))
	c.prefixes = append(c.prefixes, prefix{c.cacheKey, c.Tokens, marked})
	if !isThinking(f["type"].Str) {
		c.history = c.history.then(string(sum[:]))
	}
	if place == "user" || place == "system" {
		c.signer.prefix = c.history
	}
	return nil
}

func (c *checker) countMark(path string, mark gjson.Result) (marked bool, err error) {
	if !mark.IsObject() {
		return false, nil
	}
	f, err := markShape.read(path, mark)
	if err != nil {
		return false, err
	}
	if f["type"].Str != "ephemeral" || f["ttl"].Exists() && !among(f["ttl"].Str, "5m 1h") {
		return false, invalid(path, "must be ephemeral, for 5m or 1h")
	}
	c.marks++
	return true, nil
}

// appendObject writes a form of f that key order, spacing and escapes do not affect.
func appendObject(b []byte, f fields) []byte {
	b = append(b, '{')
	for _, name := range slices.Sorted(maps.Keys(f)) {
		b = appendValue(appendString(b, name), f[name])
	}
	return append(b, '}')
}

func appendValue(b []byte, v gjson.Result) []byte {
	switch {
	case v.IsObject():
		return appendObject(b, v.Map())
	case v.IsArray():
		b = append(b, '[')
		for _, item := range v.Array() {
			b = appendValue(b, item)
		}
		return append(b, ']')
	case v.Type == gjson.String:
		return appendString(b, v.Str)
	}
	return append(append(b, v.Raw...), ',')
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(append(b, '"'), uint64(len(s))), s...)
}

// A cache holds the prefixes that were marked. They never expire.
type cache map[digest]bool

// account splits a request's tokens into read, written and uncached ones, and
// stores its marked prefixes.
func (c cache) account(req *Request) model.Usage {
	var read, cached int
	var written []digest
	for i, p := range req.prefixes {
		if !p.marked || p.tokens < req.traits.minCache {
			continue
		}
		for _, earlier := range req.prefixes[max(0, i+1-lookback) : i+1] {
			if c[earlier.key] {
				read = max(read, earlier.tokens)
			}
		}
		cached = p.tokens
		written = append(written, p.key)
	}
	for _, key := range written {
		c[key] = true
	}
	return model.Usage{Input: int64(req.Tokens - cached), CacheRead: int64(read), CacheWrite: int64(cached - read)}
}
