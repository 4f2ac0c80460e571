package api

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// keyed returns an API whose tenant has keys that are their own ids and roles.
func keyed(t *testing.T, db *store.Store, roles ...wire.Role) *api {
	t.Helper()
	err := db.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) (err error) {
		for _, role := range roles {
			err = errors.Join(err, tx.AddKey(&wire.Key{ID: string(role), Role: role}, string(role)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return &api{Config: Config{Store: db, Log: slog.New(slog.DiscardHandler)}}
}

func callAs(t *testing.T, h http.Handler, key, method, path string, body io.Reader) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, body)
	r.Header.Set("X-Api-Key", key)
	serveChecked(t, h, w, r)
	return w
}

func TestANewRouteIsGuardedUnasked(t *testing.T) {
	a := keyed(t, storetest.Open(t), wire.ReadOnly, wire.Member, "unheard-of")
	h := a.serve(map[string]handler{"/new": func(http.ResponseWriter, *request) error { return nil }})
	for method := range strings.FieldsSeq("GET HEAD POST PUT PATCH DELETE OPTIONS") {
		reading := http.StatusForbidden
		if method == http.MethodGet || method == http.MethodHead {
			reading = http.StatusOK
		}
		for key, want := range map[string]int{"": 401, "wrong": 401, "member": 200, "read-only": reading, "unheard-of": reading} {
			if got := callAs(t, h, key, method, "/new", nil).Code; got != want {
				t.Errorf("%s with the key %q gave %d, want %d", method, key, got, want)
			}
		}
	}
}

func TestASlowBodyDoesNotOutliveItsKey(t *testing.T) {
	a := keyed(t, storetest.Open(t), wire.Admin, wire.Member)
	h := a.serve(a.routes())
	body, sender := io.Pipe()
	go func() {
		_, _ = io.WriteString(sender, `{"name":`) // returns once the handler reads
		callAs(t, h, "admin", http.MethodPost, "/wakeful/v1/keys/member/revoke", nil)
		_, _ = io.WriteString(sender, `"late"}`)
		sender.Close()
	}()
	defer body.Close()
	if w := callAs(t, h, "member", http.MethodPost, "/v1/environments", body); w.Code != http.StatusUnauthorized {
		t.Errorf("the request gave %d %s, want 401", w.Code, w.Body)
	}
	if list := callAs(t, h, "admin", http.MethodGet, "/v1/environments", nil).Body.String(); gjson.Get(list, "data").Raw != "[]" {
		t.Errorf("the request took effect: %s", list)
	}
}

func TestAPingFindsARevocationThatNobodyToldOf(t *testing.T) {
	db := storetest.Open(t)
	a, id := keyed(t, db, wire.Member), storetest.Session(t, db)
	updates, cancel := db.Subscribe(id, false)
	defer cancel()
	w := httptest.NewRecorder()
	s := &stream{w: w, control: http.NewResponseController(w), ctx: t.Context(), view: db.View(t.Context(), store.DefaultTenant), sessionID: id}
	s.checkKey = func() error { return a.checkNotRevoked(t.Context(), "member") }
	s.stillAtWork = func(session.Entry) error { return nil }

	if err := s.ping(updates); err != nil {
		t.Fatal(err)
	}
	if err := db.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error { return tx.RevokeKey("member", time.Now()) }); err != nil {
		t.Fatal(err)
	}
	if err := s.ping(updates); !errors.Is(err, errRevoked) {
		t.Errorf("the ping gave %v, want the revocation", err)
	}
}

func TestAWorkspaceHoldsOnlySoManyKeys(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		roles := []wire.Role{wire.Admin, wire.Member}
		for len(roles) < maxKeys {
			roles = append(roles, wire.Role(ids.New("key")))
		}
		a := keyed(t, db, roles...)
		post := func(path string, want int) {
			t.Helper()
			if w := callAs(t, a.serve(a.routes()), "admin", http.MethodPost, path, nil); w.Code != want {
				t.Fatalf("POST %s gave %d %s, want %d", path, w.Code, w.Body, want)
			}
		}
		post("/wakeful/v1/keys", http.StatusBadRequest)
		post("/wakeful/v1/keys/"+string(roles[1])+"/revoke", http.StatusOK)
		post("/wakeful/v1/keys", http.StatusOK)
		post("/wakeful/v1/keys", http.StatusBadRequest)
	})
}
