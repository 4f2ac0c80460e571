package api

import (
	"errors"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// execute logs an operator's call for the brain to run, and waits for its result.
// The call goes on if the client leaves, and a repeat under the same
// Idempotency-Key waits for that same call.
func (a *api) execute(w http.ResponseWriter, r *request) error {
	updates, cancel := a.Store.Subscribe(r.id(), false)
	defer cancel()
	receipt, err := commit(w, r, nil, a.logOperation)
	if err != nil {
		return err
	}
	r.hold.Shrink(0) // the body is not kept while the call runs
	callID := gjson.GetBytes(receipt, "id").Str
	for {
		// Wait out an outage, because a 503 would make an SDK repeat the call.
		x, err := sessions.FinishedExecution(r.view(), r.id(), callID)
		switch {
		case err != nil && !errors.Is(err, store.ErrUnavailable):
			return refusal.OrMissing(err, "session", r.id())
		case x != nil:
			writeJSON(w, http.StatusOK, wire.JSON(x))
			return nil
		}
		select {
		case <-updates.Ready:
			updates.Take()
		case <-time.After(2 * time.Second): // a brain can settle without appending anything
		case <-r.Context().Done():
			return r.Context().Err()
		case <-a.Closing:
			if r.Header.Get("Idempotency-Key") == "" {
				w.Header().Set("X-Should-Retry", "false") // an SDK would run it twice
			}
			return withStatus(http.StatusServiceUnavailable, "the server is shutting down; the call %s goes on, and the session's executions will have its result", callID)
		}
	}
}

func (a *api) logOperation(tx *store.Tx, r *request, in *wire.Execute) (map[string]string, error) {
	id, err := a.Hands.Execute(tx, r.id(), r.PathValue("name"), r.caller().ID, in)
	return map[string]string{"id": id}, err
}

func listExecutions(r *request, q *query) (page wire.Page[*wire.Execution], err error) {
	place := q.page("execution"+r.id(), true)
	limit := q.number("limit", 20, 100)
	if err := q.done(); err != nil {
		return page, err
	}
	if _, err := r.head(); err != nil {
		return page, err
	}
	calls, err := r.view().Entries(r.id(), session.Query{Types: []string{session.OperatorCall}, Before: place.Seq, Desc: true, Limit: limit + 1, MaxBytes: maxPageBytes})
	if err != nil {
		return page, err
	}
	page.Data = []*wire.Execution{}
	size := 0
	for _, call := range calls[:min(limit, len(calls))] {
		x, err := sessions.Execution(r.view(), r.id(), call)
		if err != nil {
			return page, err
		}
		page.Data = append(page.Data, x)
		place.Seq = call.Seq
		size += len(call.Private) + len(wire.JSON(x.Content))
		if size >= maxPageBytes {
			break
		}
	}
	if len(calls) > limit || size >= maxPageBytes {
		page.NextPage = place.token()
	}
	return page, nil
}
