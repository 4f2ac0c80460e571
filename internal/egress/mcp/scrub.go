package mcp

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress/redact"
)

// A scrubber makes what a server sent fit to keep: valid UTF-8 with no secret. It must see the
// whole text, before any truncation.
type scrubber struct{ secrets *redact.Replacer }

func (s scrubber) text(text string) string {
	return strings.ToValidUTF8(s.secrets.String(text), "\uFFFD")
}

// finds reports whether data holds a secret.
func (s scrubber) finds(data []byte) bool { return !bytes.Equal(s.secrets.Bytes(data), data) }

// body scrubs text that may be JSON.
func (s scrubber) body(data []byte) string {
	if clean := s.json(data); clean != nil {
		data = clean // scrubbed again below, since a secret may span JSON tokens
	}
	return s.text(string(data))
}

// json scrubs each string as it reads once decoded, and keeps the order of
// fields and the digits of numbers. It returns nil for what is not JSON.
func (s scrubber) json(raw []byte) []byte { return s.jsonWith(raw, s.text) }

// jsonWith is like json, but passes each string through rewrite, which must scrub it.
func (s scrubber) jsonWith(raw []byte, rewrite func(string) string) []byte {
	var compact bytes.Buffer
	if json.Compact(&compact, raw) != nil {
		return nil
	}
	out := make([]byte, 0, compact.Len())
	for rest := compact.String(); rest != ""; {
		token := rest[:tokenLen(rest)]
		rest = rest[len(token):]
		switch c := token[0]; {
		case c == '"':
			out = appendString(out, rewrite(gjson.Parse(token).Str))
		case (c == '-' || '0' <= c && c <= '9') && s.text(token) != token:
			out = appendString(out, s.text(token))
		default:
			out = append(out, token...)
		}
	}
	return out
}

// tokenLen measures the string, number or other byte that valid JSON starts with.
func tokenLen(text string) int {
	if text[0] != '"' {
		return max(len(text)-len(strings.TrimLeft(text, "0123456789+-.eE")), 1)
	}
	i := 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// appendString quotes valid UTF-8 with only the escapes that JSON needs, since
// a model reads the result.
func appendString(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c == '\n':
			out = append(out, `\n`...)
		case c < ' ':
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}

// cut shortens valid UTF-8 to limit bytes at most.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return cut(text, limit) + "…"
}

// oneLine makes scrubbed text short, and safe to print.
func oneLine(text string) string {
	blank := func(r rune) bool { return !unicode.IsGraphic(r) || unicode.IsSpace(r) }
	return strings.Join(strings.FieldsFunc(shorten(text, maxQuote), blank), " ")
}
