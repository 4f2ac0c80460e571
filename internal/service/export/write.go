package export

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"regexp"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/service/fork"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// Write writes a history's archive. If it fails, no [Reader] accepts the partial output.
func Write(to io.Writer, from *fork.Source, labels wire.Labels) error {
	w := &writer{tar: tar.NewWriter(to), digest: sha256.New()}
	if err := w.text(manifestName, wire.JSON(Manifest{format, version, from.Origin, labels})); err != nil {
		return err
	}
	if err := from.Replay(w.entry); err != nil {
		return err
	}
	if err := w.endPart(); err != nil {
		return err
	}
	if err := checkpoint.Walk(from.Roots, from.Blob, w.blob); err != nil {
		return err
	}
	if err := w.outputs(from); err != nil {
		return err
	}
	if err := w.text(checkpointsName, wire.JSON(append([]blob.Root{}, from.Roots...))); err != nil {
		return err
	}
	if err := w.member(digestName, fmt.Appendf(nil, "%x\n", w.digest.Sum(nil))); err != nil {
		return err
	}
	return w.tar.Close()
}

type writer struct {
	tar    *tar.Writer
	digest hash.Hash
	part   []byte
	parts  int
	count  int
}

func (w *writer) member(name string, data []byte) error {
	w.count++
	if w.count > maxMembers {
		return fmt.Errorf("the archive would have more than %d members", maxMembers)
	}
	if err := w.tar.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(data))}); err != nil {
		return err
	}
	_, err := w.tar.Write(data)
	return err
}

func (w *writer) text(name string, data []byte) error {
	w.digest.Write(data)
	return w.member(name, data)
}

func (w *writer) blob(h blob.Hash, b blob.Blob) error {
	return w.member(blobPrefix+h.String(), b.Encode())
}

// vaultID matches the ids of vaults and credentials. Only error events name them, and no
// model is sent those events.
var vaultID = regexp.MustCompile(`\b(vlt|vcrd)_[0-9a-z]{24}\b`)

func (w *writer) entry(e session.Entry) error {
	if e.Type == session.Error {
		e.Body = vaultID.ReplaceAll(e.Body, []byte("${1}_removed"))
	}
	w.part = append(append(w.part, wire.JSON(line{e.ID, e.Type, wire.Time{Time: e.Time}, e.Thread, e.Surfaced, e.Body, e.Private})...), '\n')
	if len(w.part) < partSize {
		return nil
	}
	return w.endPart()
}

func (w *writer) endPart() error {
	part := w.part
	w.part = nil // one large entry must not keep its buffer for the rest of the export
	if len(part) == 0 {
		return nil
	}
	w.parts++
	return w.text(logName(w.parts), part)
}
