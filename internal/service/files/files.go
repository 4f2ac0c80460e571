// Package files holds the rules for stored files.
//
// A file is an upload or a session's output. Mounting a file gives the session
// its own copy, which cannot be downloaded or deleted: it goes with its mount.
package files

import (
	"io"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// Get returns a file and where its bytes are.
func Get(v store.View, id string) (*wire.File, store.Content, error) {
	f, content, err := v.File(id)
	return f, content, refusal.OrMissing(err, "file", id)
}

// Downloadable is [Get] for a file whose bytes a client asks for.
func Downloadable(v store.View, id string) (*wire.File, store.Content, error) {
	f, content, err := Get(v, id)
	if err == nil && !f.Downloadable {
		err = refusal.WithCode("file_not_downloadable", "file %s is a session's copy of a mounted file; download the original", f.ID)
	}
	return f, content, err
}

// Delete deletes an upload or an output.
func Delete(tx *store.Tx, id string) error {
	f, _, err := Get(tx.View, id)
	if err != nil {
		return err
	}
	if !f.Downloadable {
		return refusal.Invalid("file %s is session %s's copy of a mounted file; delete that resource instead", id, f.Scope.ID)
	}
	return tx.DeleteFile(id)
}

// A SourceError is a failure to read an upload. It is the client's fault, unlike a failure to store one.
type SourceError struct{ error }

// Unwrap returns the reader's own error.
func (e SourceError) Unwrap() error { return e.error }

// AsSourceError marks an error as the client's fault.
func AsSourceError(err error) error { return SourceError{err} }

// A Source reads an upload, and turns each failure into a [SourceError].
type Source struct{ io.Reader }

func (s Source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = SourceError{err}
	}
	return n, err
}
