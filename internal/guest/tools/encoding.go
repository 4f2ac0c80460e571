package tools

import (
	"bufio"
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// A fileEncoding is what a file's byte order mark says. A file without one is
// taken byte for byte; no encoding is guessed.
type fileEncoding struct {
	name  string
	mark  string
	codec encoding.Encoding
}

var unmarked = fileEncoding{codec: encoding.Nop}

// UTF-32 comes first, because one of its marks begins with one of UTF-16's.
var markedEncodings = []fileEncoding{
	{"UTF-32LE", "\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"UTF-32BE", "\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"UTF-16LE", "\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"UTF-16BE", "\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
	{"UTF-8", byteOrderMark, encoding.Nop},
}

const (
	byteOrderMark = "\uFEFF"
	convertAdvice = "If it is Latin-1, for example, iconv -f latin1 -t utf-8 in bash converts it."
)

func encodingOf(start []byte) fileEncoding {
	for _, e := range markedEncodings {
		if bytes.HasPrefix(start, []byte(e.mark)) {
			return e
		}
	}
	return unmarked
}

// decode returns a file's text, without the mark.
func (e fileEncoding) decode(data []byte) string {
	text, _ := e.codec.NewDecoder().Bytes(data[len(e.mark):]) // what is invalid becomes U+FFFD
	return string(text)
}

// encode returns the bytes of a file, with the mark.
func (e fileEncoding) encode(text string) []byte {
	data, _ := e.codec.NewEncoder().String(text) // these encodings have every character
	return []byte(e.mark + data)
}

// isBinaryFile reports whether a file is binary, given its first bytes. The zero bytes of
// UTF-16 do not count.
func isBinaryFile(start []byte) bool {
	return isBinary([]byte(encodingOf(start).decode(start)))
}

// decoded returns a reader of a file's decoded text. r must be at the file's start. The new
// reader's buffer is as large as r's.
func decoded(r *bufio.Reader) *bufio.Reader {
	start, _ := r.Peek(utf8.UTFMax) // a failure comes again with the next read
	e := encodingOf(start)
	_, _ = r.Discard(len(e.mark))
	if e.codec == encoding.Nop {
		return r
	}
	return bufio.NewReaderSize(e.codec.NewDecoder().Reader(r), r.Size())
}

// isUTF8 reports whether the start of a file is valid UTF-8. If piece is room bytes long,
// its last character may be cut short.
func isUTF8(piece []byte, room int) bool {
	for cut := 1; cut < utf8.UTFMax && len(piece) == room; cut++ {
		if end := piece[len(piece)-cut:]; utf8.RuneStart(end[0]) && !utf8.FullRune(end) {
			return utf8.Valid(piece[:len(piece)-cut])
		}
	}
	return utf8.Valid(piece)
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
