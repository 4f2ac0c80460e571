package api

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

func (a *api) handRoutes() map[string]handler {
	return map[string]handler{
		"POST /wakeful/v1/sessions/{id}/hands":                change(a.attachHand),
		"GET /wakeful/v1/sessions/{id}/hands":                 read(listHands),
		"DELETE /wakeful/v1/sessions/{id}/hands/{name}":       changeAfter(saveBeforeDetach, detachHand),
		"POST /wakeful/v1/sessions/{id}/hands/{name}/execute": a.execute,
		"GET /wakeful/v1/sessions/{id}/executions":            read(listExecutions),
	}
}

// attachMain gives a new session's first hand what its environment asks for.
func (a *api) attachMain(tx *store.Tx, head *store.Head, s *wire.Session) error {
	env, err := get(tx.View, store.Environments, s.EnvironmentID)
	if err != nil {
		return err
	}
	box, err := a.recipe(tx, env)
	switch {
	case err != nil:
		return err
	case env.SelfHosted() && len(s.Resources) > len(wire.OfType(s.Resources, wire.MemoryResource)):
		return wire.Unusable("self_hosted_resources_unsupported", "resources", "the environment %s is self_hosted, where the server cannot mount files or repositories; have its worker fetch them", env.ID)
	case !env.SelfHosted() && box.Provider+box.Image+box.Layer == "":
		return nil // as every log begins
	}
	if err := tx.SetRecipe(head, box); err != nil {
		return err
	}
	box.ID = store.SandboxID(s.ID)
	box.Owner = s.ID
	return tx.Attach(head, wire.MainHand, box, env.SelfHosted())
}

// activeHead returns the head of a session that is not archived.
func activeHead(v store.View, id string) (*store.Head, error) {
	head, err := v.Head(id)
	if err == nil && head.State.Status == session.Terminated {
		return nil, invalid("session %s is archived, and its hands are stopped for good", id)
	}
	return head, orMissing(err, "session", id)
}

func handOf(head *store.Head, name string) (wire.Hand, error) {
	if hand := head.State.Hand(name); hand != nil {
		return *hand, nil
	}
	return wire.Hand{}, refuse(http.StatusNotFound, "session %s has no hand named %s", head.ID, wire.Quote(name))
}

func (a *api) attachHand(tx *store.Tx, id string, in *wire.AttachHand) (*wire.SessionHand, error) {
	var env *wire.Environment // which is locked ahead of any head
	var err error
	if in.EnvironmentID != "" {
		env, err = usableEnvironment(tx.View, in.EnvironmentID)
	}
	head, missing := activeHead(tx.View, id)
	switch {
	case missing != nil || err != nil:
		return nil, cmp.Or(missing, err)
	case head.State.Hand(in.Name) != nil && (in.Name != wire.MainHand || env != nil):
		return nil, refuse(http.StatusConflict, "session %s has a hand named %s already", id, in.Name)
	case len(head.State.Hands) >= wire.MaxHands && in.Name != wire.MainHand:
		return nil, invalid("session %s is at its limit of %d hands; detach one first", id, wire.MaxHands)
	case env != nil:
		err = a.addHand(tx, head, in.Name, env)
	default:
		err = borrowHand(tx, head, in)
	}
	if err != nil {
		return nil, err
	}
	return showHand(tx.View, head, *head.State.Hand(in.Name))
}

func (a *api) addHand(tx *store.Tx, head *store.Head, name string, env *wire.Environment) error {
	if other := head.State.Worker(); other != nil && env.SelfHosted() {
		return wire.Invalid("environment_id", "the hand %s is self_hosted already, and a worker takes every such call of a session for its own", other.Name)
	}
	if env.SelfHosted() && (head.Busy() || len(head.State.Asks) > 0) {
		return invalid("session %s has calls under way or waiting, which a new worker would take for its own; attach it once the turn has ended", head.ID)
	}
	box, err := a.recipe(tx, env)
	if err != nil {
		return err
	}
	box.ID = ids.New("sbx")
	box.Owner = head.ID
	if err := tx.AddSandbox(box); err != nil {
		return err
	}
	return tx.Attach(head, name, box, env.SelfHosted())
}

func borrowHand(tx *store.Tx, head *store.Head, in *wire.AttachHand) error {
	lender, err := activeHead(tx.View, in.FromSessionID)
	if err != nil {
		return err
	}
	lent, err := handOf(lender, cmp.Or(in.FromHand, in.Name))
	if err != nil {
		return err
	}
	box, err := tx.SandboxOf(lender, lent)
	switch {
	case err != nil:
		return err
	case lent.Worker:
		return invalid("the hand %s is self_hosted, and its worker serves one session alone", lent.Name)
	case head.Uses(box.ID):
		return refuse(http.StatusConflict, "session %s has that sandbox as a hand already", head.ID)
	case in.Name == wire.MainHand:
		if err := checkMainIsSpare(tx, head); err != nil {
			return err
		}
	}
	if err = tx.Borrow(head, in.Name, box); errors.Is(err, store.ErrDetached) {
		return refuse(http.StatusNotFound, "session %s has just given up its hand %s", lender.ID, lent.Name)
	}
	return err
}

// checkMainIsSpare makes sure that nothing is lost if another's sandbox becomes a session's main hand.
func checkMainIsSpare(tx *store.Tx, head *store.Head) error {
	s, err := tx.Session(head.ID)
	if err != nil {
		return err
	}
	unused, err := tx.Unused(head)
	if main := head.State.Hand(wire.MainHand); err == nil && (!unused || !head.Settled() || main.Worker || main.FromSessionID != "" || len(s.Resources)+len(s.Agent.AllSkills()) > 0) {
		return refuse(http.StatusConflict, `the main hand of session %s is in use; share under another name, as in {"name":"shared","from_hand":"main"}`, head.ID)
	}
	return err
}

func showHand(v store.View, head *store.Head, hand wire.Hand) (*wire.SessionHand, error) {
	box, err := v.SandboxOf(head, hand)
	if errors.Is(err, store.ErrDetached) { // an archived session keeps what its lender has destroyed
		box = store.Sandbox{EnvironmentID: hand.EnvironmentID}
		err = nil
	}
	shown := &wire.SessionHand{Type: "hand", Name: hand.Name, SessionID: head.ID, EnvironmentID: box.EnvironmentID, Status: "stopped"}
	if hand.FromSessionID != "" {
		shown.FromSessionID = &hand.FromSessionID
	}
	if hand.Worker {
		shown.Status = "self_hosted"
	} else if box.Live {
		shown.Status = "running"
	}
	return shown, err
}

func listHands(r *request, q *query) (page wire.Page[*wire.SessionHand], err error) {
	if err := q.done(); err != nil {
		return page, err
	}
	head, err := r.head()
	if err != nil {
		return page, err
	}
	for _, hand := range head.State.Hands {
		shown, err := showHand(r.view(), head, hand)
		if err != nil {
			return page, err
		}
		page.Data = append(page.Data, shown)
	}
	return page, nil
}

func detachHand(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	head, err := activeHead(tx.View, r.id())
	if err != nil {
		return nil, err
	}
	switch hand, err := handOf(head, r.PathValue("name")); {
	case err != nil:
		return nil, err
	case hand.Name == wire.MainHand && hand.FromSessionID == "":
		return nil, invalid("a session's own main hand stays for as long as the session")
	case head.Busy() || head.Operating():
		return nil, whileRunning("detach a hand of", head.ID)
	case hand.Worker && slices.ContainsFunc(head.State.Asks, func(ask projection.Ask) bool { return ask.Worker }):
		return nil, invalid("the hand %s has calls that are waiting for its worker; send user.interrupt first", hand.Name)
	default:
		return map[string]string{"type": "hand_detached", "name": hand.Name}, tx.Detach(head, hand)
	}
}
