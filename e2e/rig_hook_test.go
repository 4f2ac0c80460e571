//go:build linux

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

const webhooksPath = "/v1/organizations/webhooks"

func deliveriesOf(id string) string { return "/wakeful/v1/webhooks/" + id + "/deliveries" }

// A hook is a user's server. It takes only what the official SDK verifies and the OpenAPI file allows.
type hook struct {
	t        *testing.T
	url      string
	id, path string

	mu     sync.Mutex
	secret string
	answer http.HandlerFunc // nil for a 200
	heard  items
}

// hook must be called before the rig serves.
func (r *rig) hook() *hook {
	h := &hook{t: r.t}
	_ = spec.CheckWebhook([]byte("{}")) // compiles the schema, for which no delivery should wait
	server := httptest.NewServer(h)
	r.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	h.url = server.URL + "/hook"
	r.allow(server.URL)
	return h
}

func (h *hook) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil { // its sender was killed
		return
	}
	h.mu.Lock()
	client, answer := anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithWebhookKey(h.secret)), h.answer
	event, err := client.Beta.Webhooks.Unwrap(body, req.Header)
	if err == nil {
		err = spec.CheckWebhook(body)
	}
	if err != nil || event.ID != req.Header.Get("Webhook-Id") || req.URL.Path != "/hook" {
		h.t.Errorf("the delivery %s to %s is wrong: %v", body, req.URL, err)
	}
	h.heard = append(h.heard, gjson.ParseBytes(body))
	h.mu.Unlock()
	if answer != nil {
		answer(w, req)
	}
}

func (h *hook) subscribe(r *rig, eventTypes ...string) *hook {
	r.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	made, err := r.sdk.Beta.Organization.Webhooks.New(r.t.Context(), anthropic.BetaOrganizationWebhookNewParams{URL: h.url, EnabledEvents: eventTypes})
	must(r.t, err)
	h.id = made.ID
	h.path = webhooksPath + "/" + made.ID
	h.secret = made.SigningSecret
	return h
}

func (h *hook) answers(with http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answer = with
}

func (h *hook) trusts(secret string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.secret = secret
}

func (h *hook) events() items {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.heard)
}

// await returns the data of a delivery about an object.
func (h *hook) await(eventType, id string) (data gjson.Result) {
	h.t.Helper()
	eventually(h.t, eventType+" of "+id, func() bool {
		return slices.ContainsFunc(h.events(), func(event gjson.Result) bool {
			data = event.Get("data")
			return data.Get("type").Str == eventType && data.Get("id").Str == id
		})
	})
	return data
}

// awaitDelivery returns the endpoint's newest, once the value at a path is as wanted.
func (r *rig) awaitDelivery(h *hook, path, want string) (delivery gjson.Result) {
	r.t.Helper()
	eventually(r.t, "a delivery whose "+path+" is "+want, func() bool {
		delivery = r.get(deliveriesOf(h.id)).Get("data.0")
		return delivery.Get(path).String() == want
	})
	return delivery
}

func failWith(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "a private word", status) }
}
