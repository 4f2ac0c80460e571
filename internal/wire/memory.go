package wire

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Limits on a memory store.
const (
	MaxMemories   = 10_000
	MaxMemorySize = 100 << 10

	maxMemoryPath     = 1024
	maxMemorySegments = 20
	maxMemorySegment  = 255 // bytes
)

// A MemoryStore is a folder of text that outlasts sessions.
type MemoryStore struct {
	Type        string   `json:"type"`
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Metadata    Metadata `json:"metadata"`
	Dates
}

// CreateMemoryStore is the body that creates a store.
type CreateMemoryStore struct {
	Name        string        `json:"name" is:"required,min=1,max=255"`
	Description string        `json:"description" is:"max=1024"`
	Metadata    MetadataPatch `json:"metadata" is:"max=64"`
}

// Store returns the new store.
func (p *CreateMemoryStore) Store(id string, now Time) (*MemoryStore, error) {
	s := &MemoryStore{Type: "memory_store", ID: id, Description: p.Description, Dates: Dates{CreatedAt: now, UpdatedAt: now}}
	return s, (&UpdateMemoryStore{Name: p.Name, Metadata: p.Metadata}).Apply(s)
}

// UpdateMemoryStore is the body that updates a store.
type UpdateMemoryStore struct {
	Name        string        `json:"name" is:"min=1,max=255"`
	Description *string       `json:"description" is:"max=1024"`
	Metadata    MetadataPatch `json:"metadata" is:"max=64"`
}

// Apply makes the changes to s.
func (p *UpdateMemoryStore) Apply(s *MemoryStore) (err error) {
	if strings.ContainsFunc(p.Name, unicode.IsControl) {
		return Invalid("name", "must not hold a line break or another control character")
	}
	s.Name = cmp.Or(p.Name, s.Name)
	s.Description = *cmp.Or(p.Description, &s.Description)
	s.Metadata, err = s.Metadata.patched(p.Metadata)
	return err
}

// A Memory is a text at a path in a store.
type Memory struct {
	Type      string  `json:"type"`
	ID        string  `json:"id"`
	StoreID   string  `json:"memory_store_id"`
	Path      string  `json:"path"`
	Content   *string `json:"content"` // only in the full view
	Size      int64   `json:"content_size_bytes"`
	SHA256    string  `json:"content_sha256"`
	VersionID string  `json:"memory_version_id"`
	CreatedAt Time    `json:"created_at"`
	UpdatedAt Time    `json:"updated_at"`
}

// What a version does to its memory.
const (
	MemoryCreated  = "created"
	MemoryModified = "modified"
	MemoryDeleted  = "deleted"
)

// A MemoryVersion is one change of a memory. Only redaction alters it.
type MemoryVersion struct {
	Type       string  `json:"type"`
	ID         string  `json:"id"`
	StoreID    string  `json:"memory_store_id"`
	MemoryID   string  `json:"memory_id"`
	Operation  string  `json:"operation"`
	Path       *string `json:"path"`
	Content    *string `json:"content"`
	Size       *int64  `json:"content_size_bytes"`
	SHA256     *string `json:"content_sha256"`
	CreatedBy  Actor   `json:"created_by"`
	CreatedAt  Time    `json:"created_at"`
	RedactedBy *Actor  `json:"redacted_by,omitempty"`
	RedactedAt *Time   `json:"redacted_at"`
}

// An Actor is a session or an API key.
type Actor struct {
	Type      string `json:"type"`
	SessionID string `json:"session_id,omitempty"`
	KeyID     string `json:"api_key_id,omitempty"`
}

// BySession returns the actor for an agent's writes.
func BySession(id string) Actor { return Actor{Type: "session_actor", SessionID: id} }

// CreateMemory is the body that creates a memory.
type CreateMemory struct {
	Path    string `json:"path" is:"required,min=1"`
	Content string `json:"content" is:"required"`
}

func (p *CreateMemory) finish() error { return CheckMemory(p.Path, p.Content) }

// UpdateMemory is the body that changes or renames a memory.
type UpdateMemory struct {
	Path         string  `json:"path" is:"min=1"`
	Content      *string `json:"content"`
	Precondition *struct {
		Type   string `json:"type" is:"required,oneof=content_sha256"`
		SHA256 string `json:"content_sha256" is:"required"`
	} `json:"precondition"`
}

func (p *UpdateMemory) finish() error {
	if p.Precondition != nil {
		if err := CheckSHA256("precondition.content_sha256", p.Precondition.SHA256); err != nil {
			return err
		}
	}
	return CheckMemory(cmp.Or(p.Path, "/unchanged"), *cmp.Or(p.Content, new("")))
}

var sha256Text = regexp.MustCompile(`^[a-f0-9]{64}$`)

// CheckSHA256 checks the form of a precondition's hash.
func CheckSHA256(field, text string) error {
	if !sha256Text.MatchString(text) {
		return Invalid(field, "must be 64 lowercase hexadecimal digits, not %s", Quote(text))
	}
	return nil
}

// CheckMemory returns an error if a text cannot be stored as a memory at a path.
func CheckMemory(name, content string) error {
	invisible := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }
	switch {
	case len(name) > maxMemoryPath:
		return Invalid("path", "exceeds the limit of %d bytes", maxMemoryPath)
	case !path.IsAbs(name) || name == "/" || path.Clean(name) != name:
		return Invalid("path", `must begin with /, and have no segment that is empty, "." or "..", unlike %s`, Quote(name))
	case strings.Count(name, "/") > maxMemorySegments:
		return Invalid("path", "exceeds the limit of %d segments", maxMemorySegments)
	case slices.ContainsFunc(strings.Split(name, "/"), func(segment string) bool { return len(segment) > maxMemorySegment }):
		return Invalid("path", "has a segment of more than %d bytes, which no sandbox can hold", maxMemorySegment)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, invisible):
		return Invalid("path", "must not hold control or format characters, unlike %s", Quote(name))
	case !norm.NFC.IsNormalString(name):
		return Invalid("path", "must be in Unicode's normalization form C")
	case len(content) > MaxMemorySize:
		return Invalid("content", "exceeds the limit of %d bytes", MaxMemorySize)
	case !utf8.ValidString(content):
		return Invalid("content", "must be text in UTF-8")
	}
	return nil
}
