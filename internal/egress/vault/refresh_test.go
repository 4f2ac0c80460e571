package vault

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
)

func TestFiveSessionsOnTwoServersRefreshOnce(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		servers := []*rig{r, open(t, r.cfg)}
		i := r.issuer("none", rotating(3600))
		// The token has expired in the first round, and is rejected in the others.
		for round, rejected := 1, ""; round <= 10; round++ {
			var sessions []func() string
			for n := range 5 {
				sessions = append(sessions, servers[n%2].ask(t.Context(), i.request(rejected)))
			}
			rejected = fmt.Sprint("access-", round)
			for _, token := range sessions {
				equal(t, "a session's token", token(), rejected)
			}
			equal(t, "the refreshes", int(i.requests.Load()), round)
		}
		equal(t, "the hours left", time.Until(r.stored(i.credential).Auth.ExpiresAt.Time).Round(time.Hour), time.Hour)
	})
}

func TestATokenIsRefreshedShortlyBeforeItExpires(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		i := r.issuer("none", rotating(59))
		expireIn := func(d time.Duration) {
			r.update(i.credential, `{"auth":{"type":"mcp_oauth","expires_at":"`+time.Now().Add(d).Format(time.RFC3339)+`"}}`)
		}
		expireIn(time.Hour)
		equal(t, "with an hour left", r.token(i, ""), "access-0")
		expireIn(50 * time.Second)
		equal(t, "with less than a minute", r.token(i, ""), "access-1")
		equal(t, "with a short life that has just begun", r.token(i, ""), "access-1")

		i.Close()
		r.update(i.credential, `{"auth":{"type":"mcp_oauth","access_token":"mine"}}`)
		equal(t, "while it lasts, with the issuer away", r.token(i, ""), "mine")
		equal(t, "the failures", r.stored(i.credential).Failures, 1)
	})
}

func TestACallerThatLeavesLosesNoToken(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		serve, arrived, release := gated(rotating(3600))
		i := r.issuer("none", serve)
		ctx, cancel := context.WithCancel(t.Context())
		result := r.ask(ctx, i.request(""))
		<-arrived
		cancel()
		equal(t, "the caller's error", result(), context.Canceled.Error())
		release()
		must(t, r.Close())
		equal(t, "the refresh token", r.stored(i.credential).RefreshToken, "refresh-1")
	})
}

func TestTokensOutlastAnOutage(t *testing.T) {
	t.Parallel()
	proxy := storetest.NewProxy(t, storetest.Postgres(t))
	r := open(t, Config{Store: storetest.OpenAt(t, proxy.URL), Key: generateKey()})
	serve, arrived, release := gated(rotating(3600))
	i := r.issuer("none", serve)
	result := r.ask(t.Context(), i.request(""))
	<-arrived
	proxy.Cut()
	release()
	time.AfterFunc(2*saveEvery, proxy.Mend) // the length of the outage
	equal(t, "the token", result(), "access-1")
	equal(t, "the next token", r.token(i, "access-1"), "access-2")
}

func TestADeadClaimExpires(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		i := r.issuer("none", rotating(3600))
		claim := func(term time.Duration) {
			r.write(func(tx *store.Tx) error { return tx.ClaimRefresh(i.credential.ID, "dead", term) })
		}
		claim(time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), 3*pollEvery)
		defer cancel()
		_, err := r.Bearer(ctx, i.request(""))
		equal(t, "it waited", err != nil && i.requests.Load() == 0, true)
		claim(2 * pollEvery)
		equal(t, "the token", r.token(i, ""), "access-1")
	})
}

func TestAnUpdateDuringARefreshWins(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		auth := func(fields string) string { return `{"auth":{"type":"mcp_oauth","expires_at":null,` + fields + `}}` }
		for update, want := range map[string][2]string{
			auth(`"access_token":"mine","refresh":{"refresh_token":"my own"}`): {"mine", "my own"},
			auth(`"access_token":"mine"`):                                      {"mine", "refresh-1"},
			`{"display_name":"renamed"}`:                                       {"access-1", "refresh-1"},
		} {
			serve, arrived, release := gated(rotating(3600))
			i := r.issuer("none", serve)
			result := r.ask(t.Context(), i.request(""))
			<-arrived
			r.update(i.credential, update)
			equal(t, "the claim stands", r.stored(i.credential).Refreshing, true)
			release()
			equal(t, update, [2]string{result(), r.stored(i.credential).RefreshToken}, want)
			equal(t, "it is renamed", r.stored(i.credential).DisplayName != nil, strings.Contains(update, "renamed"))
		}
	})
}

func TestARefreshDoesNotReviveAnArchivedCredential(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		serve, arrived, release := gated(rotating(3600))
		i := r.issuer("none", serve)
		result := r.ask(t.Context(), i.request(""))
		<-arrived
		r.write(func(tx *store.Tx) error { return tx.ArchiveCredential(i.credential, i.credential.CreatedAt) })
		release()
		equal(t, "the token", result(), "")
		_, err := r.view().Secret(i.credential.ID)
		equal(t, "the secret's error", err, store.ErrNotFound)
		_, err = r.BearerOf(t.Context(), i.request(""), i.credential)
		equal(t, "a validation's error", err, store.ErrNotFound)
	})
}

func TestARefusedRefreshRests(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		i := r.issuer("none", rotating(3600))
		r.update(i.credential, `{"auth":{"type":"mcp_oauth","refresh":{"refresh_token":"revoked"}}}`)
		for _, server := range []*rig{r, r, open(t, r.cfg)} {
			b, err := server.Bearer(t.Context(), i.request(""))
			refusal, ok := errors.AsType[*RefreshError](err)
			if !ok || !refusal.Refused() || refusal.Response.StatusCode != http.StatusBadRequest || b != (Bearer{CredentialID: i.credential.ID}) {
				t.Fatalf("got %+v, %v", b, err)
			}
		}
		equal(t, "the requests", i.requests.Load(), 1)

		_, err := r.BearerOf(t.Context(), i.request(""), i.credential)
		equal(t, "a validation asks again", err != nil && i.requests.Load() == 2, true)
		r.update(i.credential, `{"auth":{"type":"mcp_oauth","refresh":{"scope":"c"}}}`)
		_, err = r.Bearer(t.Context(), i.request(""))
		equal(t, "an update ends the rest", err != nil && i.requests.Load() == 3, true)
	})
}

func TestAValidationHearsOfARefresh(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		i := r.issuer("none", rotating(3600))
		for _, refreshed := range []bool{true, false} {
			b, err := r.BearerOf(t.Context(), BearerRequest{Tenant: tenant, Client: i.Client()}, i.credential)
			must(t, err)
			equal(t, "the bearer", b, Bearer{i.credential.ID, "access-1", refreshed})
		}
	})
}
