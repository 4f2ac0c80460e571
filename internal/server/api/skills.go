package api

import (
	"archive/zip"
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) skillRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/skills":                                a.createSkill,
		"GET /v1/skills":                                 read(listSkills),
		"GET /v1/skills/{id}":                            read(getSkill),
		"DELETE /v1/skills/{id}":                         change(deleteSkill),
		"POST /v1/skills/{id}/versions":                  a.createSkillVersion,
		"GET /v1/skills/{id}/versions":                   read(listSkillVersions),
		"GET /v1/skills/{id}/versions/{version}":         read(getSkillVersion),
		"DELETE /v1/skills/{id}/versions/{version}":      changeAt(deleteSkillVersion),
		"GET /v1/skills/{id}/versions/{version}/content": a.downloadSkill,

		"POST /wakeful/v1/skills":        forOperator(forAll(a.installSkill)),
		"DELETE /wakeful/v1/skills/{id}": forOperator(forAll(change(deleteSkill))),
	}
}

// forAll has a handler work on the skills that every workspace sees.
func forAll(h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		r.workspace = store.Installed
		return h(w, r)
	}
}

// sourceOf tells by its id where a skill is from: an installed one goes by its name, which has no underscore.
func sourceOf(skillID string) string {
	if strings.Contains(skillID, "_") {
		return wire.CustomSkill
	}
	return wire.AnthropicSkill
}

func listSkills(r *request, q *query) (wire.Page[any], error) {
	only := q.oneOf("source", wire.CustomSkill, wire.AnthropicSkill)
	p := pager{q.page("skill", true), q.number("limit", 20, 1000)}
	page, err := listFrom(q, p, store.Skills.ID, func(within store.Range) (all []*wire.Skill, more bool, _ error) {
		for _, source := range []string{wire.CustomSkill, wire.AnthropicSkill} {
			if cmp.Or(only, source) != source {
				continue
			}
			some, further, err := store.Skills.List(r.view().SkillsOf(source), within)
			if err != nil {
				return nil, false, err
			}
			all = append(all, some...)
			more = more || further
		}
		slices.SortFunc(all, func(a, b *wire.Skill) int { return cmp.Compare(b.ID, a.ID) })
		return all[:min(len(all), p.limit)], more || len(all) > p.limit, nil
	}, store.Range{})
	if err != nil {
		return wire.Page[any]{}, err
	}
	shown := wire.Page[any]{Data: make([]any, len(page.Data)), NextPage: page.NextPage}
	for i, s := range page.Data {
		shown.Data[i], err = r.showSkill(r.view().SkillsOf(s.Source.Type), s)
		if err != nil {
			return shown, err
		}
	}
	return shown, nil
}

func getSkill(r *request, q *query) (any, error) {
	v := r.view().SkillsOf(sourceOf(r.id()))
	s, err := get(v, store.Skills, r.id())
	if err := cmp.Or(q.done(), err); err != nil {
		return nil, err
	}
	return r.showSkill(v, s)
}

// ownSkill returns a skill that the transaction's workspace may change.
func ownSkill(tx *store.Tx, id string) (*wire.Skill, error) {
	s, err := get(tx.View, store.Skills, id)
	if _, absent := store.Skills.Get(tx.SkillsOf(wire.AnthropicSkill), id); err != nil && absent == nil {
		return nil, forbidden("the skill %s is installed for all workspaces, and only `wakeful skills` with the operator's key changes it", id)
	}
	return s, err
}

func deleteSkill(tx *store.Tx, id string, _ *noBody) (map[string]string, error) {
	if _, err := ownSkill(tx, id); err != nil {
		return nil, err
	}
	return map[string]string{"type": "skill_deleted", "id": id, "skill_id": id}, tx.DeleteSkill(id)
}

func listSkillVersions(r *request, q *query) (wire.Page[any], error) {
	v, table := r.view().SkillsOf(sourceOf(r.id())), store.SkillVersions(r.id())
	if _, err := get(v, store.Skills, r.id()); err != nil {
		return wire.Page[any]{}, err
	}
	p := pager{q.page(table.Kind, true), q.number("limit", 20, 1000)}
	page, err := listFrom(q, p, table.ID, func(within store.Range) ([]*wire.SkillVersion, bool, error) {
		if r.caller().Role == wire.Worker {
			return listVersionsInUse(r, v, within)
		}
		return table.List(v, within)
	}, store.Range{})
	shown := wire.Page[any]{Data: make([]any, len(page.Data)), NextPage: page.NextPage}
	for i, version := range page.Data {
		shown.Data[i] = r.showSkillVersion(version)
	}
	return shown, err
}

// listVersionsInUse is the list that a worker gets, newest first.
func listVersionsInUse(r *request, v store.View, within store.Range) (found []*wire.SkillVersion, more bool, _ error) {
	inUse, err := r.versionsInUse()
	if err != nil {
		return nil, false, err
	}
	slices.Sort(inUse)
	for _, id := range slices.Backward(slices.Compact(inUse)) {
		version, err := store.SkillVersions(r.id()).Get(v, id)
		if errors.Is(err, store.ErrNotFound) || within.Before != "" && id >= within.Before {
			continue
		}
		if err != nil {
			return nil, false, err
		}
		if len(found) == within.Limit {
			return found, true, nil
		}
		found = append(found, version)
	}
	return found, false, nil
}

// skillAt returns a version by its id or its number, or the latest.
func skillAt(v store.View, skillID, version string) (*wire.SkillVersion, error) {
	v = v.SkillsOf(sourceOf(skillID))
	s, err := get(v, store.Skills, skillID)
	if err != nil {
		return nil, err
	}
	if version == wire.Latest {
		version = s.LatestVersion
	}
	return findSkillVersion(v, skillID, version)
}

func getSkillVersion(r *request, q *query) (any, error) {
	version, err := skillAt(r.view(), r.id(), r.PathValue("version"))
	if err := cmp.Or(q.done(), err); err != nil {
		return nil, err
	}
	return r.showSkillVersion(version), nil
}

func deleteSkillVersion(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	s, err := ownSkill(tx, r.id())
	if err != nil {
		return nil, err
	}
	version, err := findSkillVersion(tx.View, s.ID, r.PathValue("version"))
	if err != nil {
		return nil, err
	}
	id, table := version.ID, store.SkillVersions(s.ID)
	if err := tx.DeleteSkillVersion(s.ID, id); err != nil {
		return nil, err
	}
	left, _, err := table.List(tx.View, store.Range{Desc: true, Limit: 1})
	switch {
	case err != nil:
		return nil, err
	case len(left) > 0:
		s.LatestVersion = left[0].ID
	case !r.wantsDatedSkills(): // whose clients delete every version first, and then the skill
		return nil, invalid("%s is the only version of its skill; delete the skill instead", id)
	}
	s.UpdatedAt = now()
	return map[string]string{"type": "skill_version_deleted", "id": id, "skill_version_id": id}, store.Skills.Put(tx, s)
}

func (a *api) downloadSkill(w http.ResponseWriter, r *request) error {
	version, err := skillAt(r.view(), r.id(), r.PathValue("version"))
	if err := cmp.Or(parseQuery(r).done(), err); err != nil {
		return err
	}
	v := r.view().SkillsOf(sourceOf(version.SkillID))
	files, err := v.Contents(version.ID)
	if err != nil {
		return err
	}
	offerDownload(w, "application/zip", version.Name+".zip")
	archive := zip.NewWriter(paced{w, r})
	for _, f := range files {
		header := &zip.FileHeader{Name: version.Name + "/" + f.Path, Method: zip.Deflate, Modified: version.CreatedAt.Time}
		header.SetMode(0o644)
		if f.Executable {
			header.SetMode(0o755)
		}
		entry, err := archive.CreateHeader(header)
		if err == nil {
			_, err = io.Copy(entry, v.Open(f))
		}
		if err != nil {
			a.abort(w, r, err)
		}
	}
	if err := archive.Close(); err != nil {
		a.abort(w, r, err)
	}
	return nil
}
