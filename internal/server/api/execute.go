package api

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// maxOperations is how many operators' calls may wait for one session's hands.
const maxOperations = 100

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
		// An outage is waited out, since its 503 would have an SDK make the call again.
		switch x, err := outcome(r.view(), r.id(), callID); {
		case err != nil && !errors.Is(err, store.ErrUnavailable):
			return orMissing(err, "session", r.id())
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
			return refuse(http.StatusServiceUnavailable, "the server is shutting down; the call %s goes on, and the session's executions will have its result", callID)
		}
	}
}

// outcome returns a call once it has finished, and until then nil.
func outcome(v store.View, sessionID, callID string) (*wire.Execution, error) {
	head, err := v.Head(sessionID) // first, so that the entries are no older
	if err != nil {
		return nil, err
	}
	call, err := v.Entry(sessionID, callID)
	if err != nil {
		return nil, err
	}
	switch x, err := execution(v, sessionID, call); {
	case err != nil:
		return nil, err
	case x.FinishedAt != nil:
		return x, nil
	case head.Settled():
		return nil, invalid("the session's harness has left the call %s unanswered", callID)
	}
	return nil, nil
}

func (a *api) logOperation(tx *store.Tx, r *request, in *wire.Execute) (map[string]string, error) {
	head, err := activeHead(tx.View, r.id())
	if err != nil {
		return nil, err
	}
	hand, err := handOf(head, r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	held, err := tx.Held(head.ID)
	if err != nil {
		return nil, err
	}
	if held {
		return nil, invalid("the session's turn is held, because this database is a copy; send it user.interrupt, or run `wakeful resume`")
	}
	var tools []string
	if provider := a.Sandboxes[hand.Provider]; provider != nil {
		for _, tool := range provider.Tools() {
			tools = append(tools, tool.Name)
		}
	}
	switch {
	case hand.Worker:
		return nil, invalid("the hand %s is self_hosted, and its worker runs only the agent's calls", hand.Name)
	case !slices.Contains(tools, in.Name):
		return nil, wire.Invalid("name", "the hand %s has no tool %s; it has %s", hand.Name, wire.Quote(in.Name), cmp.Or(strings.Join(tools, ", "), "none"))
	case head.State.Operations >= maxOperations:
		return nil, refuse(http.StatusTooManyRequests, "the session has reached the limit of %d calls that wait; let them finish, or send user.interrupt", maxOperations)
	}
	call, err := only(tx.AppendTask(head, session.NewPrivate(session.OperatorCall, wire.OperatorCall{Hand: hand.Name, Name: in.Name, Input: in.Input, KeyID: r.caller().ID})))
	return map[string]string{"id": call.ID}, err
}

// execution returns a call with its result, if it has one. Results come in the
// order of their calls, so that is among the next few.
func execution(v store.View, sessionID string, call session.Entry) (*wire.Execution, error) {
	x := &wire.Execution{Type: "execution", ID: call.ID, OperatorCall: wire.As[wire.OperatorCall](call.Private), CreatedAt: wire.Time{Time: call.Time}}
	after := call.Seq
	for range maxOperations {
		next, err := v.Entries(sessionID, session.Query{Thread: session.OperatorThread, Types: []string{session.OperatorResult}, After: after, Limit: 1})
		if err != nil || len(next) == 0 {
			return x, err
		}
		if result := wire.As[wire.OperatorResult](next[0].Private); result.ID == call.ID {
			x.FinishedAt = &wire.Time{Time: next[0].Time}
			x.Content = append([]model.Block{}, result.Content...)
			x.IsError = result.IsError
			break
		}
		after = next[0].Seq
	}
	return x, nil
}

func listExecutions(r *request, q *query) (page wire.Page[*wire.Execution], err error) {
	place, limit := q.page("execution"+r.id(), true), q.number("limit", 20, 100)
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
		x, err := execution(r.view(), r.id(), call)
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
