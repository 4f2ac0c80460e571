package web

import (
	"bytes"
	"cmp"
	"mime"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

const (
	pdfType    = "application/pdf"
	binaryType = "application/octet-stream"
)

func isHTML(mediaType string) bool {
	return mediaType == "text/html" || mediaType == "application/xhtml+xml"
}

func isText(mediaType string) bool {
	subtype := mediaType[strings.LastIndexAny(mediaType, "/+")+1:]
	return strings.HasPrefix(mediaType, "text/") || subtype == "json" || subtype == "xml"
}

func isMedia(mediaType string) bool {
	return among(mediaType, pdfType, "image/png", "image/jpeg", "image/gif", "image/webp")
}

// mediaType checks the Content-Type header against the content, because servers often label
// files wrongly.
func (d *download) mediaType() string {
	declared, params, _ := mime.ParseMediaType(d.contentType)
	sniffed, _, _ := strings.Cut(http.DetectContentType(d.body), ";")
	start := d.body[:min(len(d.body), 1024)]
	switch {
	case isMedia(sniffed) && (!isText(declared) || !utf8.Valid(d.body)):
		return sniffed
	case declared == pdfType && bytes.Contains(start, []byte("%PDF-")):
		return pdfType
	case !isText(declared) && isText(sniffed):
		return sniffed
	case isText(declared) && !isText(sniffed) && bytes.Count(start, []byte{0}) > 1 &&
		!strings.HasPrefix(strings.ToLower(params["charset"]), "utf-16"):
		return binaryType
	}
	if len(declared) > 255 { // it goes into errors, and is no real type
		return sniffed
	}
	return cmp.Or(declared, sniffed)
}

// Compiled lazily, because every sandbox's guest runs this package's start-up.
var charsetDeclaration = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)<(?:meta\s[^<>]*charset|\?xml\s[^<>]*encoding)\s*=\s*["']?([\w-]+)`)
})

// decode returns body as UTF-8. A byte order mark decides first and the header second. Without
// them, a body that looks like UTF-8 is read as UTF-8, whatever it declares.
func decode(body []byte, contentType string, isHTML bool) string {
	encoding, name, certain := charset.DetermineEncoding(body, contentType)
	switch {
	case certain, isHTML && name == "iso-2022-jp": // which is all ASCII
	case looksLikeUTF8(body):
		encoding, _ = charset.Lookup("utf-8")
	default:
		// DetermineEncoding reads no XML declaration, and no further than 1 KB.
		if m := charsetDeclaration().FindSubmatch(body[:min(len(body), 32<<10)]); m != nil {
			if declared, name := charset.Lookup(string(m[1])); declared != nil && !strings.HasPrefix(name, "utf-16") {
				encoding = declared
			}
		}
	}
	if decoded, err := encoding.NewDecoder().Bytes(body); err == nil {
		body = decoded
	}
	s := strings.ReplaceAll(strings.TrimPrefix(string(body), "\uFEFF"), "\x00", "")
	return strings.ToValidUTF8(s, "\uFFFD")
}

// looksLikeUTF8 forgives a few stray bytes. Other encodings have far more.
func looksLikeUTF8(body []byte) bool {
	good, bad := 0, 0
	for _, r := range string(body) {
		if r == utf8.RuneError {
			bad++
		} else if r >= utf8.RuneSelf {
			good++
		}
	}
	return good >= 4*bad || utf8.Valid(body)
}
