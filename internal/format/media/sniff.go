package media

import "bytes"

// Sniff returns the media type of a file that begins with start. It knows the types that
// models read and a few more. [net/http] knows others, but would lengthen every sandbox's
// start.
func Sniff(start []byte) string {
	has := func(at int, signature string) bool {
		return bytes.HasPrefix(start[min(at, len(start)):], []byte(signature))
	}
	switch {
	case has(0, "%PDF-"):
		return "application/pdf"
	case has(0, "\x89PNG\r\n\x1a\n"):
		return "image/png"
	case has(0, "\xff\xd8\xff"):
		return "image/jpeg"
	case has(0, "GIF87a"), has(0, "GIF89a"):
		return "image/gif"
	case has(0, "RIFF") && has(8, "WEBPVP"):
		return "image/webp"
	case has(0, "PK\x03\x04"):
		return "application/zip"
	case has(0, "\x1f\x8b\x08"):
		return "application/x-gzip"
	case has(0, "\xff\xfe"):
		return "text/plain; charset=utf-16le"
	case has(0, "\xfe\xff"):
		return "text/plain; charset=utf-16be"
	}
	return "application/octet-stream"
}
