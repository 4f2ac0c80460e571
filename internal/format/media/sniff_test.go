package media

import (
	"net/http"
	"testing"
)

func FuzzSniff(f *testing.F) {
	for _, start := range []string{"", "RIFF", "%PDF-1", "\x89PNG\r\n\x1a\n", "\xff\xd8\xff", "GIF87a", "GIF89a", "RIFF0000WEBPVP8", "RIFF0000WAVE", "PK\x03\x04", "\x1f\x8b\x08"} {
		f.Add([]byte(start))
	}
	read := map[string]bool{"application/pdf": true, "image/png": true, "image/jpeg": true, "image/gif": true, "image/webp": true}
	f.Fuzz(func(t *testing.T, start []byte) {
		if got, want := Sniff(start), http.DetectContentType(start); got != want && (read[got] || read[want]) {
			t.Errorf("%q is %s, want %s", start, got, want)
		}
	})
}
