// Package skills holds the rules for skills and their versions.
//
// A custom skill belongs to one tenant. An installed skill, which the API calls
// "anthropic", is added by the operator and seen by every tenant. A session pins
// each of its skills to a version when it starts.
//
// A version is named by its id or by its number, which is the time of its
// upload in microseconds. Older clients know only the number.
package skills

import (
	"archive/zip"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// SourceOf tells from a skill's id whether it is custom or installed. An installed
// skill's id is its name, and a name has no underscore.
func SourceOf(skillID string) string {
	if strings.Contains(skillID, "_") {
		return wire.CustomSkill
	}
	return wire.AnthropicSkill
}

// ViewOf returns the view in which a skill is stored: the tenant's own, or the shared one.
func ViewOf(v store.View, skillID string) store.View { return v.SkillsOf(SourceOf(skillID)) }

// Get returns a custom or an installed skill.
func Get(v store.View, id string) (*wire.Skill, error) {
	return resource.Get(ViewOf(v, id), store.Skills, id)
}

// getOwn returns a skill that the transaction's tenant may change.
func getOwn(tx *store.Tx, id string) (*wire.Skill, error) {
	s, err := resource.Get(tx.View, store.Skills, id)
	if err == nil {
		return s, nil
	}
	if _, err := store.Skills.Get(tx.SkillsOf(wire.AnthropicSkill), id); err == nil {
		return nil, refusal.Forbidden("the skill %s is installed for all workspaces, and only `wakeful skills` with the operator's key changes it", id)
	}
	return nil, err
}

// Delete deletes a skill with all of its versions.
func Delete(tx *store.Tx, id string) error {
	if _, err := getOwn(tx, id); err != nil {
		return err
	}
	return tx.DeleteSkill(id)
}

// Number returns a version's number.
func Number(version *wire.SkillVersion) string {
	return strconv.FormatInt(version.CreatedAt.UnixMicro(), 10)
}

// GetVersion returns a version by its id or its number, or the latest for [wire.Latest].
func GetVersion(v store.View, skillID, version string) (*wire.SkillVersion, error) {
	s, err := Get(v, skillID)
	if err != nil {
		return nil, err
	}
	if version == wire.Latest {
		version = s.LatestVersion
	}
	return FindVersion(ViewOf(v, skillID), skillID, version)
}

// FindVersion returns a version by its id or its number. The view must be the skill's own.
func FindVersion(v store.View, skillID, idOrNumber string) (*wire.SkillVersion, error) {
	table := store.SkillVersions(skillID)
	micros, err := strconv.ParseUint(idOrNumber, 10, 62)
	if err != nil {
		return resource.Get(v, table, idOrNumber)
	}
	at := time.UnixMicro(int64(micros))
	found, _, err := table.List(v, store.Range{Since: at, Until: at, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, refusal.Missing("skill version", idOrNumber)
	}
	return found[0], nil
}

// DeleteVersion deletes a version and returns its id. It refuses to delete a skill's
// only version, unless evenLast is set.
func DeleteVersion(tx *store.Tx, skillID, idOrNumber string, evenLast bool) (versionID string, err error) {
	s, err := getOwn(tx, skillID)
	if err != nil {
		return "", err
	}
	version, err := FindVersion(tx.View, s.ID, idOrNumber)
	if err != nil {
		return "", err
	}
	if err := tx.DeleteSkillVersion(s.ID, version.ID); err != nil {
		return "", err
	}
	remaining, _, err := store.SkillVersions(s.ID).List(tx.View, store.Range{Desc: true, Limit: 1})
	switch {
	case err != nil:
		return "", err
	case len(remaining) > 0:
		s.LatestVersion = remaining[0].ID
	case !evenLast:
		return "", refusal.Invalid("%s is the only version of its skill; delete the skill instead", version.ID)
	}
	s.UpdatedAt = resource.Now()
	return version.ID, store.Skills.Put(tx, s)
}

// WriteZip writes a version's files as a zip, in a folder with the skill's name.
func WriteZip(to io.Writer, v store.View, version *wire.SkillVersion, contents []store.Content) error {
	zipped := zip.NewWriter(to)
	for _, f := range contents {
		header := &zip.FileHeader{Name: version.Name + "/" + f.Path, Method: zip.Deflate, Modified: version.CreatedAt.Time}
		header.SetMode(0o644)
		if f.Executable {
			header.SetMode(0o755)
		}
		entry, err := zipped.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := io.Copy(entry, v.Open(f)); err != nil {
			return err
		}
	}
	return zipped.Close()
}
