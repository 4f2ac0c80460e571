package tty

import (
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	escape = 0x1b
	bell   = 0x07

	maxSequence = 128      // a longer control sequence is dropped
	maxString   = 64 << 10 // a control string that is never ended hides no more than this
)

type filterState int

const (
	inText     filterState = iota
	inEscape               // after ESC
	inSequence             // after ESC [
	inString               // in a title, a link's address or the like
)

// A Filter lets a sandbox draw on a user's terminal, but not reach beyond it. It passes text,
// colours, cursor movement and modes. It drops control strings, which can read and write the
// clipboard, transfer files or set a title, and the sequences that control the window or a printer.
type Filter struct {
	to      io.Writer
	state   filterState
	pending []byte // a character or a sequence that is not yet complete
	hidden  int    // bytes of the current control string
	out     []byte
}

// NewFilter returns a filter that writes to a terminal.
func NewFilter(to io.Writer) *Filter { return &Filter{to: to} }

// Write passes on what is safe in p. A sequence may span several writes.
func (f *Filter) Write(p []byte) (int, error) {
	f.out = f.out[:0]
	for _, b := range p {
		f.step(b)
	}
	_, err := f.to.Write(f.out)
	return len(p), err
}

func (f *Filter) step(b byte) {
	switch {
	case b == escape: // it cancels whatever is under way, and begins the end of a string too
		f.state = inEscape
		f.pending = append(f.pending[:0], b)
	case f.state == inText:
		f.text(b)
	case f.state == inString:
		f.hidden++
		if b == bell || f.hidden > maxString {
			f.drop()
		}
	case b < ' ' || b > '~' || len(f.pending) == maxSequence:
		f.drop()
		f.text(b)
	case f.state == inEscape:
		f.escape(b)
	default:
		f.sequence(b)
	}
}

// text passes only whole characters, because a terminal may take a stray byte for a control.
func (f *Filter) text(b byte) {
	f.pending = append(f.pending, b)
	for utf8.FullRune(f.pending) {
		c, size := utf8.DecodeRune(f.pending)
		if !unicode.IsControl(c) || strings.ContainsRune("\a\b\t\n\v\f\r\x0e\x0f", c) {
			f.out = utf8.AppendRune(f.out, c)
		}
		f.pending = append(f.pending[:0], f.pending[size:]...)
	}
}

func (f *Filter) escape(b byte) {
	f.pending = append(f.pending, b)
	switch {
	case b < '0': // an intermediate byte
	case b == '[' && len(f.pending) == 2:
		f.state = inSequence
	case strings.IndexByte("]PX^_k", b) >= 0:
		f.state = inString
		f.hidden = 0
	case b == '\\' || b == '[':
		f.drop()
	default:
		f.pass()
	}
}

func (f *Filter) sequence(b byte) {
	const window, printer = 't', 'i'
	f.pending = append(f.pending, b)
	switch {
	case b < '@': // a parameter or an intermediate byte
	case b == window || b == printer:
		f.drop()
	default:
		f.pass()
	}
}

func (f *Filter) pass() {
	f.out = append(f.out, f.pending...)
	f.drop()
}

func (f *Filter) drop() {
	f.state = inText
	f.pending = f.pending[:0]
}
