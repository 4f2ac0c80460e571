package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/service/fork"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

func (a *api) forkRoutes() map[string]handler {
	return map[string]handler{
		"POST /wakeful/v1/sessions/{id}/fork":  a.forkSession,
		"GET /wakeful/v1/sessions/{id}/export": a.exportSession,
		"POST /wakeful/v1/sessions/import":     a.importSession,
	}
}

func (a *api) forkSession(w http.ResponseWriter, r *request) error {
	var in wire.ForkSession
	body, err := decodeBody(w, r, &in)
	if err != nil {
		return err
	}
	key, hash, err := idempotency(r, body, &in)
	if err != nil {
		return err
	}
	if seen, err := hasReceipt(r, key); err != nil {
		return err
	} else if seen {
		return publish[any](w, r, key, hash, nil)
	}
	parent, source, err := openSource(r, in.EventID)
	if err != nil {
		return err
	}
	c, err := fork.Begin(r.Context(), r.store, r.workspace, labelsOf(parent))
	if err != nil {
		return err
	}
	defer c.Close()
	if err := copySource(source, c); err != nil {
		return err
	}
	return publish(w, r, key, hash, func(tx *store.Tx) (*copiedSession, error) {
		s, err := a.settleFork(tx, c, parent, &in)
		return showCopy(s, c), err
	})
}

// A copiedSession is the reply to a fork or an import.
type copiedSession struct {
	*wire.Session

	// FilesWarning is set if the copy's files are not exactly those of its last event.
	FilesWarning string `json:"files_warning,omitempty"`
}

func showCopy(s *wire.Session, c *fork.Copy) *copiedSession {
	shown := &copiedSession{Session: s}
	if c.Caveat != "" {
		shown.FilesWarning = "The copy's " + c.Caveat
	}
	return shown
}

func labelsOf(s *wire.Session) wire.Labels { return wire.Labels{Title: s.Title, Metadata: s.Metadata} }

// openSource returns the request's session, and its history up to an event.
func openSource(r *request, eventID string) (*wire.Session, *fork.Source, error) {
	s, err := r.view().Session(r.id())
	if err != nil {
		return nil, nil, orMissing(err, "session", r.id())
	}
	source, err := fork.Open(r.Context(), r.store, r.workspace, s.ID, eventID)
	switch {
	case errors.Is(err, fork.ErrNoEvent):
		err = wire.Invalid("event_id", "the session has no processed event %s", wire.Quote(eventID))
	case errors.Is(err, fork.ErrDue):
		err = refuse(http.StatusConflict, "the checkpoint is still being taken after %v; try again, or name an earlier event", fork.Patience)
	}
	return s, source, orMissing(err, "session", s.ID)
}

func copySource(source *fork.Source, c *fork.Copy) error {
	err := c.Checkpoints(source.Roots)
	if err == nil {
		err = source.CopyOutputs(c.Draft)
	}
	if err == nil {
		err = source.Replay(c.Add)
	}
	switch {
	case errors.Is(err, fork.ErrChanged), errors.Is(err, blob.ErrMissing):
		return refuse(http.StatusConflict, "session %s was deleted, or replaced a checkpoint, while it was being copied; try again", source.SessionID)
	case errors.Is(err, store.ErrBadEntry):
		return invalid("session %s cannot be copied: %v", source.SessionID, err)
	case err != nil:
		return err
	}
	return c.End(source.Origin)
}

func (a *api) settleFork(tx *store.Tx, c *fork.Copy, parent *wire.Session, in *wire.ForkSession) (*wire.Session, error) {
	s := *c.Session // a transaction may run twice
	s.EnvironmentID = cmp.Or(in.EnvironmentID, parent.EnvironmentID)
	if _, err := usableEnvironment(tx.View, s.EnvironmentID); err != nil {
		if _, gone := errors.AsType[*refusal](err); gone && in.EnvironmentID == "" {
			err = wire.Invalid("environment_id", "the session's own, %s, is deleted; name another", s.EnvironmentID)
		}
		return nil, err
	}
	var err error
	if s.VaultIDs, err = activeVaults(tx.View, parent.VaultIDs); err != nil {
		return nil, err
	}
	if err := a.copyTokens(tx, c); err != nil {
		return nil, err
	}
	if err := a.remodel(&s, in.Model); err != nil {
		return nil, err
	}
	left, err := keepMounts(&s, func(r wire.Resource) (bool, error) {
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
	head, err := tx.Publish(c.Draft, &s)
	if err == nil {
		err = a.placeCopy(tx, head, &s)
	}
	if err == nil {
		err = tx.ShowOutputs(s.ID)
	}
	if err == nil && left != nil {
		_, err = tx.Append(head, left...)
	}
	if err == nil && !wire.Same(s.Agent, c.Session.Agent) {
		_, err = tx.Append(head, session.NewEvent(session.Updated, session.Update{Agent: &s.Agent}))
	}
	if err != nil {
		return nil, err
	}
	head.Describe(&s)
	return &s, nil
}

// keepMounts takes from a copied session the files and memory stores that it is not
// to have, and returns the entries that tell of that.
func keepMounts(s *wire.Session, keep func(wire.Resource) (bool, error)) ([]session.Entry, error) {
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

func usableEnvironment(v store.View, id string) (*wire.Environment, error) {
	env, err := get(v, store.Environments, id)
	if err == nil && env.ArchivedAt != nil {
		err = wire.Invalid("environment_id", "%s is archived and cannot hold new sessions; name another", id)
	}
	return env, err
}

// activeVaults leaves out those that have no secrets any more.
func activeVaults(v store.View, vaultIDs []string) ([]string, error) {
	active := append([]string{}, vaultIDs...)
	for _, id := range slices.Sorted(slices.Values(vaultIDs)) { // each is locked, so the order is fixed
		vault, err := store.Vaults.Get(v, id)
		if errors.Is(err, store.ErrNotFound) || err == nil && vault.ArchivedAt != nil {
			active = slices.DeleteFunc(active, func(other string) bool { return other == id })
		} else if err != nil {
			return nil, err
		}
	}
	return active, nil
}

// copyTokens is only for a fork, whose former ids are this server's own word.
func (a *api) copyTokens(tx *store.Tx, c *fork.Copy) error {
	for _, r := range wire.OfType(c.Session.Resources, wire.RepositoryResource) {
		token, err := a.Vault.Get(tx.View, c.Renamed[r.ID])
		if err == nil {
			err = a.Vault.Put(tx, c.Session.ID, r.ID, token)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}

// remodel gives a copied session another model, if one is named, and makes sure
// that its budget can be kept.
func (a *api) remodel(s *wire.Session, m *session.ModelConfig) error {
	if m != nil {
		earlier := s.Agent.Model.Effort
		s.Agent.Model = *m
		if err := a.settleModel("model", &s.Agent.Model, earlier); err != nil {
			return err
		}
		s.Agent.MirrorSelf()
	}
	if err := a.checkBudgetable(&s.Agent); err != nil && s.Budget != nil {
		return invalid("%v", err) // only the API's own routes have error details
	}
	return nil
}
