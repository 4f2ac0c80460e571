package outside

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// MaxRecent is how far back, among a session's model calls, a request's base can lie. It is
// part of the stored format.
const MaxRecent = 16

// maxRewritten is how many of its base's last messages a request can replace.
const maxRewritten = 4

// A Request is a model request as the log holds it. A loop sends its whole conversation at each
// step, so only what differs from an earlier request is stored, and the log grows in line with
// the conversation.
type Request struct {
	Base string `json:"base,omitempty"` // the id of that earlier request's effect
	Keep int    `json:"keep,omitempty"` // how many of its messages come first

	System   *string       `json:"system,omitempty"` // nil for the base's
	Tools    *[]model.Tool `json:"tools,omitempty"`  // nil for the base's
	Messages []Message     `json:"messages"`

	Hashes Hashes `json:"hashes"`
}

// A Message is a [model.Message] with names for JSON.
type Message struct {
	Role    model.Role        `json:"role"`
	Content []json.RawMessage `json:"content"`
}

// Hashes let a later request find what it shares with a whole request, without expanding it.
type Hashes struct {
	System string `json:"system"`
	Tools  string `json:"tools"`
	Count  int    `json:"count"` // of messages

	// Tail[i] is the hash of the first Count-i messages.
	Tail []string `json:"tail"`
}

// Recent holds a session's last model calls, oldest first.
type Recent []Earlier

// An Earlier request may be the base of the next.
type Earlier struct {
	ID     string
	Hashes Hashes

	// Continued says that a later request has carried on its conversation, and is the better base.
	Continued bool

	// Whole is the expanded request. Only the brain keeps it, and only until it is continued.
	Whole *model.Request
}

// Add returns the list with the next request, whose effect has an id. Whole may be nil.
func (r Recent) Add(id string, next *Request, whole *model.Request) Recent {
	r = slices.Clone(r[max(len(r)+1-MaxRecent, 0):])
	if i := r.index(next.Base); i >= 0 && next.Keep > 0 {
		r[i] = Earlier{ID: r[i].ID, Continued: true}
	}
	return append(r, Earlier{ID: id, Hashes: next.Hashes, Whole: whole})
}

func (r Recent) index(id string) int {
	return slices.IndexFunc(r, func(e Earlier) bool { return e.ID == id })
}

// Compress returns a request's system prompt, tools and messages, less what the best base has.
func (r Recent) Compress(whole *model.Request) Request {
	ends := []int{len(whole.Messages)}
	for _, earlier := range r {
		ends = append(ends, earlier.Hashes.Count)
	}
	prefixes := prefixHashes(whole.Messages, ends)
	hashes := Hashes{System: hash([]byte(whole.System)), Tools: hash(wire.JSON(whole.Tools)), Count: len(whole.Messages)}
	for n := hashes.Count; n > max(hashes.Count-maxRewritten-1, 0); n-- {
		hashes.Tail = append(hashes.Tail, prefixes[n])
	}

	var base Earlier
	keep := 0
	for _, earlier := range r {
		shared := earlier.Hashes.shared(prefixes)
		sameTools := earlier.Hashes.Tools == hashes.Tools
		if shared > keep || shared == keep && sameTools {
			base = earlier
			keep = shared
		}
	}

	compressed := Request{Base: base.ID, Keep: keep, Hashes: hashes}
	if base.Hashes.System != hashes.System {
		compressed.System = &whole.System
	}
	if base.Hashes.Tools != hashes.Tools {
		compressed.Tools = new(append([]model.Tool{}, whole.Tools...))
	}
	for _, m := range whole.Messages[keep:] {
		compressed.Messages = append(compressed.Messages, Message(m))
	}
	return compressed
}

// Expand undoes Compress. The list must have been given every earlier request whole.
func (r Recent) Expand(compressed *Request) (*model.Request, error) {
	whole := new(model.Request)
	if compressed.Base != "" {
		i := r.index(compressed.Base)
		if i < 0 || r[i].Whole == nil || compressed.Keep < 0 || compressed.Keep > len(r[i].Whole.Messages) {
			return nil, fmt.Errorf("the request continues %.50s, which is not among the session's recent requests", compressed.Base)
		}
		whole.System = r[i].Whole.System
		whole.Tools = r[i].Whole.Tools
		whole.Messages = slices.Clone(r[i].Whole.Messages[:compressed.Keep])
	}
	if compressed.System != nil {
		whole.System = *compressed.System
	}
	if compressed.Tools != nil {
		whole.Tools = *compressed.Tools
	}
	for _, m := range compressed.Messages {
		whole.Messages = append(whole.Messages, model.Message(m))
	}
	return whole, nil
}

// shared returns how many messages a request with these prefixes is known to have in common.
func (h Hashes) shared(prefixes map[int]string) int {
	for i, tail := range h.Tail {
		if n := h.Count - i; n > 0 && prefixes[n] == tail {
			return n
		}
	}
	return 0
}

// prefixHashes returns the hash of the first n messages, for each n in the tail of one of the ends.
func prefixHashes(messages []model.Message, ends []int) map[int]string {
	prefixes := map[int]string{}
	all := sha256.New()
	for i, m := range messages {
		all.Write([]byte(m.Role))
		for _, block := range m.Content {
			all.Write(block)
		}
		n := i + 1
		if slices.ContainsFunc(ends, func(end int) bool { return end-maxRewritten <= n && n <= end }) {
			prefixes[n] = hex.EncodeToString(all.Sum(nil)[:12])
		}
	}
	return prefixes
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}
