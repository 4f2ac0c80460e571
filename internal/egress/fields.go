package egress

import (
	"bytes"
	"cmp"
	"encoding/json"
	"html"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A bodyFormat says how to tell that a placeholder is the whole value of a field.
// A placeholder within a longer text is never swapped, because the host may store
// that text and show it to anyone.
type bodyFormat struct {
	fields []fieldSyntax
	escape func(secret string) string // gives one of the forms that redact.Secrets knows
}

// A fieldSyntax matches the text before and after a field's value. It is enough to
// look at a window of text, so a body of any size can stream. A body is matched
// as if bodyEdge stood at both of its ends.
type fieldSyntax struct {
	before, after *regexp.Regexp
}

const (
	bodyEdge   = "&"
	lookBehind = 1024
	lookAhead  = 128
)

func syntax(before, after string) fieldSyntax {
	return fieldSyntax{
		before: regexp.MustCompile(before + `\z`),
		after:  regexp.MustCompile(`\A` + after),
	}
}

// xmlTagStart matches a start tag without its closing bracket.
const xmlTagStart = `<[\w:.-]+(\s+[\w:.-]+\s*=\s*("[^"]*"|'[^']*'))*`

var (
	// A quote within a string is escaped, so these match only a whole string. A key has a colon after it.
	jsonBody = &bodyFormat{
		fields: []fieldSyntax{syntax(`[:,\[]\s*"`, `"\s*[,}\]]`)},
		escape: escapeJSON,
	}

	// A name must be URL-encoded. curl sends any text as a form, and "report: TOKEN" is not a
	// field name.
	formBody = &bodyFormat{
		fields: []fieldSyntax{syntax(`&[\w.~*%+\[\]-]+=`, `&`)},
		escape: url.QueryEscape,
	}

	xmlBody = &bodyFormat{
		fields: []fieldSyntax{
			syntax(xmlTagStart+`\s*>`, `</`),
			syntax(xmlTagStart+`\s+[\w:.-]+\s*=\s*"`, `"`),
			syntax(xmlTagStart+`\s+[\w:.-]+\s*=\s*'`, `'`),
		},
		escape: html.EscapeString,
	}
)

// A sectionTracker follows XML into and out of CDATA sections and comments, where
// tags are only text. A section may have begun long before the window of a match.
type sectionTracker struct {
	end  string // of the section that the text is in, if any
	tail []byte // the last bytes, which may be the first of a marker
}

func (s *sectionTracker) inside() bool { return s.end != "" }

// follow takes the next piece of the text.
func (s *sectionTracker) follow(piece []byte) {
	const cdata, comment = "<![CDATA[", "<!--"
	text := slices.Concat(s.tail, piece)
	for {
		marker := cmp.Or(s.end, "<!")
		at := bytes.Index(text, []byte(marker))
		if at < 0 {
			s.tail = text[max(0, len(text)-len(marker)):]
			return
		}
		text = text[at:]
		switch {
		case s.inside():
			s.end = ""
		case bytes.HasPrefix(text, []byte(cdata)):
			marker = cdata
			s.end = "]]>"
		case bytes.HasPrefix(text, []byte(comment)):
			marker = comment
			s.end = "-->"
		case len(text) < len(cdata):
			s.tail = text
			return
		}
		text = text[len(marker):]
	}
}

// multipartBody matches the parts that have no file name. It returns nil for a
// boundary that is missing or is not text.
func multipartBody(boundary string) *bodyFormat {
	const (
		headers     = `([^\r\n]+\r\n)*`
		disposition = `(?i:content-disposition: *form-data; *name=)("[^"\r\n]*"|[^";\r\n]*)\r\n`
	)
	delimiter := "--" + regexp.QuoteMeta(boundary)
	before, err := regexp.Compile(delimiter + `\r\n` + headers + disposition + headers + `\r\n\z`)
	if err != nil || boundary == "" {
		return nil
	}
	after := regexp.MustCompile(`\A\r\n` + delimiter)
	return &bodyFormat{fields: []fieldSyntax{{before, after}}, escape: verbatim}
}

// formatOf returns nil for a body that has no fields, or is compressed.
func formatOf(h http.Header) *bodyFormat {
	kind := mediaType(h)
	switch {
	case len(encodingsOf(h)) > 0, strings.HasPrefix(kind, "application/grpc"):
		return nil
	case strings.HasSuffix(kind, "json"), strings.HasPrefix(kind, "application/x-amz-json"):
		return jsonBody
	case strings.HasSuffix(kind, "xml"):
		return xmlBody
	case kind == "application/x-www-form-urlencoded":
		return formBody
	case kind == "multipart/form-data":
		_, parameters, _ := mime.ParseMediaType(h.Get("Content-Type")) // an error leaves no boundary
		return multipartBody(parameters["boundary"])
	}
	return nil
}

// isField reports whether a value with this text around it is a whole field.
func (f *bodyFormat) isField(before, after []byte) bool {
	before = before[max(0, len(before)-lookBehind):]
	after = after[:min(len(after), lookAhead)]
	for _, field := range f.fields {
		if field.after.Match(after) && field.before.Match(before) {
			return true
		}
	}
	return false
}

func mediaType(h http.Header) string {
	kind, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

func verbatim(s string) string { return s }

func escapeJSON(s string) string {
	quoted, _ := json.Marshal(s) // a string always encodes
	return string(quoted[1 : len(quoted)-1])
}
