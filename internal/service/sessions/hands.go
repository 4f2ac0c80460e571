package sessions

import (
	"cmp"
	"errors"
	"slices"

	"github.com/wakeful/wakeful/internal/service/environments"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

// Hands attaches hands to sessions, and takes operators' calls for them.
type Hands struct {
	Environments *environments.Service
	Programs     map[string]wire.Packages // of each harness that is an agent program
}

// attachMain gives a new session's first hand what its environment asks for.
func (hs *Hands) attachMain(tx *store.Tx, head *store.Head, s *wire.Session) error {
	env, err := environments.Kind.Get(tx.View, s.EnvironmentID)
	if err != nil {
		return err
	}
	box, err := hs.mainRecipe(tx, head.State.Harness, env)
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

// PlaceCopy gives a fork or an import its main hand, and logs the surroundings of its
// environment, which may not be the original's.
func (hs *Hands) PlaceCopy(tx *store.Tx, head *store.Head, s *wire.Session) error {
	if err := hs.attachMain(tx, head, s); err != nil {
		return err
	}
	env, err := environments.Kind.Get(tx.View, s.EnvironmentID)
	if err != nil {
		return err
	}
	_, err = tx.Append(head, session.NewPrivate(session.Placed, hs.Environments.Surroundings(env, s.CreatedAt)))
	return err
}

// activeHead returns the head of a session that is not archived.
func activeHead(v store.View, id string) (*store.Head, error) {
	head, err := v.Head(id)
	if err == nil && head.State.Status == session.Terminated {
		return nil, refusal.Invalid("session %s is archived, and its hands are stopped for good", id)
	}
	return head, refusal.OrMissing(err, "session", id)
}

func handOf(head *store.Head, name string) (wire.Hand, error) {
	if hand := head.State.Hand(name); hand != nil {
		return *hand, nil
	}
	return wire.Hand{}, refusal.NotFound("session %s has no hand named %s", head.ID, wire.Quote(name))
}

// Attach gives a session another hand: a new sandbox, or one that another session lends.
func (hs *Hands) Attach(tx *store.Tx, id string, in *wire.AttachHand) (*wire.SessionHand, error) {
	var env *wire.Environment // which is locked ahead of any head
	var err error
	if in.EnvironmentID != "" {
		env, err = environments.Usable(tx.View, in.EnvironmentID)
	}
	head, missing := activeHead(tx.View, id)
	switch {
	case missing != nil || err != nil:
		return nil, cmp.Or(missing, err)
	case head.State.Hand(in.Name) != nil && (in.Name != wire.MainHand || env != nil):
		return nil, refusal.Conflict("session %s has a hand named %s already", id, in.Name)
	case len(head.State.Hands) >= wire.MaxHands && in.Name != wire.MainHand:
		return nil, refusal.Invalid("session %s is at its limit of %d hands; detach one first", id, wire.MaxHands)
	case env != nil:
		err = hs.add(tx, head, in.Name, env)
	default:
		err = borrow(tx, head, in)
	}
	if err != nil {
		return nil, err
	}
	return ShowHand(tx.View, head, *head.State.Hand(in.Name))
}

func (hs *Hands) add(tx *store.Tx, head *store.Head, name string, env *wire.Environment) error {
	if other := head.State.Worker(); other != nil && env.SelfHosted() {
		return wire.Invalid("environment_id", "the hand %s is self_hosted already, and a worker takes every such call of a session for its own", other.Name)
	}
	if env.SelfHosted() && (head.Busy() || len(head.State.Asks) > 0) {
		return refusal.Invalid("session %s has calls under way or waiting, which a new worker would take for its own; attach it once the turn has ended", head.ID)
	}
	box, err := hs.Environments.Recipe(tx, env)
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

func borrow(tx *store.Tx, head *store.Head, in *wire.AttachHand) error {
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
		return refusal.Invalid("the hand %s is self_hosted, and its worker serves one session alone", lent.Name)
	case head.Uses(box.ID):
		return refusal.Conflict("session %s has that sandbox as a hand already", head.ID)
	case in.Name == wire.MainHand:
		if err := checkMainIsSpare(tx, head); err != nil {
			return err
		}
	}
	err = tx.Borrow(head, in.Name, box)
	if errors.Is(err, store.ErrDetached) {
		return refusal.NotFound("session %s has just given up its hand %s", lender.ID, lent.Name)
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
	if err != nil {
		return err
	}
	main := head.State.Hand(wire.MainHand)
	hasMounts := len(s.Resources)+len(s.Agent.AllSkills()) > 0
	if !unused || !head.Settled() || main.Worker || main.FromSessionID != "" || hasMounts {
		return refusal.Conflict(`the main hand of session %s is in use; share under another name, as in {"name":"shared","from_hand":"main"}`, head.ID)
	}
	return nil
}

// ShowHand returns a hand as the API shows it.
func ShowHand(v store.View, head *store.Head, hand wire.Hand) (*wire.SessionHand, error) {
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

// Detach takes a hand from a session. Call [SaveBeforeDetach] first.
func (hs *Hands) Detach(tx *store.Tx, sessionID, name string) error {
	head, err := activeHead(tx.View, sessionID)
	if err != nil {
		return err
	}
	switch hand, err := handOf(head, name); {
	case err != nil:
		return err
	case hand.Name == wire.MainHand && hand.FromSessionID == "":
		return refusal.Invalid("a session's own main hand stays for as long as the session")
	case head.Busy() || head.Operating():
		return whileRunning("detach a hand of", head)
	case hand.Worker && slices.ContainsFunc(head.State.Asks, func(ask projection.Ask) bool { return ask.Worker }):
		return refusal.Invalid("the hand %s has calls that are waiting for its worker; send user.interrupt first", hand.Name)
	default:
		return tx.Detach(head, hand)
	}
}
