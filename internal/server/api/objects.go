package api

import (
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// These adapters serve the routes that most stored objects have in common.

// creating adapts a function that needs only the body.
func creating[In, Out any](create func(*store.Tx, *In) (Out, error)) handler {
	return change(func(tx *store.Tx, _ string, in *In) (Out, error) { return create(tx, in) })
}

// getting adapts a function that returns the object which the path names.
func getting[Out any](get func(v store.View, id string) (Out, error)) handler {
	return read(func(r *request, q *query) (out Out, _ error) {
		if err := q.done(); err != nil {
			return out, err
		}
		return get(r.view(), r.id())
	})
}

// listing lists a table's objects, newest first.
func listing[T any](table store.Table[T], maxLimit int) handler {
	return read(func(r *request, q *query) (wire.Page[*T], error) {
		return list(r, q, table, store.Range{IncludeArchived: q.includeArchived()}, maxLimit)
	})
}

// listingByDate is [listing] with the created_at parameters.
func listingByDate[T any](table store.Table[T], maxLimit int) handler {
	return read(func(r *request, q *query) (wire.Page[*T], error) {
		within := store.Range{IncludeArchived: q.includeArchived()}
		within.Since, within.Until = q.created()
		return list(r, q, table, within, maxLimit)
	})
}

// acting adapts a change that takes no body, such as an archive.
func acting[Out any](act func(tx *store.Tx, id string) (Out, error)) handler {
	return change(func(tx *store.Tx, id string, _ *noBody) (Out, error) { return act(tx, id) })
}

// deleting adapts a delete. The other arguments are as for [deleted].
func deleting(remove func(tx *store.Tx, id string) error, noun string, idFields ...string) handler {
	return acting(func(tx *store.Tx, id string) (map[string]string, error) {
		return deleted(noun, id, idFields...), remove(tx, id)
	})
}

// deleted returns the reply to a delete. For some objects the API repeats the id in another field.
func deleted(noun, id string, idFields ...string) map[string]string {
	reply := map[string]string{"type": noun + "_deleted", "id": id}
	for _, field := range idFields {
		reply[field] = id
	}
	return reply
}
