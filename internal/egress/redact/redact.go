// Package redact replaces literal strings, such as secrets, in text and in
// streams. The result does not depend on how a stream is cut into chunks. Time
// is linear in the input whatever the keys, and memory does not grow with it.
package redact

import (
	"maps"
	"slices"
)

// A Replacer replaces the leftmost key, and the longest key if several begin there. It never
// reads its own output. It is safe for concurrent use.
type Replacer struct {
	rules  []rule
	trie   trie
	filter filter
}

type rule struct {
	from, to string
	key      string // the key in the caller's map, of which from may be an encoded form
}

// New returns a Replacer that turns each key of pairs into its value. An empty
// key is ignored.
func New(pairs map[string]string) *Replacer {
	var rules []rule
	for _, from := range slices.Sorted(maps.Keys(pairs)) {
		rules = append(rules, rule{from, pairs[from], from})
	}
	return compile(rules)
}

// compile keeps the first rule for each text.
func compile(rules []rule) *Replacer {
	seen := map[string]bool{"": true}
	r := &Replacer{}
	for _, rule := range rules {
		if !seen[rule.from] {
			seen[rule.from] = true
			r.rules = append(r.rules, rule)
		}
	}
	if !r.Empty() {
		r.trie.build(r.rules)
		r.filter.build(r.rules)
	}
	return r
}

// Empty reports whether r has nothing to replace.
func (r *Replacer) Empty() bool { return len(r.rules) == 0 }

// String returns s with every key replaced.
func (r *Replacer) String(s string) string {
	if r.Empty() {
		return s
	}
	return string(r.Bytes([]byte(s)))
}

// Bytes returns b with every key replaced. It does not change b, and may return it.
func (r *Replacer) Bytes(b []byte) []byte {
	if r.Empty() || len(b) == 0 {
		return b
	}
	s := r.Stream()
	return s.Flush(s.Push(make([]byte, 0, len(b)), b))
}
