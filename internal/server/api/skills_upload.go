package api

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/skill"
	"github.com/wakeful/wakeful/internal/quota/disk"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// An arrival is a skill's upload that has been checked, and waits for its transaction.
type arrival struct {
	skill.Card
	displayName string
	upload      *store.Upload
	files       []store.Content
}

// addTo makes the arrival a skill's newest version.
func (in *arrival) addTo(tx *store.Tx, s *wire.Skill) (*wire.SkillVersion, error) {
	at := now()
	version := &wire.SkillVersion{Type: "skill_version", ID: ids.At("skver", at.Time), SkillID: s.ID, Name: in.Name, Description: in.Description, CreatedAt: at}
	return version, tx.AddSkillVersion(s, version, in.upload, in.files)
}

func (in *arrival) newSkill(id string) *wire.Skill {
	return &wire.Skill{Type: "skill", ID: id, DisplayName: cmp.Or(in.displayName, in.Name), Source: session.Tag{Type: sourceOf(id)}, CreatedAt: now()}
}

func (a *api) createSkill(w http.ResponseWriter, r *request) error {
	return a.receiveSkill(w, r, func(tx *store.Tx, in *arrival) (any, error) {
		s := in.newSkill(ids.New("skill"))
		if _, err := in.addTo(tx, s); err != nil {
			return nil, err
		}
		return r.showSkill(tx.View, s)
	}, "display_name", "display_title")
}

// installSkill adds a version to the skill of that name, if there is one.
func (a *api) installSkill(w http.ResponseWriter, r *request) error {
	return a.receiveSkill(w, r, func(tx *store.Tx, in *arrival) (any, error) {
		if err := tx.Lock(in.Name); err != nil {
			return nil, err
		}
		s, err := store.Skills.Get(tx.View, in.Name)
		if errors.Is(err, store.ErrNotFound) {
			s = in.newSkill(in.Name)
			err = nil
		}
		if err == nil {
			_, err = in.addTo(tx, s)
		}
		return s, err
	})
}

func (a *api) createSkillVersion(w http.ResponseWriter, r *request) error {
	return a.receiveSkill(w, r, func(tx *store.Tx, in *arrival) (any, error) {
		if err := tx.Lock(r.id()); err != nil {
			return nil, err
		}
		s, err := ownSkill(tx, r.id())
		if err != nil {
			return nil, err
		}
		latest, err := store.SkillVersions(s.ID).Get(tx.View, s.LatestVersion)
		if err != nil && !errors.Is(err, store.ErrNotFound) { // as when every version has been deleted
			return nil, err
		}
		if err == nil && latest.Name != in.Name {
			return nil, wire.Invalid("files", "%s: the name is %q, and every version of this skill must have the name %q", skill.Manifest, in.Name, latest.Name)
		}
		version, err := in.addTo(tx, s)
		return r.showSkillVersion(version), err
	})
}

// receiveSkill reads a form of files, or of one zip, with some further fields.
func (a *api) receiveSkill(w http.ResponseWriter, r *request, keep func(*store.Tx, *arrival) (any, error), names ...string) error {
	// A zip is read from its end. With no name, the file goes with the process.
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

	in := &arrival{Card: bundle.Card, displayName: cmp.Or(fields["display_name"], fields["display_title"]), upload: r.store.Upload(r.Context(), r.workspace)}
	defer in.upload.Close()
	if utf8.RuneCountInString(in.displayName) > 255 || strings.ContainsFunc(in.displayName, unicode.IsControl) {
		return wire.Invalid("display_name", "must be one line of at most 255 characters")
	}
	for _, f := range bundle.Files {
		if err := in.add(f); err != nil {
			return err
		}
	}
	key, hash, err := idempotency(r, wire.JSON([]any{in.files, fields}), nil)
	if err != nil {
		return err
	}
	return publish(w, r, key, hash, func(tx *store.Tx) (any, error) { return keep(tx, in) })
}

func (in *arrival) add(f skill.File) error {
	source, err := f.Open()
	if err != nil {
		return wire.Invalid("files", "%s cannot be read: %v", wire.Quote(f.Path), err)
	}
	defer source.Close()
	body := bufio.NewReader(blaming{source})
	start, _ := body.Peek(2) // a form has no modes, and a zip from Windows none that count
	executable := f.Executable || string(start) == "#!"
	content, err := in.upload.Add(body, skill.MaxSize)
	if _, broken := errors.AsType[brokenBody](err); broken {
		return wire.Invalid("files", "%s cannot be read: %v", wire.Quote(f.Path), err)
	}
	content.Path = f.Path
	content.Executable = executable
	in.files = append(in.files, content)
	return err
}
