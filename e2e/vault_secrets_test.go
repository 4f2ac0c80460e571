//go:build linux

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

// database is open until the test ends.
func (r *rig) database() *sql.DB {
	r.t.Helper()
	db := r.openDatabase("rw")
	r.t.Cleanup(func() { db.Close() })
	return db
}

// databaseBytes reads the journal first, since pages move from there to the database.
func (r *rig) databaseBytes() string {
	r.t.Helper()
	path := filepath.Join(r.data, "wakeful.db")
	journal, _ := os.ReadFile(path + "-wal") // there may be none
	return string(journal) + readFile(r.t, path)
}

func (r *rig) keyFile() string { return filepath.Join(r.data, "vault-key") }

// touchSecret changes part of an OAuth credential, for which the rest must open.
var touchSecret = obj{"auth": obj{"type": "mcp_oauth", "access_token": "another"}}

func (r *rig) refusesToStart(words ...string) {
	r.t.Helper()
	p := r.wakeful("serve", "--listen", "127.0.0.1:0")
	equal(r.t, "the exit status", p.wait(), 1)
	contains(r.t, p.stderr.String(), words...)
	if key := r.env["WAKEFUL_VAULT_KEY"]; key != "" {
		lacks(r.t, p.stderr.String(), key)
	}
}

func newVaultKey() string {
	return base64.StdEncoding.EncodeToString([]byte((rand.Text() + rand.Text())[:32]))
}

func TestSecretsAreWriteOnly(t *testing.T) {
	t.Parallel()
	r, canary := onSQLite(t), rand.Text()
	vault := r.newVault()
	path, said := vault+"/credentials", ""
	for i, auth := range []obj{oauthAuth(canary), bearerAuth("https://a.test", canary), variableAuth("TOKEN", canary)} {
		key, body := option.WithHeader("Idempotency-Key", fmt.Sprint(i)), encode(obj{"auth": auth})
		made := r.post(path, body, key)
		equal(t, "the repeat", r.post(path, body, key).Raw, made.Raw)
		r.refuses(400, "a different request", "POST "+path, strings.ReplaceAll(body, canary, "other"), key)
		lacks(t, r.databaseBytes(), fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "POST %q\n%s", path, body))))
		for _, bad := range []string{body, body[:len(body)-1], strings.ReplaceAll(body, canary, canary+`\n`)} {
			_, err := r.try("POST "+path, bad)
			said += made.Raw + err.Error()
		}
	}
	said += r.get(path).Raw
	contains(t, r.databaseBytes(), "oauth.test")
	lacks(t, said+r.databaseBytes()+r.server.stderr.String()+r.server.stdout.String(),
		canary, base64.StdEncoding.EncodeToString([]byte(canary))[:32], strings.TrimSpace(readFile(t, r.keyFile())))
}

func TestErasedSecretsLeaveNoCiphertext(t *testing.T) {
	t.Parallel()
	r := onSQLite(t)
	db := r.database()
	for _, route := range []string{"POST %[2]s", "POST %[2]s/archive", "DELETE %[2]s", "POST %[1]s/archive", "DELETE %[1]s"} {
		vault, name := r.newVault(), rand.Text()
		id := r.post(vault+"/credentials", obj{"auth": oauthAuth("s"), "display_name": name}, option.WithHeader("Idempotency-Key", name)).Get("id").Str
		var sealed string
		must(t, db.QueryRow(`SELECT sealed FROM secrets WHERE id = $1`, id).Scan(&sealed))
		contains(t, r.databaseBytes(), sealed)
		var body any
		if route == "POST %[2]s" {
			body = touchSecret
		}
		r.do(fmt.Sprintf(route, vault, vault+"/credentials/"+id), body)
		eventually(t, "the bytes to go after "+route, func() bool {
			all := r.databaseBytes()
			return !strings.Contains(all, sealed) && (route[0] == 'P' || !strings.Contains(all, name))
		})
	}
}

func TestASecretMovedToAnotherRowDoesNotOpen(t *testing.T) {
	t.Parallel()
	r := onSQLite(t)
	from, to := r.newCredential(r.newVault(), oauthAuth("a")), r.newCredential(r.newVault(), oauthAuth("b"))
	r.server.signal(syscall.SIGTERM)
	_, err := r.database().Exec(`UPDATE secrets SET sealed = (SELECT sealed FROM secrets WHERE id = $1) WHERE id = $2`, filepath.Base(from), filepath.Base(to))
	must(t, err)
	r.serve().refuses(500, "its log", "POST "+to, touchSecret)
	r.server.await("was moved from another row")
	r.post(from, touchSecret)
	r.do("DELETE "+to, nil)
}

func TestAWrongVaultKeyStopsStartUp(t *testing.T) {
	t.Parallel()
	r := start(t)
	credential := r.newCredential(r.newVault(), oauthAuth("s"))
	r.server.signal(os.Kill)
	right, wrong := readFile(t, r.keyFile()), newVaultKey()
	info, err := os.Stat(r.keyFile())
	must(t, err)
	equal(t, "the key file's mode", info.Mode().Perm(), 0o600)

	r.env["WAKEFUL_VAULT_KEY"] = wrong
	r.refusesToStart("not the one that sealed", "WAKEFUL_OLD_VAULT_KEY")
	r.env["WAKEFUL_VAULT_KEY"] = "my passphrase"
	r.refusesToStart("WAKEFUL_VAULT_KEY does not hold a vault key", "openssl rand")
	r.env["WAKEFUL_VAULT_KEY"] = ""
	writeFile(t, r.keyFile(), wrong)
	r.refusesToStart("not the one that sealed", r.keyFile())
	equal(t, "the rotation's exit status", r.wakeful("vault", "rotate").wait(), 1)
	equal(t, "the key file", readFile(t, r.keyFile()), wrong)
	must(t, os.Remove(r.keyFile()))
	r.refusesToStart("vault key is missing", r.keyFile())
	equal(t, "a key was generated", exists(r.keyFile()), false)

	writeFile(t, r.keyFile(), "\uFEFF"+strings.TrimSpace(right)+"\r\n")
	r.serve().post(credential, touchSecret)
}

func TestAGivenVaultKeyIsReplacedAtStartUp(t *testing.T) {
	t.Parallel()
	r, first, second := newRig(t), newVaultKey(), newVaultKey()
	r.env["WAKEFUL_VAULT_KEY"] = first
	credential, key := r.serve().newCredential(r.newVault(), oauthAuth("s")), option.WithHeader("Idempotency-Key", "once")
	reply := r.post(credential, touchSecret, key).Raw

	r.env["WAKEFUL_VAULT_KEY"] = second
	r.env["WAKEFUL_OLD_VAULT_KEY"] = first
	r.restart(os.Kill)
	r.env["WAKEFUL_OLD_VAULT_KEY"] = ""
	r.restart(os.Kill)
	equal(t, "the repeat", r.post(credential, touchSecret, key).Raw, reply)
	r.post(credential, touchSecret)
	equal(t, "there is a key file", exists(r.keyFile()), false)

	r.server.signal(os.Kill)
	r.wakeful("vault", "rotate").await("WAKEFUL_OLD_VAULT_KEY")
	r.env["WAKEFUL_VAULT_KEY"] = first
	r.refusesToStart("not the one that sealed")
}

func TestTheGeneratedVaultKeyIsRotated(t *testing.T) {
	t.Parallel()
	r := start(t)
	credential, first := r.newCredential(r.newVault(), oauthAuth("s")), readFile(t, r.keyFile())
	r.wakeful("vault", "rotate").await("stop it first")
	r.wakeful("vault", "rotate", "--data", t.TempDir()).await("no generated vault key")
	r.server.signal(syscall.SIGTERM)
	r.succeeds("vault", "rotate")
	equal(t, "the old key", readFile(t, r.keyFile()+".old"), first)

	// Each of these is killed as soon as it has stored its new key.
	for range 3 {
		p := r.wakeful("vault", "rotate")
		for waiting := true; waiting && !exists(r.keyFile()+".next"); {
			select {
			case <-p.exited:
				waiting = false
			default:
			}
		}
		p.signal(os.Kill)
		r.serve().post(credential, touchSecret)
		r.server.signal(os.Kill)
	}
	r.env["WAKEFUL_VAULT_KEY"] = first
	r.refusesToStart("not the one that sealed")
}

func TestARestoredBackupNeedsTheVaultKey(t *testing.T) {
	t.Parallel()
	r, file := onSQLite(t), filepath.Join(t.TempDir(), "backup")
	credential, key := r.newCredential(r.newVault(), oauthAuth("s")), readFile(t, r.keyFile())
	backup := r.wakeful("backup", file)
	equal(t, "the exit status", backup.wait(), 0)
	contains(t, backup.stdout.String(), r.keyFile())
	lacks(t, readFile(t, file), strings.TrimSpace(key))

	restored := func() *rig {
		copied := newRig(t)
		copied.env["WAKEFUL_DATABASE"] = ""
		copied.succeeds("restore", file)
		copied.refusesToStart("vault key is missing", copied.keyFile())
		return copied
	}
	copied := restored()
	writeFile(t, copied.keyFile(), key)
	copied.serve().post(credential, touchSecret)

	// The manual's way out for a key that is lost.
	copied = restored()
	_, err := copied.database().Exec(`DELETE FROM secrets`)
	must(t, err)
	copied.serve().do("DELETE "+credential, nil)
}
