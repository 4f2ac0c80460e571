package api

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/service/skills"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

func (a *api) skillRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/skills":                                a.createSkill,
		"GET /v1/skills":                                 read(listSkills),
		"GET /v1/skills/{id}":                            read(getSkill),
		"DELETE /v1/skills/{id}":                         deleting(skills.Delete, "skill", "skill_id"),
		"POST /v1/skills/{id}/versions":                  a.createSkillVersion,
		"GET /v1/skills/{id}/versions":                   read(listSkillVersions),
		"GET /v1/skills/{id}/versions/{version}":         read(getSkillVersion),
		"DELETE /v1/skills/{id}/versions/{version}":      changeAt(deleteSkillVersion),
		"GET /v1/skills/{id}/versions/{version}/content": a.downloadSkill,

		"POST /wakeful/v1/skills":        forOperator(forInstalled(a.installSkill)),
		"DELETE /wakeful/v1/skills/{id}": forOperator(forInstalled(deleting(skills.Delete, "skill", "skill_id"))),
	}
}

// forInstalled points a handler at the installed skills, which every tenant sees.
func forInstalled(h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		r.tenant = store.Installed
		return h(w, r)
	}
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
	v := r.view().SkillsOf(skills.SourceOf(r.id()))
	s, err := resource.Get(v, store.Skills, r.id())
	if err := cmp.Or(q.done(), err); err != nil {
		return nil, err
	}
	return r.showSkill(v, s)
}

func listSkillVersions(r *request, q *query) (wire.Page[any], error) {
	v := r.view().SkillsOf(skills.SourceOf(r.id()))
	table := store.SkillVersions(r.id())
	if _, err := resource.Get(v, store.Skills, r.id()); err != nil {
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

func getSkillVersion(r *request, q *query) (any, error) {
	version, err := skills.GetVersion(r.view(), r.id(), r.PathValue("version"))
	if err := cmp.Or(q.done(), err); err != nil {
		return nil, err
	}
	return r.showSkillVersion(version), nil
}

func deleteSkillVersion(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	// Clients of the dated beta delete every version first, and then the skill.
	id, err := skills.DeleteVersion(tx, r.id(), r.PathValue("version"), r.wantsDatedSkills())
	return deleted("skill_version", id, "skill_version_id"), err
}

func (a *api) downloadSkill(w http.ResponseWriter, r *request) error {
	version, err := skills.GetVersion(r.view(), r.id(), r.PathValue("version"))
	if err := cmp.Or(parseQuery(r).done(), err); err != nil {
		return err
	}
	v := r.view().SkillsOf(skills.SourceOf(version.SkillID))
	contents, err := v.Contents(version.ID)
	if err != nil {
		return err
	}
	offerDownload(w, "application/zip", version.Name+".zip")
	if err := skills.WriteZip(paced{w, r}, v, version, contents); err != nil {
		a.abort(w, r, err)
	}
	return nil
}
