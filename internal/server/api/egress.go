package api

import "github.com/wakeful/wakeful/internal/wire"

func (a *api) egressRoutes() map[string]handler {
	return map[string]handler{"GET /wakeful/v1/sessions/{id}/egress": read(listEgress)}
}

func listEgress(r *request, q *query) (page wire.Page[wire.EgressRecord], err error) {
	place := q.page("egress"+r.id(), q.oneOf("order", "asc", "desc") == "desc")
	limit := q.number("limit", 100, 1000)
	if err := q.done(); err != nil {
		return page, err
	}
	if _, err := r.head(); err != nil {
		return page, err
	}
	records, err := r.view().Egress(r.id(), place.Seq, place.Desc, limit+1)
	if len(records) > limit {
		records = records[:limit]
		place.Seq = records[limit-1].Seq
		page.NextPage = place.token()
	}
	page.Data = append([]wire.EgressRecord{}, records...)
	return page, err
}
