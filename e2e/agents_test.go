//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

func TestAgentVersions(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	first := r.post("/v1/agents", obj{
		"name": "coder", "model": claude, "system": "Be brief.", "description": "Writes code.",
		"tools": list{toolset()}, "metadata": obj{"team": "a", "tier": "1"},
	})
	has(t, first, obj{"version": 1, "name": "coder", "model.id": claude, "archived_at": nil})
	path := "/v1/agents/" + first.Get("id").Str
	equal(t, "the agent fetched", r.get(path).Raw, first.Raw)

	has(t, r.post(path, obj{"version": 1, "name": "editor"}),
		obj{"version": 2, "name": "editor", "system": "Be brief.", "tools.#": 1, "created_at": first.Get("created_at").Str})
	second := r.get(path).Raw
	equal(t, "an update that changes nothing", r.post(path, obj{"name": "editor", "metadata": obj{"team": "a"}}).Raw, second)
	r.refuses(409, "version", "POST "+path, obj{"version": 1, "name": "late"})
	r.refuses(400, "name", "POST "+path, obj{"name": ""})

	has(t, r.post(path, obj{"metadata": obj{"team": nil, "zone": "z"}}), obj{"version": 3, "metadata": obj{"tier": "1", "zone": "z"}})
	has(t, r.post(path, obj{"system": nil, "description": "", "tools": nil}), obj{"version": 4, "system": nil, "description": nil, "tools": list{}})

	equal(t, "the versions", r.all(path+"/versions?limit=3").each("version"), []string{"4", "3", "2", "1"})
	equal(t, "the first version", r.get(path+"?version=1").Raw, first.Raw)
	r.refuses(404, "version", "GET "+path+"?version=5", nil)
}

func TestListAndArchiveAgents(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	var agents items
	for i := range 22 {
		agents = append(agents, r.post("/v1/agents", obj{"name": fmt.Sprint("agent ", i), "model": claude}))
	}
	ids, environment := agents.ids(), r.environment()
	has(t, r.get("/v1/agents"), obj{"data.#": 20})
	equal(t, "the agents", r.all("/v1/agents").ids(), reversed(ids))
	span := "created_at[gte]=" + agents[3].Get("created_at").Str + "&created_at[lte]=" + agents[5].Get("created_at").Str
	equal(t, "the agents in a span of time", r.all("/v1/agents?"+span).ids(), reversed(ids[3:6]))

	s := r.attach(r.create("/v1/sessions", obj{"agent": ids[0], "environment_id": environment}))
	archived, err := r.sdk.Beta.Agents.Archive(t.Context(), ids[0], anthropic.BetaAgentArchiveParams{})
	must(t, err)
	equal(t, "archived_at is unset", archived.ArchivedAt.IsZero(), false)
	equal(t, "the live agents", r.all("/v1/agents").ids(), reversed(ids[1:]))
	equal(t, "all agents", r.all("/v1/agents?include_archived=true").ids(), reversed(ids))
	r.refuses(400, "archived", "POST /v1/agents/"+ids[0], obj{"name": "again"})
	r.refuses(400, "archived", "POST /v1/sessions", obj{"agent": ids[0], "environment_id": environment})
	equal(t, "an earlier session's answer", s.turn("still here").answer(), "still here")
}

func TestEffort(t *testing.T) {
	t.Parallel()
	r := start(t)
	agent := r.post("/v1/agents", obj{"name": "a", "model": claude})
	has(t, agent, obj{"model.effort.type": "medium"})
	path := "/v1/agents/" + agent.Get("id").Str

	has(t, r.post(path, obj{"model": obj{"id": claude, "effort": "low"}}), obj{"model.effort": obj{"type": "low"}})
	has(t, r.post(path, obj{"model": obj{"id": claude, "effort": obj{"type": "max"}}}), obj{"model.effort.type": "max"})
	has(t, r.post(path, obj{"model": "claude-sonnet-5-6"}), obj{"model.effort.type": "max"})
	r.refuses(400, "effort", "POST "+path, obj{"model": obj{"id": "claude-haiku-4-5", "effort": "max"}})

	r.attach(r.create("/v1/sessions", obj{"agent": agent.Get("id").Str, "environment_id": r.environment()})).turn("hello")
	equal(t, "what the model was asked for", []string{r.lastRequest().Model, r.lastRequest().Effort}, []string{"claude-sonnet-5-6", "max"})
}

func TestToolsetConfigs(t *testing.T) {
	t.Parallel()
	r := start(t)
	tools := toolset(
		obj{"name": "read", "enabled": true},
		obj{"name": "bash", "enabled": true, "permission_policy": obj{"type": "always_allow"}},
		obj{"name": "web_fetch", "enabled": true, "allowed_domains": list{"example.com"}, "max_content_tokens": 1000},
		obj{"name": "web_search", "enabled": true, "user_location": obj{"type": "approximate", "country": "FR"}},
	)
	tools["default_config"] = obj{"enabled": false, "permission_policy": alwaysAsk}
	s := r.session(tools, customTool("lookup"))
	has(t, r.get(s.path).Get("agent.tools.0.configs"), obj{
		`#(name="read").permission_policy`:           alwaysAsk,
		`#(name="bash").permission_policy.type`:      "always_allow",
		`#(name="web_fetch").allowed_domains`:        list{"example.com"},
		`#(name="web_search").user_location.country`: "FR",
	})
	s.stillWorks()
	equal(t, "the tools offered", slices.Sorted(slices.Values(r.lastRequest().Tools)), []string{"bash", "lookup", "read", "web_fetch"})
	r.server.await("tools=[web_search]")

	has(t, r.get(r.session().path), obj{"agent.tools.0.default_config": obj{"enabled": true, "permission_policy": obj{"type": "always_allow"}}})
}

func TestASessionPinsAndOverridesItsAgent(t *testing.T) {
	t.Parallel()
	r := start(t)
	id := r.create("/v1/agents", obj{"name": "a", "model": claude, "system": "The first.", "tools": list{toolset()}})
	open := func(agent any) *session {
		return r.attach(r.create("/v1/sessions", obj{"agent": agent, "environment_id": r.environment()}))
	}
	early := open(id)
	agent := r.post("/v1/agents/"+id, obj{"system": "The second."})

	for s, system := range map[*session]string{
		early:    "The first.",
		open(id): "The second.",
		open(obj{"type": "agent", "id": id, "version": 1}):                     "The first.",
		open(obj{"type": "agent_with_overrides", "id": id, "system": "Mine."}): "Mine.",
	} {
		has(t, r.get(s.path), obj{"agent.system": system, "agent.tools.#": 1})
		s.turn("hello")
		contains(t, r.lastRequest().System, system)
	}

	open(obj{"type": "agent_with_overrides", "id": id, "model": "claude-haiku-5-5", "system": nil, "tools": list{}}).turn("hello")
	equal(t, "the model", r.lastRequest().Model, "claude-haiku-5-5")
	equal(t, "the tools", len(r.lastRequest().Tools), 0)
	lacks(t, r.lastRequest().System, "The second.")
	equal(t, "the agent itself", r.get("/v1/agents/"+id).Raw, agent.Raw)
}
