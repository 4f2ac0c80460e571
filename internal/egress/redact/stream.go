package redact

import (
	"io"
	"slices"
)

// A Stream replaces keys in a text that arrives in chunks. It holds back only a
// tail that could begin a match. It is not safe for concurrent use.
type Stream struct {
	r       *Replacer
	at      int32  // the node whose text is held back
	matched []bool // by rule
}

// Stream returns a Stream at the start of a text.
func (r *Replacer) Stream() *Stream { return &Stream{r: r} }

// Push appends to dst all the output that is certain after chunk. The two must
// not overlap.
func (s *Stream) Push(dst, chunk []byte) []byte {
	if s.r.Empty() {
		return append(dst, chunk...)
	}
	for len(chunk) > 0 {
		if s.at == 0 {
			n := s.r.filter.skip(chunk)
			dst = append(dst, chunk[:n]...)
			chunk = chunk[n:]
		}
		n := min(len(chunk), s.r.filter.stride)
		dst = s.scan(dst, chunk[:n])
		chunk = chunk[n:]
	}
	return dst
}

// Flush ends the text and appends what was held back; the next Push begins a
// new text. Do not call it when the source has failed: the tail may be most of
// a secret.
func (s *Stream) Flush(dst []byte) []byte {
	for s.at != 0 {
		dst = s.settle(dst)
	}
	return dst
}

// Matched returns the keys that have been replaced so far, sorted. They are
// keys of the map that the Replacer was made from, in whatever form they came.
func (s *Stream) Matched() []string {
	var keys []string
	for i, matched := range s.matched {
		if matched {
			keys = append(keys, s.r.rules[i].key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (s *Stream) scan(dst, text []byte) []byte {
	t := &s.r.trie
	for _, c := range text {
		next := t.next(s.at, c)
		for next == 0 && s.at != 0 {
			dst = s.settle(dst)
			next = t.next(s.at, c)
		}
		s.at = next
		if next == 0 {
			dst = append(dst, c)
		} else if t.nodes[next].child == 0 {
			dst = s.settle(dst)
		}
	}
	return dst
}

// settle outputs the part of the held text that is decided once no match can continue.
func (s *Stream) settle(dst []byte) []byte {
	nodes := s.r.trie.nodes
	n := &nodes[s.at]
	s.at = n.rest
	return s.write(dst, s.r.rules[n.rule].from[:n.depth-nodes[n.rest].depth], n.last)
}

// write appends text with a list of matches in it replaced.
func (s *Stream) write(dst []byte, text string, list int32) []byte {
	if list == 0 {
		return append(dst, text...)
	}
	m := s.r.trie.matches[list]
	rule := &s.r.rules[m.rule]
	if s.matched == nil {
		s.matched = make([]bool, len(s.r.rules))
	}
	s.matched[m.rule] = true
	dst = append(s.write(dst, text[:m.at], m.before), rule.to...)
	return append(dst, text[int(m.at)+len(rule.from):]...)
}

// Reader returns src with every key replaced. It passes on what each read of
// src makes certain without waiting for more. If src ends with anything but
// io.EOF, the tail that could begin a match is dropped.
func (r *Replacer) Reader(src io.Reader) io.Reader {
	if r.Empty() {
		return src
	}
	return &reader{src: src, stream: r.Stream(), in: make([]byte, 32<<10)}
}

type reader struct {
	src     io.Reader
	stream  *Stream
	in, out []byte
	sent    int // of out
	err     error
}

func (r *reader) Read(p []byte) (int, error) {
	for r.sent == len(r.out) {
		if r.err != nil || len(p) == 0 {
			return 0, r.err
		}
		var n int
		n, r.err = r.src.Read(r.in)
		if n == 0 && r.err == nil {
			return 0, nil
		}
		r.out = r.stream.Push(r.out[:0], r.in[:n])
		r.sent = 0
		if r.err == io.EOF { //nolint:errorlint // an error that wraps EOF is a failure
			r.out = r.stream.Flush(r.out)
		}
	}
	n := copy(p, r.out[r.sent:])
	r.sent += n
	return n, nil
}
