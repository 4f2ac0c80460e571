package api

import (
	"slices"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

func (a *api) resourceRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/sessions/{id}/resources":              change(a.addResource),
		"GET /v1/sessions/{id}/resources":               read(listResources),
		"GET /v1/sessions/{id}/resources/{resource}":    read(getResource),
		"POST /v1/sessions/{id}/resources/{resource}":   changeAt(a.updateResource),
		"DELETE /v1/sessions/{id}/resources/{resource}": changeAt(deleteResource),
	}
}

// attachResource gives a session a repository with its token, a copy of a file, or
// a memory store. It must come before the session's head is read.
func (a *api) attachResource(tx *store.Tx, s *wire.Session, in *wire.NewResource, at wire.Time) (r wire.Resource, err error) {
	switch r = in.Resource(ids.New("sesrsc"), at); {
	case in.Type == wire.FileResource:
		r.FileID = ids.New("file")
		err = orMissing(tx.MountFile(s.ID, in.FileID, r.FileID), "file", in.FileID)
	case in.Type == wire.MemoryResource:
		var memory *wire.MemoryStore
		if memory, err = activeStore(tx.View, in.StoreID); err == nil {
			r = in.Memory(memory, s.Resources)
		}
	case in.Token != "":
		err = a.Vault.Put(tx, s.ID, r.ID, in.Token)
	}
	if err == nil {
		err = r.CheckNew(s.Resources)
	}
	s.Resources = append(s.Resources, r)
	return r, err
}

// changeable returns a session whose resources may be changed.
func changeable(v store.View, id string) (*wire.Session, error) {
	s, err := v.Session(id)
	if err == nil && s.ArchivedAt != nil {
		return nil, invalid("session %s is archived and cannot be changed", id)
	}
	return s, orMissing(err, "session", id)
}

func (a *api) addResource(tx *store.Tx, id string, in *wire.NewResource) (*wire.Resource, error) {
	s, err := changeable(tx.View, id)
	if err != nil {
		return nil, err
	}
	if in.Type != wire.FileResource {
		return nil, wire.Invalid("type", "only a file can be added to a session; give a %s when the session is created", in.Type)
	}
	r, err := a.attachResource(tx, s, in, now())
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
		return invalid("the main hand of session %s is self_hosted or borrowed, so the server cannot mount the session's files there", s.ID)
	}
	if _, err := tx.Append(head, session.NewPrivate(session.Remounted, change)); err != nil {
		return err
	}
	return saveSession(tx, s, head)
}

func resourceOf(s *wire.Session, r *request) (*wire.Resource, error) {
	key := r.PathValue("resource")
	if i := slices.IndexFunc(s.Resources, func(resource wire.Resource) bool { return resource.Key() == key }); i >= 0 {
		return &s.Resources[i], nil
	}
	return nil, orMissing(store.ErrNotFound, "resource of this session", key)
}

func listResources(r *request, q *query) (page wire.Page[wire.Resource], err error) {
	place, limit := q.page("resource"+r.id(), false), q.number("limit", 1000, 1000)
	s, err := getSession(r, q)
	if err != nil {
		return page, err
	}
	next := 1 + slices.IndexFunc(s.Resources, func(resource wire.Resource) bool { return resource.Key() == place.ID })
	page.Data = s.Resources[next:]
	if next == 0 && place.ID != "" {
		// The last one shown has been deleted. Ids grow along the list, so its place is known.
		page.Data = s.Resources[1+lastBefore(s.Resources, place.ID):]
	}
	if len(page.Data) > limit {
		page.Data = page.Data[:limit]
		place.ID = page.Data[limit-1].Key()
		page.NextPage = place.token()
	}
	return page, nil
}

func lastBefore(resources []wire.Resource, id string) int {
	for i, r := range slices.Backward(resources) {
		if r.ID != "" && r.ID < id {
			return i
		}
	}
	return -1
}

func getResource(r *request, q *query) (*wire.Resource, error) {
	s, err := getSession(r, q)
	if err != nil {
		return nil, err
	}
	return resourceOf(s, r)
}

// openResource returns the resource that a request is about to change, and its session.
func openResource(tx *store.Tx, r *request) (*wire.Session, *wire.Resource, error) {
	s, err := changeable(tx.View, r.id())
	if err != nil {
		return nil, nil, err
	}
	resource, err := resourceOf(s, r)
	return s, resource, err
}

func (a *api) updateResource(tx *store.Tx, r *request, in *wire.UpdateResource) (*wire.Resource, error) {
	s, resource, err := openResource(tx, r)
	if err != nil {
		return nil, err
	}
	if resource.Type != wire.RepositoryResource {
		return nil, invalid("only a repository has an authorization_token, and this resource is a %s", resource.Type)
	}
	if err := a.Vault.Put(tx, s.ID, resource.ID, in.Token); err != nil {
		return nil, err
	}
	resource.UpdatedAt = now()
	return resource, tx.PutSession(s)
}

func deleteResource(tx *store.Tx, r *request, _ *noBody) (map[string]string, error) {
	s, resource, err := openResource(tx, r)
	switch {
	case err != nil:
		return nil, err
	case resource.Type == wire.RepositoryResource:
		return nil, invalid("a repository stays for as long as its session; only its authorization_token can be changed")
	case resource.Type == wire.MemoryResource:
		return nil, invalid("a memory store stays for as long as its session")
	}
	if err := tx.DeleteFile(resource.FileID); err != nil {
		return nil, err
	}
	change := wire.Remounted{Removed: []string{resource.MountPath}}
	s.Resources = change.Apply(s.Resources)
	return map[string]string{"type": "session_resource_deleted", "id": resource.ID, "session_resource_id": resource.ID}, remount(tx, s, change)
}
