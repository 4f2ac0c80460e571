//go:build linux

package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// withGateway leaves the rig no Anthropic key, and makes its model service the
// provider gw. The settings that follow may add to providers.
func (r *rig) withGateway(settings string) *rig {
	r.t.Helper()
	r.env["WAKEFUL_ANTHROPIC_API_KEY"] = ""
	r.env["GATEWAY_KEY"] = modelKey
	return r.withSettings("providers:\n  gw: {type: anthropic, base-url: %q, api-key-env: GATEWAY_KEY}\n%s", r.env["WAKEFUL_ANTHROPIC_BASE_URL"], settings)
}

func TestAnAliasServesClaudeFromAnotherProvider(t *testing.T) {
	t.Parallel()
	r := newRig(t).withGateway("aliases: {claude-*: gw/plain-model}\nprices: {gw/*: {input: 0, output: 10000}}").serve()
	contains(t, r.server.stdout.String(), "gw/…, claude-* (served by gw/plain-model)")
	lacks(t, r.server.stdout.String(), "WAKEFUL_ANTHROPIC_API_KEY")

	// The stand-in refuses an effort for this model.
	agent := r.post("/v1/agents", obj{"name": "a", "model": obj{"id": claude, "effort": "max"}, "tools": list{toolset()}})
	has(t, agent, obj{"model.id": claude, "model.effort.type": "max"})
	s := r.attach(r.create("/v1/sessions", obj{"agent": agent.Get("id").Str, "environment_id": r.environment(), "budget": budget(1000)}))
	s.stillWorks()
	equal(t, "the model that was asked", r.lastRequest().Model, standin.PlainModel)
	equal(t, "the cost, at the target's price", s.spent(), r.model.Usage().Output)

	r.sessionOn("gw/" + claude).stillWorks()
	equal(t, "the model that was asked", r.lastRequest().Model, claude)
}

func TestModelsAreListedWhileAProviderIsDown(t *testing.T) {
	t.Parallel()
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer down.Close()
	r := newRig(t).withGateway("  down: {type: openai, base-url: '" + down.URL + "'}\naliases: {fast: gw/claude-haiku-4-5}").serve()

	models := r.get("/v1/models?limit=1000")
	has(t, models, obj{"first_id": "fast", "data.0.max_input_tokens": 200_000, "data.1.id": "gw/" + claude, "last_id": "scripted"})
	has(t, r.get("/v1/models/fast"), obj{"display_name": "Alias of gw/claude-haiku-4-5"})
	r.server.await("provider=down")
}

func TestRunChoosesAModelWithNoAnthropicKey(t *testing.T) {
	t.Parallel()
	r := newRig(t).withGateway("aliases: {claude-*: gw/plain-model}")
	run := r.wakeful("run", "hello")
	equal(t, "the exit status", run.wait(), 0)
	equal(t, "the answer", run.stdout.String(), "hello\n")
	contains(t, run.stderr.String(), "model gw/plain-model")
}
