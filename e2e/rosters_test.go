//go:build linux

package e2e

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestARosterIsPinnedWhenItIsSaved(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	helper := r.agent("helper", nil)
	lead := r.agent("lead", obj{"multiagent": obj{"type": "coordinator", "agents": list{helper, obj{"type": "self"}, obj{"type": "advisor", "model": claude}}}})
	path := "/v1/agents/" + lead
	r.post("/v1/agents/"+helper, obj{"system": "Changed."})
	ref := func(id string, version int) obj { return obj{"type": "agent", "id": id, "version": version} }
	has(t, r.post(path, obj{"multiagent": r.get(path).Get("multiagent").Value()}), obj{"version": 1})
	has(t, r.post(path, obj{"description": "Leads."}), obj{"multiagent.agents": list{ref(helper, 1), ref(lead, 2), obj{"type": "advisor", "model": claude}}})

	create := obj{"agent": obj{"type": "agent_with_overrides", "id": lead, "system": "Overridden."}, "environment_id": r.environment()}
	s := r.post("/v1/sessions", create)
	has(t, s, obj{"agent.multiagent.agents.#.system": list{"You are helper.", "Overridden."}})
	has(t, r.post("/v1/sessions/"+s.Get("id").Str, obj{"agent": obj{"tools": list{}}}), obj{"agent.multiagent.agents.#.tools.#": list{1, 0}})

	r.post("/v1/agents/"+helper+"/archive", nil)
	r.refuses(400, "agent.multiagent.agents[0]: "+helper+" is archived", "POST /v1/sessions", create)
	r.post(path, obj{"name": "renamed"})
	has(t, r.post(path, obj{"multiagent": nil}), obj{"multiagent": nil})
}

func TestTheNewerFormIsMergedLevelByLevel(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	const form = "multiagent_20261001"
	on, off := obj{"type": "enabled"}, obj{"type": "disabled"}
	helper, path := r.agent("helper", nil), "/v1/agents/"+r.agent("lead", obj{"multiagent": obj{"type": form}})
	byDefault := obj{"type": "enabled", "inline_agents": on, "predefined_agents": list{}}
	has(t, r.get(path), obj{"multiagent": obj{"type": form, "workflows": byDefault, "advisor": off, "subagents": byDefault}})
	update := func(key string, value any) gjson.Result {
		return r.post(path, obj{"multiagent": obj{"type": form, key: value}}).Get("multiagent")
	}
	update("subagents", obj{"type": "enabled", "predefined_agents": list{helper}})
	update("advisor", obj{"type": "enabled", "model": claude})
	has(t, update("subagents", obj{"type": "enabled", "inline_agents": off}), obj{"advisor.model": claude, "subagents.predefined_agents.#.id": list{helper}})
	r.refuses(400, "must name an agent", "POST "+path, obj{"multiagent": obj{"type": form, "subagents": obj{"type": "enabled", "predefined_agents": nil}}})
	has(t, update("advisor", nil), obj{"advisor": off, "subagents.inline_agents": off})
	has(t, update("subagents", off), obj{"subagents": off})
	has(t, update("subagents", on), obj{"subagents.inline_agents": on, "subagents.predefined_agents": list{}})

	has(t, update("workflows", obj{"type": "enabled", "predefined_agents": list{helper}}), obj{"workflows.predefined_agents.#.id": list{helper}, "subagents": byDefault})
	has(t, update("workflows", obj{"type": "enabled", "inline_agents": off}), obj{"workflows.inline_agents": off, "workflows.predefined_agents.#": 1})
	update("workflows", off)
	has(t, update("subagents", on), obj{"workflows": off}) // so an agent from before workflows does not gain them unasked
	has(t, update("workflows", nil), obj{"workflows": byDefault})
}

func TestEachRosterPinsItsOwnVersion(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	helper := r.agent("helper", nil)
	pinned := func(version int) obj {
		return obj{"type": "enabled", "predefined_agents": list{obj{"type": "agent", "id": helper, "version": version}, obj{"type": "self"}}}
	}
	lead := func(version int) string {
		return r.agent("lead", obj{"multiagent": obj{"type": "multiagent_20261001", "subagents": pinned(1), "workflows": pinned(version)}})
	}
	r.post("/v1/agents/"+helper, obj{"system": "Changed.", "model": "unpriced"})
	s := r.attach(r.create("/v1/sessions", obj{"agent": lead(2), "environment_id": r.environment()}))
	agent := r.get(s.path).Get("agent")
	has(t, agent, obj{
		"multiagent.subagents.predefined_agents.#.system": list{"You are helper.", "You are lead."},
		"multiagent.workflows.predefined_agents.#.system": list{"Changed.", "You are lead."},
	})
	equal(t, "the imported agent", r.do("POST "+importPath+r.environment(), s.export()).Get("agent").Raw, agent.Raw)
	r.refusesFor("model_not_budgetable", "/v1/sessions", obj{"agent": lead(2), "environment_id": r.environment(), "budget": budget(100)})

	r.post("/v1/agents/"+helper, obj{"metadata": obj{"wakeful.harness": "remote/mine"}})
	r.refuses(400, "cannot be a thread of another agent", "POST /v1/sessions", obj{"agent": lead(3), "environment_id": r.environment()})
}

func TestBadRostersAreRefused(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	helper, twin, advisor := r.agent("helper", nil), r.agent("HELPER", nil), obj{"type": "advisor", "model": claude}
	nested := r.agent("nested", obj{"multiagent": obj{"type": "coordinator", "agents": list{helper}}})
	roster := func(agents ...any) obj { return obj{"type": "coordinator", "agents": append(list{}, agents...)} }
	workflows := func(inline string, agents ...any) obj {
		return obj{"type": "multiagent_20261001", "workflows": obj{"type": "enabled", "inline_agents": obj{"type": inline}, "predefined_agents": agents}}
	}
	for want, multiagent := range map[string]obj{
		"multiagent.agents: must not be empty":     roster(),
		"agents[1]: the roster has " + helper:      roster(helper, obj{"type": "agent", "id": helper}),
		"agents[1]: the roster has an advisor":     roster(advisor, advisor),
		`agents[1]: the name "HELPER" is taken`:    roster(helper, twin),
		"agents[0]: there is no agent":             roster("agent_never"),
		"has no version 7":                         roster(obj{"type": "agent", "id": helper, "version": 7}),
		"only one level deep":                      roster(nested),
		"is not a model id":                        roster(obj{"type": "advisor", "model": "two words"}),
		"workflows.predefined_agents: must name":   workflows("disabled"),
		"workflows.predefined_agents[1]: the name": workflows("enabled", helper, twin),
		"belongs in multiagent.advisor":            {"type": "multiagent_20261001", "subagents": obj{"type": "enabled", "predefined_agents": list{advisor}}},
	} {
		r.refuses(400, want, "POST /v1/agents", obj{"name": "lead", "model": claude, "multiagent": multiagent})
	}
	lead := r.agent("lead", obj{"multiagent": roster(r.agent("free", obj{"model": "unpriced"}))})
	r.refusesFor("model_not_budgetable", "/v1/sessions", obj{"agent": lead, "environment_id": r.environment(), "budget": budget(100)})
}
