package fork

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/service/agents"
	"github.com/wakeful/wakeful/internal/service/environments"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/service/vaults"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A Service turns finished copies into sessions.
type Service struct {
	Store   *store.Store
	Secrets *vault.Vault
	Agents  *agents.Service
	Hands   *sessions.Hands
}

// OpenSession returns a session, and its history up to an event. With no event id, that is all of it.
func (sv *Service) OpenSession(ctx context.Context, tenant, sessionID, eventID string) (*wire.Session, *Source, error) {
	s, err := sessions.Get(sv.Store.View(ctx, tenant), sessionID)
	if err != nil {
		return nil, nil, err
	}
	source, err := Open(ctx, sv.Store, tenant, s.ID, eventID)
	switch {
	case errors.Is(err, ErrNoEvent):
		err = wire.Invalid("event_id", "the session has no processed event %s", wire.Quote(eventID))
	case errors.Is(err, ErrDue):
		err = refusal.Conflict("the checkpoint is still being taken after %v; try again, or name an earlier event", Patience)
	}
	return s, source, refusal.OrMissing(err, "session", s.ID)
}

// LabelsOf returns the title and metadata that a copy inherits.
func LabelsOf(s *wire.Session) wire.Labels { return wire.Labels{Title: s.Title, Metadata: s.Metadata} }

// Fill copies a history with its checkpoints and outputs, and ends the copy.
func (c *Copy) Fill(source *Source) error {
	err := c.Checkpoints(source.Roots)
	if err == nil {
		err = source.CopyOutputs(c.Draft)
	}
	if err == nil {
		err = source.Replay(c.Add)
	}
	switch {
	case errors.Is(err, ErrChanged), errors.Is(err, blob.ErrMissing):
		return refusal.Conflict("session %s was deleted, or replaced a checkpoint, while it was being copied; try again", source.SessionID)
	case errors.Is(err, store.ErrBadEntry):
		return refusal.Invalid("session %s cannot be copied: %v", source.SessionID, err)
	case err != nil:
		return err
	}
	return c.End(source.Origin)
}

// Fork makes a session of a filled copy of its parent, with the parent's vaults, tokens and mounts.
func (sv *Service) Fork(tx *store.Tx, c *Copy, parent *wire.Session, in *wire.ForkSession) (*wire.Session, error) {
	s := *c.Session // a transaction may run twice
	s.EnvironmentID = cmp.Or(in.EnvironmentID, parent.EnvironmentID)
	_, err := environments.Usable(tx.View, s.EnvironmentID)
	if _, gone := errors.AsType[*refusal.Error](err); gone && in.EnvironmentID == "" {
		return nil, wire.Invalid("environment_id", "the session's own, %s, is deleted; name another", s.EnvironmentID)
	}
	if err != nil {
		return nil, err
	}
	s.VaultIDs, err = vaults.KeepActive(tx.View, parent.VaultIDs)
	if err != nil {
		return nil, err
	}
	if err := sv.copyTokens(tx, c); err != nil {
		return nil, err
	}
	if err := sv.SetModel(&s, in.Model); err != nil {
		return nil, err
	}
	changes, err := KeepMounts(&s, func(r wire.Resource) (bool, error) {
		if r.Type == wire.MemoryResource {
			return true, nil
		}
		err := tx.MountFile(s.ID, c.Renamed[r.FileID], r.FileID)
		if errors.Is(err, store.ErrNotFound) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return nil, err
	}
	if !wire.Same(s.Agent, c.Session.Agent) {
		changes = append(changes, session.NewEvent(session.Updated, session.Update{Agent: &s.Agent}))
	}
	return &s, sv.Publish(tx, c, &s, changes)
}

// Publish stores a copy as a session, gives it its main hand, and appends the entries
// that tell how it differs from its original.
func (sv *Service) Publish(tx *store.Tx, c *Copy, s *wire.Session, changes []session.Entry) error {
	head, err := tx.Publish(c.Draft, s)
	if err != nil {
		return err
	}
	if err := sv.Hands.PlaceCopy(tx, head, s); err != nil {
		return err
	}
	if err := tx.ShowOutputs(s.ID); err != nil {
		return err
	}
	if len(changes) > 0 {
		_, err = tx.Append(head, changes...)
	}
	head.Describe(s)
	return err
}

// KeepMounts removes from a copied session the files and memory stores that keep rejects,
// and returns the entries that record the removal.
func KeepMounts(s *wire.Session, keep func(wire.Resource) (bool, error)) ([]session.Entry, error) {
	var change wire.Remounted
	for _, r := range s.Resources {
		if r.Type == wire.RepositoryResource {
			continue
		}
		if kept, err := keep(r); err != nil {
			return nil, err
		} else if !kept {
			change.Removed = append(change.Removed, r.MountPath)
		}
	}
	if change.Removed == nil {
		return nil, nil
	}
	s.Resources = change.Apply(s.Resources)
	message := fmt.Sprintf("This copy of the session lacks what was mounted at %.2000s.", strings.Join(change.Removed, ", "))
	return []session.Entry{session.NewPrivate(session.Remounted, change), session.Warning(session.ErrorDetail{Type: "unknown_error", Message: message})}, nil
}

// copyTokens is only for a fork, since an archive's former ids cannot be trusted.
func (sv *Service) copyTokens(tx *store.Tx, c *Copy) error {
	for _, r := range wire.OfType(c.Session.Resources, wire.RepositoryResource) {
		token, err := sv.Secrets.Get(tx.View, c.Renamed[r.ID])
		if err == nil {
			err = sv.Secrets.Put(tx, c.Session.ID, r.ID, token)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}

// SetModel gives a copied session another model, if one is named. If the session has a
// budget, it checks that the agent's models have prices. It also checks that the server can run
// any async tools.
func (sv *Service) SetModel(s *wire.Session, m *session.ModelConfig) error {
	if m != nil {
		earlier := s.Agent.Model.Effort
		s.Agent.Model = *m
		if err := sv.Agents.ResolveModel("model", &s.Agent.Model, earlier); err != nil {
			return err
		}
		s.Agent.MirrorSelf()
	}
	if err := sv.Agents.CheckPriced(&s.Agent); err != nil && s.Budget != nil {
		return refusal.Invalid("%v", err) // only the API's own routes have error details
	}
	return sv.Agents.CheckAsyncTools(s)
}
