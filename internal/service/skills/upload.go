package skills

import (
	"bufio"
	"cmp"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/skill"
	"github.com/wakeful/wakeful/internal/service/files"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// maxDisplayName is in characters.
const maxDisplayName = 255

// An Upload is a skill whose bytes are stored, and that no version refers to yet.
type Upload struct {
	Files []store.Content

	card        skill.Card
	displayName string
	blobs       *store.Upload
}

// Stage stores a skill's files in blobs, which the caller closes after the
// transaction that keeps the skill. An empty display name means the skill's own name.
func Stage(blobs *store.Upload, card skill.Card, sources []skill.File, displayName string) (*Upload, error) {
	if utf8.RuneCountInString(displayName) > maxDisplayName || strings.ContainsFunc(displayName, unicode.IsControl) {
		return nil, wire.Invalid("display_name", "must be one line of at most %d characters", maxDisplayName)
	}
	u := &Upload{card: card, displayName: cmp.Or(displayName, card.Name), blobs: blobs}
	for _, f := range sources {
		if err := u.addFile(f); err != nil {
			return nil, err
		}
	}
	return u, nil
}

func (u *Upload) addFile(f skill.File) error {
	source, err := f.Open()
	if err != nil {
		return wire.Invalid("files", "%s cannot be read: %v", wire.Quote(f.Path), err)
	}
	defer source.Close()
	body := bufio.NewReader(files.Source{Reader: source})
	// Forms and zips from Windows carry no file modes, so a script is known by its first line.
	start, _ := body.Peek(2)
	executable := f.Executable || string(start) == "#!"
	content, err := u.blobs.Add(body, skill.MaxSize)
	if _, unreadable := errors.AsType[files.SourceError](err); unreadable {
		return wire.Invalid("files", "%s cannot be read: %v", wire.Quote(f.Path), err)
	}
	content.Path = f.Path
	content.Executable = executable
	u.Files = append(u.Files, content)
	return err
}

// Create keeps the upload as a new custom skill.
func (u *Upload) Create(tx *store.Tx) (*wire.Skill, error) {
	s := u.newSkill(ids.New("skill"))
	_, err := u.addTo(tx, s)
	return s, err
}

// Install keeps the upload as the newest version of the installed skill with its name,
// which it creates if need be. The transaction's tenant must be [store.Installed].
func (u *Upload) Install(tx *store.Tx) (*wire.Skill, error) {
	if err := tx.Lock(u.card.Name); err != nil {
		return nil, err
	}
	s, err := store.Skills.Get(tx.View, u.card.Name)
	if errors.Is(err, store.ErrNotFound) {
		s = u.newSkill(u.card.Name)
	} else if err != nil {
		return nil, err
	}
	_, err = u.addTo(tx, s)
	return s, err
}

// AddVersion keeps the upload as the newest version of a custom skill.
func (u *Upload) AddVersion(tx *store.Tx, skillID string) (*wire.SkillVersion, error) {
	if err := tx.Lock(skillID); err != nil {
		return nil, err
	}
	s, err := getOwn(tx, skillID)
	if err != nil {
		return nil, err
	}
	switch latest, err := store.SkillVersions(s.ID).Get(tx.View, s.LatestVersion); {
	case errors.Is(err, store.ErrNotFound): // every version has been deleted
	case err != nil:
		return nil, err
	case latest.Name != u.card.Name:
		return nil, wire.Invalid("files", "%s: the name is %q, and every version of this skill must have the name %q", skill.Manifest, u.card.Name, latest.Name)
	}
	return u.addTo(tx, s)
}

func (u *Upload) newSkill(id string) *wire.Skill {
	return &wire.Skill{Type: "skill", ID: id, DisplayName: u.displayName, Source: session.Tag{Type: SourceOf(id)}, CreatedAt: resource.Now()}
}

func (u *Upload) addTo(tx *store.Tx, s *wire.Skill) (*wire.SkillVersion, error) {
	at := resource.Now()
	version := &wire.SkillVersion{
		Type: "skill_version", ID: ids.At("skver", at.Time), SkillID: s.ID,
		Name: u.card.Name, Description: u.card.Description, CreatedAt: at,
	}
	return version, tx.AddSkillVersion(s, version, u.blobs, u.Files)
}
