package shell

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The size of the screen that output is drawn on.
const (
	screenRows    = 200  // the cursor can move up this far
	screenColumns = 1024 // and back this far
)

const (
	escape    = 0x1b
	backspace = '\b'
)

// mayDraw reports whether output has a byte that can move the cursor or begin
// an escape sequence.
func mayDraw(p []byte) bool {
	return bytes.IndexByte(p, '\r') >= 0 || bytes.IndexByte(p, escape) >= 0 || bytes.IndexByte(p, backspace) >= 0
}

// A screen is as much of a terminal as progress bars need. Rows that scroll off
// are written out as plain text. Clearing the screen, or jumping to a fixed row,
// only begins a new screen, so that it erases nothing.
type screen struct {
	in  *bufio.Reader
	out *bufio.Writer

	rows          []row
	cursor, saved position
	controlled    bool // there was an escape sequence or a backspace
}

type row struct {
	cells  []rune
	ending string // as written, so that a CRLF file reads as it is; empty if the row wraps
}

type position struct{ row, column int }

// render writes what a terminal and its scrollback would show of the output in
// the end. It reports whether the output was drawn for a terminal. If it was not,
// the output is better read as it is.
func render(w io.Writer, r io.Reader) bool {
	s := screen{in: bufio.NewReader(r), out: bufio.NewWriter(w), rows: make([]row, 1)}
	var frames frameCounter
	for {
		c, _, err := s.in.ReadRune()
		if err != nil {
			break
		}
		frames.add(c)
		s.handle(c)
	}
	s.finish()
	_ = s.out.Flush() // the writers are in memory
	return s.controlled || frames.isProgressBar()
}

func (s *screen) handle(c rune) {
	switch c {
	case '\n':
		s.nextRow("\n")
	case '\r':
		if s.skip('\n') {
			s.nextRow("\r\n")
			return
		}
		s.cursor.column = 0
	case backspace:
		s.controlled = true
		s.moveTo(s.cursor.row, s.cursor.column-1)
	case escape:
		s.controlled = true
		s.escapeSequence()
	default:
		s.put(c)
	}
}

// skip takes the next byte if it is b.
func (s *screen) skip(b byte) bool {
	_, found := s.takeIf(b, b)
	return found
}

// takeIf takes the next byte if it is in a range.
func (s *screen) takeIf(low, high byte) (byte, bool) {
	b, err := s.in.ReadByte()
	if err != nil {
		return 0, false
	}
	if b < low || b > high {
		_ = s.in.UnreadByte() // cannot fail after a read
		return 0, false
	}
	return b, true
}

func (s *screen) put(c rune) {
	if s.cursor.column == screenColumns {
		s.nextRow("")
	}
	r := &s.rows[s.cursor.row]
	for len(r.cells) <= s.cursor.column {
		r.cells = append(r.cells, ' ')
	}
	r.cells[s.cursor.column] = c
	s.cursor.column++
}

func (s *screen) nextRow(ending string) {
	s.rows[s.cursor.row].ending = ending
	s.cursor = position{row: s.cursor.row + 1}
	if s.cursor.row < len(s.rows) {
		return
	}
	var spare []rune
	if len(s.rows) == screenRows {
		s.writeRow(s.rows[0])
		spare = s.rows[0].cells[:0]
		s.rows = s.rows[1:]
		s.cursor.row--
		s.saved.row--
	}
	s.rows = append(s.rows, row{cells: spare})
}

func (s *screen) moveTo(row, column int) {
	s.cursor = position{min(max(row, 0), len(s.rows)-1), min(max(column, 0), screenColumns-1)}
}

// escapeSequence reads what follows an ESC, by the grammar of ECMA-48.
func (s *screen) escapeSequence() {
	s.takeAll(' ', '/')
	final, _ := s.takeIf('0', '~')
	switch final {
	case '[':
		parameters := s.takeAll(' ', '?')
		command, _ := s.takeIf('@', '~')
		s.control(command, parameters)
	case ']', 'P', 'X', '^', '_':
		s.skipString()
	case '7':
		s.control('s', "")
	case '8':
		s.control('u', "")
	case 'M':
		s.control('A', "")
	}
}

// takeAll takes the bytes in a range, and returns the first few.
func (s *screen) takeAll(low, high byte) string {
	var kept []byte
	for {
		b, found := s.takeIf(low, high)
		if !found {
			return string(kept)
		}
		if len(kept) < 16 {
			kept = append(kept, b)
		}
	}
}

// skipString passes over a title or a link's address. One that is never ended
// takes no more than its line.
func (s *screen) skipString() {
	s.takeAll(' ', 0xff)
	s.skip('\a')
}

// control carries out a control sequence. Colours and modes leave no mark.
func (s *screen) control(command byte, parameters string) {
	first, _, _ := strings.Cut(parameters, ";")
	n, _ := strconv.Atoi(first)
	count := min(max(n, 1), screenColumns)
	at := s.cursor
	switch command {
	case 'A':
		s.moveTo(at.row-count, at.column)
	case 'B':
		s.moveTo(at.row+count, at.column)
	case 'C':
		s.moveTo(at.row, at.column+count)
	case 'D':
		s.moveTo(at.row, at.column-count)
	case 'E':
		s.moveTo(at.row+count, 0)
	case 'F':
		s.moveTo(at.row-count, 0)
	case 'G':
		s.moveTo(at.row, count-1)
	case 'H', 'f':
		s.beginScreen()
	case 'J':
		if n == 0 {
			s.eraseInRow(0)
			s.rows = s.rows[:at.row+1]
			s.rows[at.row].ending = ""
		} else {
			s.beginScreen()
		}
	case 'K':
		s.eraseInRow(n)
	case 's':
		s.saved = at
	case 'u':
		s.moveTo(s.saved.row, s.saved.column)
	}
}

func (s *screen) eraseInRow(mode int) {
	r := &s.rows[s.cursor.row]
	switch {
	case mode == 0:
		r.cells = r.cells[:min(s.cursor.column, len(r.cells))]
	case mode == 1 && s.cursor.column+1 < len(r.cells):
		for i := range s.cursor.column + 1 {
			r.cells[i] = ' '
		}
	default:
		r.cells = r.cells[:0]
	}
}

func (s *screen) beginScreen() {
	if last := &s.rows[len(s.rows)-1]; len(last.cells) > 0 {
		last.ending = "\n"
	}
	s.finish()
	s.rows = make([]row, 1)
	s.cursor = position{}
	s.saved = position{}
}

// finish writes the screen out, less the rows below the cursor that were erased.
func (s *screen) finish() {
	for len(s.rows)-1 > s.cursor.row && len(s.rows[len(s.rows)-1].cells) == 0 {
		s.rows = s.rows[:len(s.rows)-1]
	}
	for i, r := range s.rows {
		if i == len(s.rows)-1 && len(r.cells) == 0 {
			return
		}
		s.writeRow(r)
	}
}

func (s *screen) writeRow(r row) {
	line := s.out.AvailableBuffer()
	for _, c := range r.cells {
		line = utf8.AppendRune(line, c)
	}
	_, _ = s.out.Write(append(line, r.ending...))
}
