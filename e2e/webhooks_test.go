//go:build linux

package e2e

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
)

func TestWebhookEndpoints(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h := r.hook()
	first := h.subscribe(r.serve(), "agent.deleted").id
	second := h.subscribe(r, "vault.created").id
	sdk := r.sdk.Beta.Organization.Webhooks

	var listed []string
	for pages := sdk.ListAutoPaging(t.Context(), anthropic.BetaOrganizationWebhookListParams{Limit: anthropic.Int(1)}); pages.Next(); {
		listed = append(listed, pages.Current().ID)
	}
	equal(t, "the list", listed, []string{second, first})
	has(t, r.post(h.path, obj{"name": "ours", "enabled_events": list{}}), obj{"name": "ours", "enabled_events": list{"vault.created"}, "state": "enabled"})
	lacks(t, r.get(h.path).Raw+r.get(webhooksPath).Raw, "whsec_")

	fresh, err := sdk.RegenerateSigningSecret(t.Context(), h.id, anthropic.BetaOrganizationWebhookRegenerateSigningSecretParams{})
	must(t, err)
	equal(t, "that the secret is new", fresh.SigningSecret != h.secret, true)
	h.trusts(fresh.SigningSecret)
	vault, _ := r.vaultWith()
	has(t, h.await("vault.created", vault), obj{"vault_id": vault, "workspace_id": "default"})

	// None of these is queued: a disabled endpoint's, a refused request's, another workspace's.
	r.post(h.path, obj{"state": "disabled"})
	r.vaultWith()
	r.post(h.path, obj{"state": "enabled"})
	r.refuses(400, "display_name", "POST /v1/vaults", obj{})
	stranger, _ := r.newKey(obj{"workspace": "other"})
	stranger.vaultWith()
	equal(t, "the deliveries", r.all(deliveriesOf(h.id)).each("event.data.id"), []string{vault})

	unnamed := httptest.NewServer(http.NotFoundHandler())
	defer unnamed.Close()
	for words, change := range map[string]obj{
		"--allow-private":       {"url": unnamed.URL},
		"url: must":             {"url": "ftp://localhost/"},
		"not a type of webhook": {"enabled_events": list{"session.done"}},
	} {
		body := obj{"url": h.url, "enabled_events": list{"agent.deleted"}}
		maps.Copy(body, change)
		r.refuses(400, words, "POST "+webhooksPath, body)
		r.refuses(400, words, "POST "+h.path, change)
	}
	r.refuses(400, "never stored", "POST "+h.path+"/regenerate_signing_secret", nil, option.WithHeader("Idempotency-Key", "k"))
	for range 30 {
		h.subscribe(r, "agent.deleted")
	}
	r.refuses(400, "limit of 32", "POST "+webhooksPath, obj{"url": h.url, "enabled_events": list{"agent.deleted"}})

	secrets := r.storedRows("secrets")
	r.do("DELETE "+h.path, nil)
	r.refuses(404, "no webhook", "GET "+deliveriesOf(h.id), nil)
	equal(t, "the secrets left", r.storedRows("secrets"), secrets-1)
}

func TestEveryTypeOfWebhookIsSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, standin.Fail(529, "busy")).withSettings(dear)
	r.obeys()
	r.grades(verdict("satisfied", "Good."))
	h, site, issuer := r.hook(), r.site(), &issuer{secret: "oauth"}
	mcp := r.mcpServer(mcptest.Options{Accept: issuer.accepts})
	h.subscribe(r.serve(), wire.WebhookEvents...)

	s := r.sessionWith(obj{"tools": list{customTool("ask")}, "multiagent": obj{"type": "coordinator", "agents": list{r.agent("helper", nil)}}}, nil, nil)
	s.turn("hello")
	s.turn(delegate("helper", "hello"))
	child, childPath := s.newestThread()
	r.post(childPath+"/archive", nil)
	s.send(outcome("Say something.", 1))
	s.untilIdle("end_turn")
	s.send(message(call("ask", obj{})))
	s.untilAsked()
	r.post(s.path, obj{"title": "changed"})
	r.post(s.path+"/archive", nil)
	r.do("DELETE "+s.path, nil)
	for happened := range strings.FieldsSeq("status_run_started status_rescheduled status_idled requires_action outcome_evaluation_ended updated status_terminated deleted") {
		has(t, h.await("session."+happened, s.id), obj{"session_id": s.id})
	}
	for _, happened := range []string{"created", "idled", "terminated"} {
		has(t, h.await("session.thread_"+happened, s.id), obj{"session_thread_id": child})
	}
	capped := r.budgeted()
	capped.send(message("$ true"))
	h.await("session.budget_reached", capped.id)

	vault, credentials := r.vaultWith(issuer.credential(site, mcp.URL), secretFor("NAME", "a-secret-value", "example.com"))
	issuer.Lock()
	issuer.secret = "changed"
	issuer.Unlock()
	refreshed := r.post(credentials[0]+"/mcp_oauth_validate", nil).Get("credential_id").Str
	has(t, h.await("vault_credential.refresh_failed", refreshed), obj{"vault_id": vault})

	sound, doomed := r.deploy(obj{"schedule": leapDays}), r.deploy(obj{"schedule": leapDays, "vault_ids": list{vault}})
	for _, path := range []string{"/v1/vaults/" + vault, r.memory("notes").path, "/v1/environments/" + r.environment()} {
		r.post(path, obj{"metadata": obj{"a": "b"}})
		r.post(path+"/archive", nil)
		r.do("DELETE "+path, nil)
	}
	r.passLeapDays()
	h.await("deployment_run.succeeded", sound.awaitRun().Get("id").Str)
	h.await("deployment_run.failed", doomed.awaitRun().Get("id").Str)
	r.post(doomed.path, obj{"name": "renamed"})
	r.post(doomed.path+"/unpause", nil)
	agent := "/v1/agents/" + r.get(doomed.path).Get("agent.id").Str
	r.post(agent, obj{"name": "renamed"})
	r.post(agent+"/archive", nil)

	eventually(t, "the deliveries", func() bool { return len(r.all(deliveriesOf(h.id)+"?state=pending")) == 0 })
	equal(t, "the types heard", slices.Compact(slices.Sorted(slices.Values(h.events().each("data.type")))), slices.Sorted(slices.Values(wire.WebhookEvents)))
}

// advanceDeliveries brings every next attempt closer, as if that much time had passed.
func (r *rig) advanceDeliveries(by time.Duration) {
	r.t.Helper()
	r.alter(`UPDATE deliveries SET due = due - $1 WHERE due > 0`, by.Microseconds())
}

func TestADeliveryIsTriedForADayAcrossRestarts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h := r.hook()
	h.subscribe(r.serve(), "vault.created").answers(failWith(http.StatusServiceUnavailable))
	r.vaultWith()
	id := r.awaitDelivery(h, "last_result", "HTTP 503").Get("id").Str

	r.server.signal(syscall.SIGKILL)
	h.answers(func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, "/elsewhere", http.StatusTemporaryRedirect)
	})
	r.advanceDeliveries(5 * time.Second) // the first pause
	r.serve()
	has(t, r.awaitDelivery(h, "last_result", "HTTP 307; redirects are not followed, so give the endpoint its final URL"), obj{"state": "pending"})

	h.answers(failWith(http.StatusGone))
	r.alter(`UPDATE deliveries SET due = 1, queued_at = queued_at - $1`, (25 * time.Hour).Microseconds())
	has(t, r.awaitDelivery(h, "state", "failed"), obj{"last_result": "HTTP 410", "next_attempt_at": nil})
	has(t, r.get(h.path), obj{"state": "enabled"})

	h.answers(nil)
	r.post(deliveriesOf(h.id)+"/"+id+"/resend", nil)
	has(t, r.awaitDelivery(h, "state", "delivered"), obj{"attempts": 1, "last_result": "HTTP 200"})
	equal(t, "the ids of all attempts", slices.Compact(h.events().ids()), []string{id})

	// The guard is asked anew, and a week-old delivery is deleted.
	r.alter(`UPDATE deliveries SET queued_at = queued_at - $1`, (8 * 24 * time.Hour).Microseconds())
	heard := len(h.events())
	r.env["WAKEFUL_ALLOW_PRIVATE"] = ""
	r.restart(syscall.SIGTERM)
	eventually(t, "the expiry", func() bool { return len(r.all(deliveriesOf(h.id))) == 0 })
	r.vaultWith()
	eventually(t, "the refusal", func() bool { return strings.Contains(r.get(deliveriesOf(h.id)).Raw, "--allow-private") })
	equal(t, "the requests", len(h.events()), heard)

	r.alter(`DELETE FROM secrets`)
	r.vaultWith()
	eventually(t, "word of the lost secret", func() bool { return strings.Contains(r.get(deliveriesOf(h.id)).Raw, "webhooks rotate") })
}

func TestAnAttemptThatACrashCutsIsMadeAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h := r.hook()
	h.subscribe(r.serve(), "vault.created").answers(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	vault, _ := r.vaultWith()
	h.await("vault.created", vault)
	h.answers(nil)
	r.server.signal(syscall.SIGKILL)
	r.advanceDeliveries(15 * time.Second) // the term of an attempt
	r.serve()
	has(t, r.awaitDelivery(h, "state", "delivered"), obj{"attempts": 2})
}

func TestAnEndpointsAttemptsDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h := r.hook()
	h.subscribe(r.serve(), "vault.created")
	// Each is answered only once the next has come, so one that waited for another would time out first.
	h.answers(func(_ http.ResponseWriter, req *http.Request) {
		for len(h.events()) < 2 && req.Context().Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
	})
	first, _ := r.vaultWith()
	h.await("vault.created", first)
	r.vaultWith()
	eventually(t, "both deliveries", func() bool { return len(r.all(deliveriesOf(h.id)+"?state=delivered")) == 2 })
	equal(t, "their attempts", r.all(deliveriesOf(h.id)).each("attempts"), []string{"1", "1"})
}

func TestASlowEndpointDelaysNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	slow, quick := r.hook(), r.hook()
	slow.subscribe(r.serve(), "vault.created").answers(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	const ahead = 100
	for range ahead {
		r.vaultWith()
	}
	quick.subscribe(r, "vault.created")
	vault, _ := r.vaultWith()
	quick.await("vault.created", vault)
	if tried := len(slow.events()); tried == 0 || tried > ahead/2 {
		t.Errorf("the slow endpoint had had %d of the %d deliveries that were queued first", tried, ahead)
	}
}
