//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

const keysPath = "/wakeful/v1/keys"

// as returns a client of the rig's server that sends another key.
func (r *rig) as(key string) *rig {
	return &rig{t: r.t, url: r.url, key: key, http: r.http, sdk: anthropic.NewClient(option.WithoutEnvironmentDefaults(),
		option.WithBaseURL(r.url), option.WithAPIKey(key), option.WithHTTPClient(r.http), option.WithMaxRetries(0))}
}

// newKey creates a key, and returns a client that sends it.
func (r *rig) newKey(body obj) (client *rig, id string) {
	r.t.Helper()
	key := r.post(keysPath, body)
	return r.as(key.Get("secret").Str), key.Get("id").Str
}

// keys runs `wakeful keys`, which must exit with this status.
func (r *rig) keys(status int, args ...string) (stdout, stderr string) {
	r.t.Helper()
	p := r.wakeful(append([]string{"keys"}, args...)...)
	equal(r.t, "the exit status of keys "+strings.Join(args, " "), p.wait(), status)
	return p.stdout.String(), p.stderr.String()
}

var keyIDs = regexp.MustCompile(`key_\w+`)

func TestKeysCommand(t *testing.T) {
	t.Parallel()
	r := newRig(t)

	// With no server, it must not need what a server needs.
	r.env["WAKEFUL_SANDBOX_MOUNT"] = filepath.Join(r.home, "missing")
	r.env["WAKEFUL_VAULT_KEY"] = "not a key"
	out, aside := r.keys(0, "create", "--workspace", "acme", "--role", "admin", "--name", "Zoë's \u202eyek", "--rate-limit", "900")
	admin := strings.TrimSpace(out)
	equal(t, "the output is the key alone", regexp.MustCompile(`^wakeful-\w{52}\n$`).MatchString(out), true)
	contains(t, aside, "No server is running", "Created the workspace acme", "admin key key_")
	lacks(t, aside, admin)
	equal(t, "a folder for sandboxes", exists(filepath.Join(r.data, "sandboxes")), false)
	r.env["WAKEFUL_SANDBOX_MOUNT"] = ""
	r.env["WAKEFUL_VAULT_KEY"] = ""

	r.serve()
	out, aside = r.keys(0, "create", "--workspace", "acme")
	member, memberID := r.as(strings.TrimSpace(out)), keyIDs.FindString(aside)
	lacks(t, aside, "Created the workspace", "No server")
	member.environment()

	out, _ = r.keys(0, "list")
	contains(t, out, memberID, "member", "…"+admin[len(admin)-4:], "900/min", `"Zoë's \u202eyek"`, "operator")
	lacks(t, out, "\u202e", admin, member.key, r.key)
	out, _ = r.keys(0, "list", "--workspace", "default")
	lacks(t, out, "acme")

	for words, args := range map[string][]string{
		"admin or member or read-only": {"create", "--role", "owner"},
		"workspace: must be":           {"create", "--workspace", "Acme Corp"},
		"begin with a letter":          {"create", "--workspace", ""},
		"control characters":           {"create", "--workspace", "unmade", "--name", "a\nb"},
		"at least 1":                   {"create", "--rate-limit", "0"},
		`no workspace "unmade"`:        {"list", "--workspace", "unmade"},
		"by its id":                    {"revoke", member.key},
		"no key with that id":          {"revoke", "key_0"},
		"cannot be revoked":            {"revoke", "first"},
		"unknown command":              {"delete"},
	} {
		out, aside := r.keys(1, args...)
		equal(t, "the output of a failure", out, "")
		contains(t, aside, words)
		lacks(t, aside, member.key)
	}

	// A tenant's key stays a tenant's, with or without a server.
	r.server.signal(syscall.SIGTERM)
	r.env["WAKEFUL_API_KEY"] = admin
	_, aside = r.keys(1, "create", "--workspace", "other")
	contains(t, aside, "only the operator's key")
	out, _ = r.keys(0, "revoke", memberID)
	contains(t, out, "Revoked", memberID)
	usurper := r.wakeful("serve", "--listen", "127.0.0.1:0")
	equal(t, "the exit status of a server with a tenant's key", usurper.wait(), 1)
	contains(t, usurper.stderr.String(), "cannot be the operator's")
	r.env["WAKEFUL_API_KEY"] = ""
	r.serve()
	member.refuses(401, "revoked", "GET /v1/agents", nil)
	r.as(admin).get("/v1/agents")
}

func TestAKeyIsShownOnce(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.refuses(400, "never stored", "POST "+keysPath, obj{}, option.WithHeader("Idempotency-Key", "again"))
	created := r.post(keysPath, obj{"workspace": "acme", "name": "ci"})
	secret := created.Get("secret").Str
	r.as(secret).environment()

	listed := r.all(keysPath + "?limit=1")
	equal(t, "the keys", listed.ids(), []string{created.Get("id").Str, "first"})
	has(t, listed[0], obj{
		"name": "ci", "role": "member", "workspace": "acme", "hint": secret[len(secret)-4:], "operator": false,
		"created_at": created.Get("created_at").Str, "revoked_at": nil, "rate_limit": nil,
	})
	has(t, listed[1], obj{"role": "admin", "workspace": "default", "hint": "", "operator": true})
	equal(t, "the workspaces", r.all("/wakeful/v1/workspaces?limit=1").ids(), []string{"acme", "default"})

	lacks(t, strings.Join(listed.raw(), "")+r.server.stderr.String(), secret)
	files, err := os.ReadDir(r.data)
	must(t, err)
	for _, file := range files {
		if file.Type().IsRegular() {
			lacks(t, readFile(t, filepath.Join(r.data, file.Name())), secret)
		}
	}
}

func TestRevokingAKeyEndsItsStreams(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	reader, id := r.newKey(obj{"role": "read-only"})
	watching := reader.attach(s.id)
	s.turn("hello")
	watching.untilIdle("end_turn")

	revoked := r.post(keysPath+"/"+id+"/revoke", nil)
	s.turn("something private")
	equal(t, "an event after the revocation", watching.next(), false)
	if err := watching.sdk.Err(); err == nil || !strings.Contains(err.Error(), "has been revoked") {
		t.Errorf("the stream ended with %v, want the reason", err)
	}
	reader.refuses(401, "revoked", "GET "+s.path, nil)
	equal(t, "a second revocation", r.post(keysPath+"/"+id+"/revoke", nil).Raw, revoked.Raw)
}

func TestRateLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--rate-limit", "30")
	usual, _ := r.newKey(obj{})
	tight, _ := r.newKey(obj{"rate_limit": 1})
	manager, _ := r.newKey(obj{"role": "admin", "rate_limit": 40})

	tight.get("/v1/agents")
	_, err := tight.try("POST /v1/environments", obj{"name": "refused"})
	refusal, ok := errors.AsType[*anthropic.Error](err)
	if !ok {
		t.Fatal("a second request gave", err)
	}
	has(t, gjson.Parse(refusal.RawJSON()), obj{"error.type": "rate_limit_error"})
	if wait, err := strconv.Atoi(refusal.Response.Header.Get("Retry-After")); err != nil || wait < 1 || wait > 60 {
		t.Errorf("retry-after is %d (%v), want up to a minute", wait, err)
	}
	equal(t, "the environments", usual.all("/v1/environments").ids(), []string{})

	// Its own back-off is shorter, so one retry is enough only if the SDK obeys.
	limited := false
	watch := option.WithMiddleware(func(req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
		resp, err := next(req)
		limited = limited || err == nil && resp.StatusCode == http.StatusTooManyRequests
		return resp, err
	})
	eventually(t, "the server's limit", func() bool {
		usual.do("GET /v1/agents", nil, option.WithMaxRetries(1), watch)
		return limited
	})

	manager.refuses(403, "only the operator", "POST "+keysPath, obj{"rate_limit": 41})
	has(t, manager.post(keysPath, obj{}), obj{"rate_limit": 40})
	has(t, manager.post(keysPath, obj{"rate_limit": 5}), obj{"rate_limit": 5})
}
