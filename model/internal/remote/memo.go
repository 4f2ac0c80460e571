package remote

import (
	"hash/maphash"
	"sync"

	"github.com/wakeful/wakeful/model"
)

const maxMemoEntries = 1024

var memoSeed = maphash.MakeSeed()

// A Memo remembers how a request had to be amended, so that the next request with the same
// model and tools is not refused first. Losing an entry costs only one refused request. The
// zero Memo is ready, and safe for concurrent use.
type Memo[V any] struct {
	mu      sync.Mutex
	entries map[uint64]V
}

// Get returns what is remembered for requests like req, or the zero value.
func (m *Memo[V]) Get(req *model.Request) V {
	key := memoKey(req)
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries[key]
}

// Set remembers value for requests like req.
func (m *Memo[V]) Set(req *model.Request, value V) {
	key := memoKey(req)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil || len(m.entries) >= maxMemoEntries {
		m.entries = map[uint64]V{}
	}
	m.entries[key] = value
}

func memoKey(req *model.Request) uint64 {
	var h maphash.Hash
	h.SetSeed(memoSeed)
	_, _ = h.WriteString(req.Model) // a hash takes every write
	for _, t := range req.Tools {
		_, _ = h.WriteString("\x00" + t.Name + "\x00")
		_, _ = h.Write(t.InputSchema)
	}
	return h.Sum64()
}
