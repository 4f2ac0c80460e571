package vault

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
)

func (r *rig) keyText() string {
	r.t.Helper()
	text, _, err := datadir.VaultKey(r.cfg.Dir).Read()
	must(r.t, err)
	return text
}

func refuses(t *testing.T, cfg Config, words string) {
	t.Helper()
	if _, err := Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error about %q", err, words)
	}
}

func TestANewKeyResealsEveryPageAndWorkspace(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		const count = 300
		for _, w := range []string{"a", "b"} {
			must(t, r.store.Write(t.Context(), w, func(tx *store.Tx) (err error) {
				for i := 0; i < count && err == nil; i++ {
					err = r.Put(tx, "owner", fmt.Sprint(i), fmt.Sprint(w, i))
				}
				return err
			}))
		}
		r.write(func(tx *store.Tx) error {
			return tx.PutSecret(store.Secret{Tenant: "a", Owner: "owner", ID: "-damaged", Sealed: []byte("x")})
		})
		cfg := Config{Store: r.store, Dir: r.cfg.Dir, Key: generateKey(), OldKey: r.keyText()}
		open(t, cfg)
		rotated := open(t, cfg) // the old key may stay in the settings
		for i := range 2 * count {
			w := []string{"a", "b"}[i%2]
			value, err := rotated.Get(r.store.View(t.Context(), w), fmt.Sprint(i/2))
			must(t, err)
			equal(t, "a secret", value, fmt.Sprint(w, i/2))
		}
		equal(t, "the fingerprint stays", bytes.Equal(rotated.Fingerprint(nil), r.Fingerprint(nil)), true)
		refuses(t, r.cfg, "not the one that sealed")

		// And back to a generated key.
		equal(t, "the fingerprint stays", bytes.Equal(open(t, Config{Store: r.store, Dir: t.TempDir(), OldKey: cfg.Key}).Fingerprint(nil), r.Fingerprint(nil)), true)
	})
}

func TestARotationThatIsCutShortIsCompleted(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.put("owner", "a", "kept")
		file := datadir.VaultKey(r.cfg.Dir)
		for _, committed := range []bool{false, true} {
			next := generateKey()
			must(t, file.Next().Write(next))
			if committed {
				open(t, Config{Store: r.store, Key: next, OldKey: r.keyText()})
			}
			equal(t, "the secret", open(t, r.cfg).get("a"), "kept")
			equal(t, "the key", r.keyText(), next)
			_, left, _ := file.Next().Read()
			equal(t, "the next key is left", left, false)
		}
	})
}

func TestRepeatingARotationThatWasCutShortKeepsTheOldKey(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.put("owner", "a", "kept")
		file, ofBackups := datadir.VaultKey(r.cfg.Dir), r.keyText()
		must(t, file.Old().Write(ofBackups))
		must(t, file.Next().Write(generateKey()))

		must(t, Rotate(t.Context(), r.store, r.cfg.Dir))
		old, _, err := file.Old().Read()
		must(t, err)
		equal(t, "the old key is that of earlier backups", old == ofBackups, true)
		equal(t, "the key is new", r.keyText() != ofBackups, true)
		equal(t, "the secret", open(t, r.cfg).get("a"), "kept")
	})
}

func TestWithNoUserSecretAnyKeyIsAdopted(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		keep := func(r *rig, made string) string {
			kept, err := r.Keep(t.Context(), tenant, "ca", func() (string, error) { return made, nil })
			must(t, err)
			return kept
		}
		keep(r, "first")
		equal(t, "with the same key", keep(open(t, r.cfg), "second"), "first")
		equal(t, "with a fresh directory", keep(open(t, Config{Store: r.store, Dir: t.TempDir()}), "third"), "third")
	})
}

func TestABadKeyFileIsLeftAlone(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		path := string(datadir.VaultKey(r.cfg.Dir))
		for _, text := range []string{"", "not base64!", generateKey()[:40], strings.Repeat("ab", 32)} {
			must(t, os.WriteFile(path, []byte(text), 0o600))
			refuses(t, r.cfg, path+" does not hold a vault key")
			equal(t, "the file", r.keyText(), text)
		}
		must(t, os.Remove(path))
		must(t, os.Symlink("unmounted", path))
		refuses(t, r.cfg, "reading the vault key")
	})
}

// A stored secret must open for as long as its key is kept, in any spelling.
func TestTheFormatStaysReadable(t *testing.T) {
	raw := bytes.Repeat([]byte{0xfb}, keySize)
	sealed, err := base64.StdEncoding.DecodeString("dsZ7quObXI6JIlKZFgHoAoCwXlngK4mu0vhsYxZ2OpU=")
	must(t, err)
	for _, text := range []string{base64.StdEncoding.EncodeToString(raw) + "\r\n", base64.RawURLEncoding.EncodeToString(raw)} {
		k, err := parseKey(text, "the test")
		must(t, err)
		value, err := k.open(store.Secret{Tenant: "w", Owner: "o", ID: "i", Sealed: sealed})
		must(t, err)
		equal(t, "the secret", string(value), "kept")
	}
}
