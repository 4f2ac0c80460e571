package api

import (
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// A cursor is a position in a list. It holds nothing that the client may not see.
type cursor struct {
	List string `json:"l"` // which list it belongs to
	Desc bool   `json:"d,omitempty"`

	ID   string `json:"i,omitempty"` // of the object next to the page
	Back bool   `json:"b,omitempty"` // the page lies before that object

	Seq    int64 `json:"s,omitempty"` // of the last event shown
	Queued int64 `json:"q,omitempty"` // of the last queued event shown
}

func (c cursor) token() *string { return new(base64.RawURLEncoding.EncodeToString(wire.JSON(c))) }

// page returns the cursor that the request continues from, or the list's start.
func (q *query) page(list string, desc bool) cursor {
	c := cursor{List: list, Desc: desc}
	token := q.text("page")
	if token == "" {
		return c
	}
	c = cursor{}
	data, err := base64.RawURLEncoding.DecodeString(token)
	switch {
	case err != nil || json.Unmarshal(data, &c) != nil || c.List != list || !plainText(c.ID):
		q.reject("page", "is not a cursor of this list; pass the next_page of an earlier reply")
	case c.Desc != desc:
		q.reject("page", "is a cursor for the opposite order; keep order the same from page to page")
	}
	return c
}

// A pager walks a list of objects in either direction.
type pager struct {
	cursor
	limit int
}

// rangeFrom narrows r to the page.
func (p pager) rangeFrom(r store.Range) store.Range {
	r.Desc = p.Desc != p.Back
	r.Limit = p.limit
	if !r.Desc {
		r.After = max(r.After, p.ID)
	} else if p.ID != "" && (r.Before == "" || p.ID < r.Before) {
		r.Before = p.ID
	}
	return r
}

// paginate makes a page of what the pager's range held, and returns the cursor
// of the page before it too.
func paginate[T any](p pager, found []*T, more bool, id func(*T) string) (page wire.Page[*T], previous *string) {
	page.Data = append([]*T{}, found...)
	before, after := p.ID != "", more
	if p.Back {
		slices.Reverse(page.Data)
		before, after = after, before
	}
	if n := len(page.Data); n > 0 && after {
		page.NextPage = cursor{List: p.List, Desc: p.Desc, ID: id(page.Data[n-1])}.token()
	}
	if len(page.Data) > 0 && before {
		previous = cursor{List: p.List, Desc: p.Desc, ID: id(page.Data[0]), Back: true}.token()
	}
	return page, previous
}

// list serves a table's objects, newest first.
func list[T any](r *request, q *query, table store.Table[T], within store.Range, maxLimit int) (wire.Page[*T], error) {
	p := pager{q.page(table.Kind+r.id(), true), q.number("limit", 20, maxLimit)}
	return listFrom(q, p, table.ID, func(page store.Range) ([]*T, bool, error) { return table.List(r.view(), page) }, within)
}

// listFrom serves the pager's part of a range.
func listFrom[T any](q *query, p pager, id func(*T) string, find func(store.Range) ([]*T, bool, error), within store.Range) (wire.Page[*T], error) {
	if err := q.done(); err != nil {
		return wire.Page[*T]{}, err
	}
	found, more, err := find(p.rangeFrom(within))
	page, _ := paginate(p, found, more, id)
	return page, err
}
