package vault

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
)

func TestASecretOpensOnlyInItsRow(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.put("sesn_1", "a", "first")
		r.put("sesn_1", "a", "second")
		equal(t, "the secret", r.get("a"), "second")
		_, err := r.Get(r.store.View(t.Context(), "other"), "a")
		equal(t, "another workspace's error", err, store.ErrNotFound)

		row, err := r.view().Secret("a")
		must(t, err)
		for _, moved := range []store.Secret{
			{Tenant: tenant, Owner: "sesn_1", ID: "b", Sealed: row.Sealed},
			{Tenant: "other", Owner: "sesn_1", ID: "a", Sealed: row.Sealed},
			{Tenant: tenant, Owner: "sesn_2", ID: "a", Sealed: row.Sealed},
			{Tenant: tenant, Owner: "sesn_1", ID: "a", Sealed: row.Sealed[:5]},
		} {
			r.write(func(tx *store.Tx) error { return tx.PutSecret(moved) })
			if value, err := r.Get(r.store.View(t.Context(), moved.Tenant), moved.ID); err == nil || !strings.Contains(err.Error(), "damaged") {
				t.Errorf("%+v opened as %q, %v", moved, value, err)
			}
		}
	})
}

func TestDroppingTakesOnlyWhatIsNamed(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		for id, owner := range map[string]string{"a": "one", "b": "one", "c": "two", "d": "two"} {
			r.put(owner, id, id)
		}
		r.write(func(tx *store.Tx) error { return errors.Join(tx.DropSecrets("one"), tx.DropSecret("c")) })
		must(t, r.store.Write(t.Context(), "other", func(tx *store.Tx) error { return errors.Join(tx.DropSecrets("two"), tx.DropSecret("d")) }))
		for _, id := range []string{"a", "b", "c"} {
			_, err := r.Get(r.view(), id)
			equal(t, id, err, store.ErrNotFound)
		}
		equal(t, "the last", r.get("d"), "d")
	})
}

func TestKeepGivesRacersOneSecret(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		var values [8]string
		var creating, done sync.WaitGroup
		creating.Add(len(values))
		for i := range values {
			done.Go(func() {
				values[i], _ = r.Keep(t.Context(), tenant, "ca", func() (string, error) {
					creating.Done()
					creating.Wait()
					return rand.Text(), nil
				})
			})
		}
		done.Wait()
		kept, err := r.Keep(t.Context(), tenant, "ca", func() (string, error) { return "", errors.New("made again") })
		must(t, err)
		for _, value := range values {
			equal(t, "a racer's secret", value, kept)
		}
	})
}

func TestFingerprintsDifferFromServerToServer(t *testing.T) {
	first := open(t, Config{Store: storetest.Open(t), Key: generateKey()})
	second := open(t, Config{Store: storetest.Open(t), Key: first.cfg.Key})
	equal(t, "they are the same", bytes.Equal(first.Fingerprint([]byte("a")), second.Fingerprint([]byte("a"))), false)
}

func variable(name, value string) string {
	return fmt.Sprintf(`{"type":"environment_variable","secret_name":%q,"secret_value":%q,"networking":{"type":"unrestricted"}}`, name, value)
}

func TestVariablesFollowTheirVaults(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		variables := func(vaultIDs ...string) (all string) {
			list, err := r.Variables(r.view(), vaultIDs)
			must(t, err)
			for _, v := range list {
				all += v.Credential.Auth.SecretName + "=" + v.Value + " "
			}
			return all
		}
		a := r.create("one", variable("A", "1"))
		b := r.create("two", variable("B", "2"))
		r.create("two", variable("A", "2"))
		r.create("two", `{"type":"static_bearer","mcp_server_url":"https://a.test","token":"t"}`)
		equal(t, "no vault", variables(), "")
		equal(t, "in order", variables("one", "gone", "two"), "A=1 B=2 ")
		equal(t, "reversed", variables("two", "one"), "B=2 A=2 ")
		foreign, err := r.Variables(r.store.View(t.Context(), "other"), []string{"one"})
		must(t, err)
		equal(t, "another workspace's", len(foreign), 0)

		r.update(b, `{"auth":{"type":"environment_variable","secret_value":"3"}}`)
		r.update(b, `{"display_name":"renamed"}`)
		r.write(func(tx *store.Tx) error { return tx.ArchiveCredential(a, wire.Time{}) })
		equal(t, "after changes", variables("one", "two"), "B=3 A=2 ")
		r.write(func(tx *store.Tx) error { return tx.DeleteVault("two") })
		equal(t, "after the delete", variables("one", "two"), "")
	})
}

func TestBearerTakesTheFirstMatch(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.create("two", `{"type":"static_bearer","mcp_server_url":"https://a.test/mcp","token":"second"}`)
		first := r.create("one", `{"type":"mcp_oauth","mcp_server_url":"https://A.test:443/mcp/","access_token":"first"}`)
		for url, want := range map[string]Bearer{"https://a.test/mcp": {CredentialID: first.ID, Token: "first"}, "https://a.test": {}} {
			got, err := r.Bearer(t.Context(), BearerRequest{Tenant: tenant, VaultIDs: []string{"one", "two"}, URL: url, Rejected: "first"})
			must(t, err)
			equal(t, url, got, want)
		}
	})
}

// The cost of a proxied request must not grow with the rest of the tenant.
func BenchmarkVariables(b *testing.B) {
	for _, others := range []int{0, 5000} {
		b.Run(fmt.Sprint("others=", others), func(b *testing.B) {
			r := open(b, Config{Store: storetest.Open(b), Key: generateKey()})
			c := *r.create("mine", variable("A", "1"))
			r.create("mine", variable("B", "2"))
			r.write(func(tx *store.Tx) (err error) {
				for i := 0; i < others && err == nil; i++ {
					c.ID = fmt.Sprint(i)
					c.VaultID = fmt.Sprint("other", i/20)
					err = r.PutCredential(tx, &c, wire.CredentialSecrets{Value: "v"})
				}
				return err
			})
			for b.Loop() {
				_, err := r.Variables(r.view(), []string{"mine", "empty"})
				must(b, err)
			}
		})
	}
}
