package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// ErrDetached means that a sandbox is no longer one of a session's hands.
var ErrDetached = errors.New("the hand has been detached")

// A Sandbox is the stored record of a sandbox. It runs under its environment's rules and
// with its owner's credentials, whichever session's call it runs.
type Sandbox struct {
	ID, Tenant, Owner, EnvironmentID string
	Provider, Image                  string // empty for the defaults
	Layer                            string // empty if its environment installs nothing

	Building bool // this is the sandbox that builds the layer, which gets no credentials

	// InstallingProgram is nil unless Building. It is true during the build's step that
	// installs an agent program, and may reach the package registries whatever the environment allows.
	InstallingProgram *atomic.Bool

	// These change.
	Node string // the node that has the sandbox; empty before its first start
	Live bool   // it may have processes
	Fate Fate
}

// Sandbox returns a sandbox of any tenant, or [ErrDetached].
func (s *Store) Sandbox(ctx context.Context, id string) (box Sandbox, err error) {
	err = Patiently(ctx, func() error {
		box, err = s.View(ctx, "").sandbox(id)
		return err
	})
	return box, err
}

func (v View) sandbox(id string) (Sandbox, error) {
	found, err := v.sandboxes(`id = $1`, id)
	if len(found) == 0 {
		return Sandbox{}, cmp.Or(err, ErrDetached)
	}
	return found[0], err
}

func (v View) sandboxes(condition string, args ...any) (found []Sandbox, err error) {
	query := `SELECT id, workspace_id, owner_id, environment_id, provider, image, layer, node, live, fate FROM sandboxes WHERE ` + condition + ` ORDER BY id`
	err = v.each(query, args, func(rows *sql.Rows) error {
		var b Sandbox
		err := rows.Scan(&b.ID, &b.Tenant, &b.Owner, &b.EnvironmentID, &b.Provider, &b.Image, &b.Layer, &b.Node, &b.Live, &b.Fate)
		found = append(found, b)
		return err
	})
	return found, err
}

// busyHands are the hands of the sessions that have unfinished work.
const (
	busyHands = `hands h JOIN sessions s ON s.id = h.session_id WHERE s.needs_brain`
	unused    = `id NOT IN (SELECT h.sandbox_id FROM ` + busyHands + `)`
)

// A Fate is what must still be done to a sandbox that no session will use again.
type Fate string

// The fates of a sandbox.
const (
	Stop    Fate = "stop"
	Destroy Fate = "destroy"
)

// Doomed returns the sandboxes that must now be stopped or destroyed, except those of other
// hosts. It leaves out a sandbox whose last checkpoint is still being taken.
func (s *Store) Doomed(ctx context.Context) ([]Sandbox, error) {
	return s.View(ctx, "").sandboxes(`fate <> '' AND (node = $1 OR node NOT IN `+hosts+`) AND `+unused, s.node.id)
}

// SetOrigin records which files are the workdir of a lease's sandbox.
func (s *Store) SetOrigin(ctx context.Context, lease Lease, origin string) error {
	return s.writeRetrying(ctx, lease.Tenant, func(tx *Tx) error {
		if err := tx.checkLease(lease); err != nil {
			return err
		}
		return tx.exec(`UPDATE sandboxes SET origin = $2 WHERE id = $1`, lease.Sandbox, origin)
	})
}

// Stopped records that a sandbox has no processes. It does nothing if the sandbox has moved
// to another node, since only this node's old copy has stopped.
func (s *Store) Stopped(ctx context.Context, sandboxID string) error {
	return s.exec(ctx, `UPDATE sandboxes SET live = FALSE WHERE id = $1 AND node = $2`, sandboxID, s.node.id)
}

// Resting logs that an idle sandbox is about to be stopped. From then on no call is sent to
// its instance, however long its last save takes. So a brain that takes over knows that no
// call was lost with the instance.
func (s *Store) Resting(ctx context.Context, box Sandbox) error {
	err := s.Write(ctx, box.Tenant, func(tx *Tx) error {
		err := tx.eachUser(box.ID, func(h *Head, hand wire.Hand) error {
			_, err := tx.Append(h, session.NewPrivate(session.SandboxStopped, struct {
				Sandbox string `json:"sandbox,omitempty"`
			}{hand.Sandbox}))
			return err
		})
		if err != nil {
			return err
		}
		return tx.row(`SELECT id FROM sandboxes WHERE id = $1 AND node = $2`, box.ID, s.node.id).scan(new(string))
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Retired records that a sandbox which was doomed to stop has stopped for good.
func (s *Store) Retired(ctx context.Context, sandboxID string) error {
	return s.exec(ctx, `UPDATE sandboxes SET fate = '' WHERE id = $1 AND fate = $2`, sandboxID, string(Stop))
}

// Live returns this node's sandboxes that may have processes. It also returns, by sandbox
// id, the sessions with unfinished work that use each sandbox.
func (s *Store) Live(ctx context.Context) (live []Sandbox, busy map[string][]string, err error) {
	v := s.View(ctx, "")
	busy = map[string][]string{}
	if live, err = v.sandboxes(`live AND node = $1`, s.node.id); err != nil {
		return nil, nil, err
	}
	err = v.each(`SELECT h.sandbox_id, s.id FROM `+busyHands, nil, func(rows *sql.Rows) error {
		var sandboxID, sessionID string
		err := rows.Scan(&sandboxID, &sessionID)
		busy[sandboxID] = append(busy[sandboxID], sessionID)
		return err
	})
	return live, busy, err
}

// Destroyed deletes the record and the checkpoints of a sandbox whose files are gone.
func (s *Store) Destroyed(ctx context.Context, sandboxID string) error {
	box, err := s.View(ctx, "").sandbox(sandboxID)
	if errors.Is(err, ErrDetached) {
		return nil
	}
	// The row goes last, so that after a crash the rest is done again.
	for dropped := int64(rowsPerWrite); err == nil && dropped == rowsPerWrite; {
		err = s.Write(ctx, box.Tenant, func(tx *Tx) (err error) {
			dropped, err = dropRoots(tx, &Head{sandboxID: sandboxID})
			if err != nil || dropped == rowsPerWrite {
				return err
			}
			if err := tx.dropHolds(sandboxID); err != nil {
				return err
			}
			return tx.exec(`DELETE FROM sandboxes WHERE id = $1`, sandboxID)
		})
	}
	return err
}

// LiveSandboxes returns the tenant's sandboxes that may have processes.
func (v View) LiveSandboxes() ([]Sandbox, error) {
	return v.sandboxes(`live AND workspace_id = $1`, v.tenant)
}
