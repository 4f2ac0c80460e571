package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// SandboxOf returns the sandbox behind one of a session's hands.
func (v View) SandboxOf(h *Head, hand wire.Hand) (Sandbox, error) {
	return v.sandbox(cmp.Or(hand.Sandbox, h.sandboxID))
}

// checkLease returns [ErrFenced] or [ErrDetached] unless a lease may use its sandbox.
func (tx *Tx) checkLease(lease Lease) error {
	if lease.Epoch == custodyEpoch {
		_, err := tx.inCustody(lease)
		return err
	}
	head, err := tx.leased(lease)
	if err == nil && head.hand(lease.Sandbox) == nil {
		return ErrDetached
	}
	return err
}

// hand returns the session's hand that a sandbox is behind, or nil.
func (h *Head) hand(sandboxID string) *wire.Hand {
	if i := slices.IndexFunc(h.State.Hands, func(hand wire.Hand) bool { return cmp.Or(hand.Sandbox, h.sandboxID) == sandboxID }); i >= 0 {
		return new(h.State.Hands[i])
	}
	return nil
}

// Uses reports whether a sandbox is one of the session's hands.
func (h *Head) Uses(sandboxID string) bool { return h.hand(sandboxID) != nil }

// AddSandbox stores a new sandbox as a hand of its owner. It starts when a call needs it.
func (tx *Tx) AddSandbox(b Sandbox) error {
	err := tx.exec(`INSERT INTO sandboxes (id, workspace_id, owner_id, environment_id, provider, image, layer) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		b.ID, tx.tenant, b.Owner, b.EnvironmentID, b.Provider, b.Image, b.Layer)
	if err != nil {
		return err
	}
	return tx.addHand(b.Owner, b.ID)
}

func (tx *Tx) addHand(sessionID, sandboxID string) error {
	return tx.exec(`INSERT INTO hands (workspace_id, session_id, sandbox_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		tx.tenant, sessionID, sandboxID)
}

// SetRecipe sets the provider, image and layer of a new session's first sandbox.
func (tx *Tx) SetRecipe(h *Head, b Sandbox) error {
	return tx.exec(`UPDATE sandboxes SET provider = $2, image = $3, layer = $4 WHERE id = $1`, h.sandboxID, b.Provider, b.Image, b.Layer)
}

// Unused reports whether a session's first sandbox has never had any files.
func (v View) Unused(h *Head) (bool, error) {
	ids, err := v.column(`SELECT id FROM sandboxes WHERE id = $1 AND NOT live AND origin = ''
		AND NOT EXISTS (SELECT 1 FROM checkpoints WHERE sandbox_id = $1)`, h.sandboxID)
	return len(ids) > 0, err
}

// Attach makes a sandbox a session's hand of that name, and logs it.
func (tx *Tx) Attach(h *Head, name string, b Sandbox, worker bool) error {
	hand := wire.Hand{Name: name, Provider: b.Provider, EnvironmentID: b.EnvironmentID, Worker: worker}
	err := tx.addHand(h.ID, b.ID)
	if b.Owner != h.ID {
		hand.FromSessionID = b.Owner
	}
	if name != wire.MainHand {
		hand.Sandbox = b.ID
	} else if err == nil && h.sandboxID != b.ID {
		if err := tx.revokeHandPreviews(h.ID, name); err != nil { // they were for another sandbox
			return err
		}
		// A lease names the main sandbox, so any current lease must end.
		h.sandboxID = b.ID
		err = tx.exec(`UPDATE sessions SET sandbox_id = $2, lease_holder = '', lease_epoch = lease_epoch + 1 WHERE id = $1`, h.ID, b.ID)
	}
	if err == nil {
		_, err = tx.Append(h, session.NewPrivate(session.HandAttached, hand))
	}
	return err
}

// Detach removes a hand from a session, and destroys its sandbox if the session owns it. A
// borrowed main hand is replaced by the session's own sandbox.
func (tx *Tx) Detach(h *Head, hand wire.Hand) error {
	id := cmp.Or(hand.Sandbox, h.sandboxID)
	if err := tx.exec(`DELETE FROM hands WHERE session_id = $1 AND sandbox_id = $2`, h.ID, id); err != nil {
		return err
	}
	if hand.Name == wire.MainHand {
		own, err := tx.sandbox(SandboxID(h.ID))
		if err != nil {
			return err
		}
		return tx.Attach(h, hand.Name, own, false)
	}
	if err := tx.revokeHandPreviews(h.ID, hand.Name); err != nil {
		return err
	}
	if _, err := tx.Append(h, session.NewPrivate(session.HandDetached, hand)); err != nil || hand.FromSessionID != "" {
		return err
	}
	return tx.doom(h, id, Destroy)
}

// Doom marks a session's own sandboxes to be stopped or destroyed by a brain, and revokes
// the session's previews.
func (tx *Tx) Doom(h *Head, fate Fate) error {
	if err := tx.revokeHandPreviews(h.ID, ""); err != nil {
		return err
	}
	own, err := tx.column(`SELECT b.id FROM hands h JOIN sandboxes b ON b.id = h.sandbox_id WHERE h.session_id = $1 AND b.owner_id = $1 ORDER BY b.id`, h.ID)
	for _, id := range own {
		if err == nil {
			err = tx.doom(h, id, fate)
		}
	}
	return err
}

// doom sets one sandbox's fate. It also detaches the sandbox from the sessions that have
// borrowed it, because it cannot run without its owner's rules.
func (tx *Tx) doom(owner *Head, sandboxID string, fate Fate) error {
	tx.onCommit = append(tx.onCommit, func() { tx.feed.broadcast(Notice{Doomed: true}) })
	// Set the fate first, which waits for any [Tx.Borrow] in progress.
	if err := tx.exec(`UPDATE sandboxes SET fate = $2 WHERE id = $1`, sandboxID, string(fate)); err != nil {
		return err
	}
	return tx.eachUser(sandboxID, func(h *Head, hand wire.Hand) error {
		if h.ID == owner.ID {
			return nil
		}
		return tx.Detach(h, hand)
	})
}

// Borrow is [Tx.Attach] for another session's sandbox. It returns [ErrDetached] if the
// sandbox is to be stopped or destroyed.
func (tx *Tx) Borrow(h *Head, name string, b Sandbox) error {
	err := tx.row(`SELECT id FROM sandboxes WHERE id = $1 AND fate = '' {for update}`, b.ID).scan(new(string))
	if errors.Is(err, ErrNotFound) {
		return ErrDetached
	} else if err != nil {
		return err
	}
	return tx.Attach(h, name, b, false)
}

// eachUser calls fn for the sessions that have a sandbox as a hand, and are not archived.
func (tx *Tx) eachUser(sandboxID string, fn func(*Head, wire.Hand) error) error {
	users, err := tx.column(`SELECT session_id FROM hands WHERE sandbox_id = $1 ORDER BY session_id`, sandboxID)
	if err != nil {
		return err
	}
	for _, id := range users {
		h, err := tx.Head(id)
		if err == nil && h.State.Status != session.Terminated && h.Uses(sandboxID) {
			err = fn(h, *h.hand(sandboxID))
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}
