// Package wire holds the shapes of the public API, and the strict decoder that
// checks requests against them. The same shapes are stored, so a field's JSON
// name is part of the data format.
package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf16"

	"github.com/wakeful/wakeful/session"
)

// MaxDepth is the deepest nesting of JSON that is accepted from anyone.
const MaxDepth = 64

// JSON encodes a value of one of our own types compactly. Those always encode
// as long as the raw JSON in them has been checked, so a failure is a bug.
func JSON(v any) json.RawMessage {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(fmt.Sprintf("encoding a %T: %v", v, err))
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// As decodes an entry's body or private data. What does not fit is left zero,
// because a fold must get past any entry.
func As[T any](data json.RawMessage) (v T) {
	_ = json.Unmarshal(data, &v)
	return v
}

// TooDeep reports whether JSON nests deeper than [MaxDepth].
func TooDeep(data []byte) bool { return Exceeds(data, MaxDepth, math.MaxInt) }

// Exceeds reports whether JSON nests deeper than maxDepth or has more than maxValues values.
// It allocates nothing, so it can run before any parser.
func Exceeds(data []byte, maxDepth, maxValues int) bool {
	depth, values, inString := 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
			values++
		case c == '}' || c == ']':
			depth--
		case c == ',':
			values++
		}
		if depth > maxDepth || values > maxValues {
			return true
		}
	}
	return false
}

// Clean returns valid JSON with its broken UTF-8 and its unpaired surrogates
// replaced. Go's parser lets both through; model services and PostgreSQL do not.
func Clean(data []byte) []byte {
	data = bytes.ToValidUTF8(data, []byte("\uFFFD")) // always a copy
	for i := 0; i < len(data); i++ {
		if data[i] != '\\' {
			continue
		}
		switch r := escapedRune(data[i:]); {
		case !utf16.IsSurrogate(r):
			i++
		case utf16.DecodeRune(r, escapedRune(data[i+6:])) != '\uFFFD':
			i += 11
		default:
			copy(data[i:], `\ufffd`)
		}
	}
	return data
}

// escapedRune reads a leading \uXXXX, or returns 0.
func escapedRune(data []byte) rune {
	if len(data) < 6 || data[0] != '\\' || data[1] != 'u' {
		return 0
	}
	n, _ := strconv.ParseUint(string(data[2:6]), 16, 16)
	return rune(n)
}

// Time is an instant as the API writes it.
type Time struct{ time.Time }

// MarshalJSON implements [json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) {
	return strconv.AppendQuote(nil, t.UTC().Format(session.TimeFormat)), nil
}

// None is a list that is always empty, because its feature is not supported.
type None struct{}

// MarshalJSON implements [json.Marshaler].
func (None) MarshalJSON() ([]byte, error) { return []byte("[]"), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (*None) UnmarshalJSON([]byte) error { return nil }

// A Page is part of a list.
type Page[T any] struct {
	Data     []T     `json:"data"`
	NextPage *string `json:"next_page"`
}
