package sessions

import (
	"slices"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/service/memory"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// Resources mounts repositories, files and memory stores in sessions.
type Resources struct {
	Secrets *vault.Vault
}

// attach gives a session a repository with its token, a copy of a file, or a memory
// store. It must come before the session's head is read.
func (rs *Resources) attach(tx *store.Tx, s *wire.Session, in *wire.NewResource, at wire.Time) (r wire.Resource, err error) {
	r = in.Resource(ids.New("sesrsc"), at)
	switch {
	case in.Type == wire.FileResource:
		r.FileID = ids.New("file")
		err = refusal.OrMissing(tx.MountFile(s.ID, in.FileID, r.FileID), "file", in.FileID)
	case in.Type == wire.MemoryResource:
		var mounted *wire.MemoryStore
		mounted, err = memory.Stores.Active(tx.View, in.StoreID)
		if err == nil {
			r = in.Memory(mounted, s.Resources)
		}
	case in.Token != "":
		err = rs.Secrets.Put(tx, s.ID, r.ID, in.Token)
	}
	if err == nil {
		err = r.CheckNew(s.Resources)
	}
	s.Resources = append(s.Resources, r)
	return r, err
}

// FindResource returns one of a session's resources.
func FindResource(s *wire.Session, key string) (*wire.Resource, error) {
	if i := slices.IndexFunc(s.Resources, func(r wire.Resource) bool { return r.Key() == key }); i >= 0 {
		return &s.Resources[i], nil
	}
	return nil, refusal.Missing("resource of this session", key)
}

// openResource returns a resource that is about to be changed, and its session.
func openResource(tx *store.Tx, sessionID, key string) (*wire.Session, *wire.Resource, error) {
	s, err := changeable(tx.View, sessionID)
	if err != nil {
		return nil, nil, err
	}
	r, err := FindResource(s, key)
	return s, r, err
}

// changeable returns a session whose resources may be changed.
func changeable(v store.View, id string) (*wire.Session, error) {
	s, err := v.Session(id)
	if err == nil && s.ArchivedAt != nil {
		return nil, refusal.Invalid("session %s is archived and cannot be changed", id)
	}
	return s, refusal.OrMissing(err, "session", id)
}

// Add mounts a file in a session.
func (rs *Resources) Add(tx *store.Tx, id string, in *wire.NewResource) (*wire.Resource, error) {
	s, err := changeable(tx.View, id)
	if err != nil {
		return nil, err
	}
	if in.Type != wire.FileResource {
		return nil, wire.Invalid("type", "only a file can be added to a session; give a %s when the session is created", in.Type)
	}
	r, err := rs.attach(tx, s, in, resource.Now())
	if err != nil {
		return nil, err
	}
	return &r, remount(tx, s, wire.Remounted{Added: []wire.Resource{r}})
}

// remount logs a change of a session's files, and stores the session.
func remount(tx *store.Tx, s *wire.Session, change wire.Remounted) error {
	head, err := tx.Head(s.ID)
	if err != nil {
		return err
	}
	if main := head.State.Hand(wire.MainHand); main.Worker || main.FromSessionID != "" {
		return refusal.Invalid("the main hand of session %s is self_hosted or borrowed, so the server cannot mount the session's files there", s.ID)
	}
	if _, err := tx.Append(head, session.NewPrivate(session.Remounted, change)); err != nil {
		return err
	}
	return save(tx, s, head)
}

// Update replaces a repository's token.
func (rs *Resources) Update(tx *store.Tx, sessionID, key string, in *wire.UpdateResource) (*wire.Resource, error) {
	s, r, err := openResource(tx, sessionID, key)
	if err != nil {
		return nil, err
	}
	if r.Type != wire.RepositoryResource {
		return nil, refusal.Invalid("only a repository has an authorization_token, and this resource is a %s", r.Type)
	}
	if err := rs.Secrets.Put(tx, s.ID, r.ID, in.Token); err != nil {
		return nil, err
	}
	r.UpdatedAt = resource.Now()
	return r, tx.PutSession(s)
}

// Delete unmounts a file, and returns the id of its resource.
func (rs *Resources) Delete(tx *store.Tx, sessionID, key string) (string, error) {
	s, r, err := openResource(tx, sessionID, key)
	switch {
	case err != nil:
		return "", err
	case r.Type == wire.RepositoryResource:
		return "", refusal.Invalid("a repository stays for as long as its session; only its authorization_token can be changed")
	case r.Type == wire.MemoryResource:
		return "", refusal.Invalid("a memory store stays for as long as its session")
	}
	if err := tx.DeleteFile(r.FileID); err != nil {
		return "", err
	}
	id := r.ID
	change := wire.Remounted{Removed: []string{r.MountPath}}
	s.Resources = change.Apply(s.Resources)
	return id, remount(tx, s, change)
}
