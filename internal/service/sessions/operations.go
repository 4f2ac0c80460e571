package sessions

import (
	"cmp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// maxOperations is how many operators' calls may wait for one session's hands.
const maxOperations = 100

// Execute logs an operator's call for the brain to run, and returns its id.
func (hs *Hands) Execute(tx *store.Tx, sessionID, handName, keyID string, in *wire.Execute) (string, error) {
	head, err := activeHead(tx.View, sessionID)
	if err != nil {
		return "", err
	}
	hand, err := handOf(head, handName)
	if err != nil {
		return "", err
	}
	held, err := tx.Held(head.ID)
	if err != nil {
		return "", err
	}
	if held {
		return "", refusal.Invalid("the session's turn is held, because this database is a copy; send it user.interrupt, or run `wakeful resume`")
	}
	tools := hs.Environments.ToolNames(hand.Provider)
	switch {
	case hand.Worker:
		return "", refusal.Invalid("the hand %s is self_hosted, and its worker runs only the agent's calls", hand.Name)
	case !slices.Contains(tools, in.Name):
		return "", wire.Invalid("name", "the hand %s has no tool %s; it has %s", hand.Name, wire.Quote(in.Name), cmp.Or(strings.Join(tools, ", "), "none"))
	case head.State.Operations >= maxOperations:
		return "", refusal.TooMany("the session has reached the limit of %d calls that wait; let them finish, or send user.interrupt", maxOperations)
	}
	call := wire.OperatorCall{Hand: hand.Name, Name: in.Name, Input: in.Input, KeyID: keyID}
	logged, err := tx.AppendTask(head, session.NewPrivate(session.OperatorCall, call))
	if err != nil {
		return "", err
	}
	return logged[0].ID, nil
}

// FinishedExecution returns an operator's call once it has finished, and until then nil.
func FinishedExecution(v store.View, sessionID, callID string) (*wire.Execution, error) {
	head, err := v.Head(sessionID) // first, so that the entries are no older
	if err != nil {
		return nil, err
	}
	call, err := v.Entry(sessionID, callID)
	if err != nil {
		return nil, err
	}
	switch x, err := Execution(v, sessionID, call); {
	case err != nil:
		return nil, err
	case x.FinishedAt != nil:
		return x, nil
	case head.Settled():
		return nil, refusal.Invalid("the session's harness has left the call %s unanswered", callID)
	}
	return nil, nil
}

// Execution returns an operator's call with its result, if it has one. Results come in the
// order of their calls, so that is among the next few.
func Execution(v store.View, sessionID string, call session.Entry) (*wire.Execution, error) {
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
