package sessions

import (
	"errors"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
)

// ReachableSandbox returns the sandbox behind a session's hand, or the reason why nobody
// can connect to it.
func ReachableSandbox(v store.View, sessionID, handName string) (store.Sandbox, error) {
	head, err := activeHead(v, sessionID)
	if err != nil {
		return store.Sandbox{}, err
	}
	hand, err := handOf(head, handName)
	if err != nil {
		return store.Sandbox{}, err
	}
	if hand.Worker {
		return store.Sandbox{}, refusal.Invalid("the hand %s is self_hosted, so this server has no link to it; connect to its worker's machine instead", hand.Name)
	}
	held, err := v.Held(head.ID)
	if err != nil {
		return store.Sandbox{}, err
	}
	if held {
		return store.Sandbox{}, refusal.Invalid("the session's turn is held, because this database is a copy; send it user.interrupt, or run `wakeful resume`")
	}
	box, err := v.SandboxOf(head, hand)
	if errors.Is(err, store.ErrDetached) {
		return box, refusal.NotFound("session %s has just given up its hand %s", head.ID, hand.Name)
	}
	return box, err
}
