package api

import (
	"cmp"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/wakeful/wakeful/internal/format/skill"
	"github.com/wakeful/wakeful/internal/quota/disk"
	"github.com/wakeful/wakeful/internal/service/skills"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) createSkill(w http.ResponseWriter, r *request) error {
	return a.receiveSkill(w, r, func(tx *store.Tx, upload *skills.Upload) (any, error) {
		s, err := upload.Create(tx)
		if err != nil {
			return nil, err
		}
		return r.showSkill(tx.View, s)
	}, "display_name", "display_title")
}

func (a *api) installSkill(w http.ResponseWriter, r *request) error {
	return a.receiveSkill(w, r, func(tx *store.Tx, upload *skills.Upload) (any, error) { return upload.Install(tx) })
}

func (a *api) createSkillVersion(w http.ResponseWriter, r *request) error {
	return a.receiveSkill(w, r, func(tx *store.Tx, upload *skills.Upload) (any, error) {
		version, err := upload.AddVersion(tx, r.id())
		if err != nil {
			return nil, err
		}
		return r.showSkillVersion(version), nil
	})
}

// receiveSkill reads a form of files, or of one zip, with some further fields.
func (a *api) receiveSkill(w http.ResponseWriter, r *request, keep func(*store.Tx, *skills.Upload) (any, error), names ...string) error {
	// A zip is read from its end, so it is spooled to a file. The file is unlinked at once,
	// so that it disappears with the process.
	spool, err := os.CreateTemp(a.TempDir, "skill")
	if err != nil {
		return err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	var files []skill.File
	var size int64
	fields, err := readForm(w, r, skill.MaxSize, "files", func(p part) error {
		if len(files) > 2*skill.MaxFiles { // some may yet be left out
			return wire.Invalid("files", "the skill is over the limit of %d files", skill.MaxFiles)
		}
		from := size
		n, err := io.Copy(disk.OutsideReserve(spool, filepath.Dir(spool.Name())), p)
		size += n
		if size > skill.MaxSize {
			return store.ErrTooLarge
		}
		files = append(files, skill.File{Path: p.filename, Open: func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(spool, from, n)), nil }})
		return err
	}, names...)
	if err != nil {
		return err
	}
	bundle, err := skill.ReadUpload(files, io.NewSectionReader(spool, 0, size))
	if err != nil {
		return wire.Invalid("files", "%v", err)
	}

	blobs := r.store.Upload(r.Context(), r.tenant)
	defer blobs.Close()
	upload, err := skills.Stage(blobs, bundle.Card, bundle.Files, cmp.Or(fields["display_name"], fields["display_title"]))
	if err != nil {
		return err
	}
	key, hash, err := idempotency(r, wire.JSON([]any{upload.Files, fields}), nil)
	if err != nil {
		return err
	}
	return publish(w, r, key, hash, func(tx *store.Tx) (any, error) { return keep(tx, upload) })
}
