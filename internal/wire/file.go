package wire

import (
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on files.
const (
	MaxFileSize = 1 << 30
	maxFilename = 500 // characters
)

// A File is an upload, a session's copy of an upload, or an agent's output.
type File struct {
	Type         string     `json:"type"`
	ID           string     `json:"id"`
	Filename     string     `json:"filename"`
	MediaType    string     `json:"mime_type"`
	Size         int64      `json:"size_bytes"`
	Downloadable bool       `json:"downloadable"` // all but a session's copies
	Scope        *FileScope `json:"scope,omitempty"`
	CreatedAt    Time       `json:"created_at"`
	ExpiresAt    *Time      `json:"expires_at"`
}

// MaxOutputs is how many output files a session may have.
const MaxOutputs = 10_000

// A FileScope names the session that a file belongs to, and is deleted with.
type FileScope struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

// CheckFilename returns an error if a name is not a valid filename.
func CheckFilename(name string) error {
	switch {
	case !utf8.ValidString(name):
		return errors.New("its name is not UTF-8")
	case strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("its name holds a control character")
	case utf8.RuneCountInString(name) > maxFilename:
		return fmt.Errorf("its name is over the limit of %d characters", maxFilename)
	}
	return nil
}

// mediaTypes lists the commonest types, so that they do not depend on the machine's own
// table.
var mediaTypes = map[string]string{
	".csv": "text/csv", ".tsv": "text/tab-separated-values", ".md": "text/markdown", ".txt": "text/plain",
	".json": "application/json", ".yaml": "application/yaml", ".yml": "application/yaml",
	".patch": "text/x-diff", ".zip": "application/zip", ".gz": "application/gzip",
	".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
	".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
	".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}

// MediaTypeOf takes a file's type from what its sender says, or else its name, or else its first bytes.
func MediaTypeOf(stated, name string, start []byte) string {
	const unknown = "application/octet-stream"
	extension := strings.ToLower(path.Ext(name))
	for _, guess := range []string{stated, mediaTypes[extension], mime.TypeByExtension(extension), http.DetectContentType(start)} {
		if bare, _, err := mime.ParseMediaType(guess); err == nil && bare != unknown && len(bare) <= 255 && strings.Contains(bare, "/") {
			return bare
		}
	}
	return unknown
}

// ExtensionOf returns a usual extension for a media type, or "".
func ExtensionOf(mediaType string) string {
	for _, extension := range append(slices.Sorted(maps.Keys(mediaTypes)), ".png", ".jpg", ".gif", ".webp", ".pdf", ".html") {
		if MediaTypeOf("", extension, nil) == mediaType {
			return extension
		}
	}
	return ""
}
