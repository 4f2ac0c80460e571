//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

func TestListModels(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	ctx := t.Context()

	var ids, betaIDs []string
	pages := r.sdk.Models.ListAutoPaging(ctx, anthropic.ModelListParams{Limit: anthropic.Int(3)})
	for pages.Next() {
		ids = append(ids, pages.Current().ID)
	}
	betaPages := r.sdk.Beta.Models.ListAutoPaging(ctx, anthropic.BetaModelListParams{})
	for betaPages.Next() {
		betaIDs = append(betaIDs, betaPages.Current().ID)
	}
	must(t, errors.Join(pages.Err(), betaPages.Err()))
	equal(t, "the beta list", betaIDs, ids)
	contains(t, encode(ids), encode(claude), `"scripted"`)
	has(t, r.get("/v1/models?limit=2&before_id="+ids[3]), obj{"data.#.id": ids[1:3], "has_more": true})

	scripted, err := r.sdk.Models.Get(ctx, "scripted", anthropic.ModelGetParams{})
	must(t, err)
	contains(t, scripted.DisplayName, "no AI")

	// The two forms differ by a field, which the rig checks. Only older SDKs
	// mark a request as being for the beta one.
	for _, form := range []string{"", "?beta=true"} {
		has(t, r.get("/v1/models/"+claude+form), obj{"id": claude, "max_input_tokens": 1_000_000})
		has(t, r.get("/v1/models"+form), obj{"first_id": ids[0]})
	}
	r.refuses(404, "no-such-model", "GET /v1/models/no-such-model", nil)
}

func TestWhereTheModelKeyComesFrom(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		own, fallback, serverKey string
		works                    bool
	}{
		"no key":                            {},
		"the fallback":                      {fallback: modelKey, works: true},
		"Wakeful's variable first":          {own: modelKey, fallback: "sk-ant-other", works: true},
		"not a fallback that was generated": {fallback: "wakeful-generated"},
		"not the server's own key":          {fallback: "a-chosen-key", serverKey: "a-chosen-key"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			decoy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				t.Error("the server used ANTHROPIC_BASE_URL")
			}))
			defer decoy.Close()
			r := newRig(t)
			r.env["ANTHROPIC_BASE_URL"] = decoy.URL
			r.env["WAKEFUL_ANTHROPIC_API_KEY"] = tc.own
			r.env["ANTHROPIC_API_KEY"] = tc.fallback
			r.env["WAKEFUL_API_KEY"] = tc.serverKey
			s := r.serve().session()
			if tc.works {
				equal(t, "the answer", s.turn("hello").answer(), "hello")
				return
			}
			s.send(message("hello"))
			failures := s.untilIdle("retries_exhausted").of("session.error")
			equal(t, "the errors", len(failures), 1)
			contains(t, failures[0].Get("error.message").Str, "WAKEFUL_ANTHROPIC_API_KEY")
			has(t, r.get("/v1/models"), obj{"data.#.id": list{"scripted"}})
		})
	}
}

func TestScriptedModels(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--script", "../examples/scripts/fix-bug.yaml", "--scripted-delay", "0s")

	events := r.sessionOn("scripted").turn("Please run:\n$ echo one\n$ echo two")
	equal(t, "the results", events.of("agent.tool_result").texts(), []string{"one\n", "two\n"})
	contains(t, events.answer(), "one", "two")

	events = r.sessionOn("scripted/fix-bug").turn("Write sum.sh and make its test pass")
	contains(t, events.of("agent.tool_result").texts()[1], "FAIL: got 7")
	contains(t, events.answer(), "The test says: PASS")
	equal(t, "the requests to the model service", len(r.model.Requests()), 0)

	_, err := r.sdk.Models.Get(t.Context(), "scripted/fix-bug", anthropic.ModelGetParams{})
	must(t, err)
}
