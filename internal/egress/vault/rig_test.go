package vault

import (
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

const tenant = store.DefaultTenant

// A rig is one server's vault.
type rig struct {
	*Vault
	t   testing.TB
	cfg Config
}

func open(t testing.TB, cfg Config) *rig {
	t.Helper()
	v, err := Open(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, v.Close()) })
	return &rig{v, t, cfg}
}

// each runs a test with a vault on each engine.
func each(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, s *store.Store) { test(t, open(t, Config{Store: s, Dir: t.TempDir()})) })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) view() store.View { return r.store.View(r.t.Context(), tenant) }

func (r *rig) write(fn func(*store.Tx) error) {
	r.t.Helper()
	must(r.t, r.store.Write(r.t.Context(), tenant, fn))
}

func (r *rig) put(owner, id, value string) {
	r.t.Helper()
	r.write(func(tx *store.Tx) error { return r.Put(tx, owner, id, value) })
}

func (r *rig) get(id string) string {
	r.t.Helper()
	value, err := r.Get(r.view(), id)
	must(r.t, err)
	return value
}

// create makes a credential of the API's auth object. It may have expired.
func (r *rig) create(vaultID, auth string) *wire.Credential {
	r.t.Helper()
	var p wire.CreateCredential
	must(r.t, wire.Decode([]byte(`{"auth":`+auth+`}`), &p))
	c, secrets, err := p.Credential(ids.New("vcrd"), vaultID, wire.Time{})
	must(r.t, err)
	r.write(func(tx *store.Tx) error { return r.PutCredential(tx, c, secrets) })
	return c
}

func (r *rig) update(c *wire.Credential, body string) {
	r.t.Helper()
	var p wire.UpdateCredential
	must(r.t, wire.Decode([]byte(body), &p))
	c = r.stored(c).Credential
	secrets, err := p.Apply(c, wire.Time{Time: ids.Now()})
	must(r.t, err)
	r.write(func(tx *store.Tx) error { return r.PutCredential(tx, c, secrets) })
}

func (r *rig) stored(c *wire.Credential) *openedCredential {
	r.t.Helper()
	found, err := r.find(r.view(), withID(c.ID), c.VaultID)
	must(r.t, err)
	return found
}
