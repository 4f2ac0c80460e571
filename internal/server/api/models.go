package api

import (
	"slices"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// wantsBeta reports whether the request is for the beta form of a route.
func (r *request) wantsBeta() bool { return r.URL.Query().Has("beta") }

func (a *api) listModels(r *request, q *query) (page wire.ModelPage, err error) {
	after := q.text("after_id")
	before := q.text("before_id")
	limit := q.number("limit", 20, 1000)
	stages := q.list("lifecycle", "active", "deprecated", "retired")
	if err := q.done(); err != nil {
		return page, err
	}
	models, err := a.Models.Models(r.Context())
	if err != nil {
		return page, err
	}

	from, to := 0, len(models)
	if after != "" {
		from = indexOf(models, after) + 1
		if from == 0 {
			return page, wire.Invalid("after_id", "%s is not in the list", wire.Quote(after))
		}
	}
	if before != "" {
		to = indexOf(models, before)
		if to < 0 {
			return page, wire.Invalid("before_id", "%s is not in the list", wire.Quote(before))
		}
	}
	if to < from || stages != nil && !slices.Contains(stages, "active") {
		to = from
	}
	page.HasMore = to-from > limit
	if page.HasMore && before != "" {
		from = to - limit
	}

	page.Data = []wire.Model{}
	for _, info := range models[from:min(to, from+limit)] {
		page.Data = append(page.Data, wire.ModelOf(info, r.wantsBeta()))
	}
	if n := len(page.Data); n > 0 {
		page.FirstID = &page.Data[0].ID
		page.LastID = &page.Data[n-1].ID
	}
	return page, nil
}

func (a *api) getModel(r *request, q *query) (wire.Model, error) {
	if err := q.done(); err != nil {
		return wire.Model{}, err
	}
	models, err := a.Models.Models(r.Context())
	if err != nil {
		return wire.Model{}, err
	}
	i := indexOf(models, r.id())
	if i < 0 {
		return wire.Model{}, refusal.NotFound(
			"this server does not list the model %s; it lists exact aliases, the models of providers that answer, and Claude once it has WAKEFUL_ANTHROPIC_API_KEY", wire.Quote(r.id()))
	}
	return wire.ModelOf(models[i], r.wantsBeta()), nil
}

func indexOf(models []model.Info, id string) int {
	return slices.IndexFunc(models, func(m model.Info) bool { return m.ID == id })
}
