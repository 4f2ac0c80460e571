package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/attachment"
	"github.com/wakeful/wakeful/internal/wire/schedule"
	"github.com/wakeful/wakeful/session"
)

// A kind is a type of object that a document may describe.
type kind struct {
	name       string
	references []place

	// draft validates a create body, and returns the object that would replace old. old may not
	// exist. named holds the objects that the body refers to, by id.
	draft func(body []byte, old gjson.Result, named map[string]gjson.Result) (draft, error)
}

// A place is a field that holds the id of another object. In its path, * matches any item of a list.
type place struct{ path, to string }

type draft struct {
	object any
	update map[string]any // resets what the body leaves out, which the API would keep
}

// kinds lists the kinds in the order in which they are applied. A new kind must also be added
// to the CLI's applicable.
var kinds = []*kind{
	{name: "environment", draft: draftEnvironment},
	{name: "memory_store", draft: draftMemoryStore},
	{name: "agent", draft: draftAgent, references: []place{
		{"multiagent.agents.*", "agent"},
		{"multiagent.agents.*.id", "agent"},
		{"multiagent.subagents.predefined_agents.*", "agent"},
		{"multiagent.subagents.predefined_agents.*.id", "agent"},
		{"multiagent.workflows.predefined_agents.*", "agent"},
		{"multiagent.workflows.predefined_agents.*.id", "agent"},
		{"skills.*.skill_id", "skill"},
	}},
	{name: "webhook", draft: draftWebhook}, // ahead of the deployments, so that it misses no run
	{name: "deployment", draft: draftDeployment, references: []place{
		{"agent", "agent"},
		{"agent.id", "agent"},
		{"environment_id", "environment"},
		{"vault_ids.*", "vault"},
		{"resources.*.memory_store_id", "memory_store"},
		{"resources.*.file_id", "file"},
		{"initial_events.*.rubric.file_id", "file"},
	}},
}

// idOf stands in for the id of an object that is still to be created.
func idOf(old gjson.Result, name string) string {
	return cmp.Or(old.Get("id").Str, "new "+wire.Quote(name))
}

func draftEnvironment(body []byte, old gjson.Result, _ map[string]gjson.Result) (draft, error) {
	var in wire.CreateEnvironment
	if err := wire.Decode(body, &in); err != nil {
		return draft{}, err
	}
	env, err := in.Environment(idOf(old, in.Name), wire.Time{})
	if err == nil {
		_, err = env.Sandbox()
	}
	if err != nil || !old.Exists() {
		return draft{object: env}, err
	}
	if was := old.Get("config.type").Str; was != env.Config.Type {
		return draft{}, wire.Invalid("config.type", "cannot change from %s to %s, since sessions depend on it; choose another name, or remove the environment first", was, env.Config.Type)
	}
	// An update treats an empty value as unset, so a document that asked for one would differ on every apply.
	had := old.Get("metadata").Map()
	maps.DeleteFunc(env.Metadata, func(key, value string) bool { return value == "" && had[key].Raw != `""` })
	return draft{env, map[string]any{"description": env.Description, "config": env.Config, "metadata": metadataPatch(old, env.Metadata)}}, nil
}

func draftAgent(body []byte, old gjson.Result, named map[string]gjson.Result) (draft, error) {
	var in wire.CreateAgent
	if err := wire.Decode(body, &in); err != nil {
		return draft{}, err
	}
	agent, err := in.Agent(idOf(old, in.Name), wire.Time{})
	if err == nil {
		_, err = agent.Metadata.Options()
	}
	if err != nil {
		return draft{}, err
	}
	// Sending the version makes the update fail if someone else has edited the agent meanwhile.
	version := int(old.Get("version").Int())
	update := map[string]any{"version": version, "multiagent": agent.Multiagent, "metadata": metadataPatch(old, agent.Metadata)}
	for _, name := range []string{"model", "description", "system", "tools", "mcp_servers", "skills"} {
		update[name] = json.RawMessage(cmp.Or(gjson.GetBytes(body, name).Raw, "null"))
	}

	// The server fills these in: it keeps the current effort, and pins a roster to the latest versions.
	if effort := old.Get("model.effort.type").Str; agent.Model.Effort == nil && effort != "" {
		agent.Model.Effort = &session.Effort{Type: effort}
	}
	agent.Version = version + 1
	agent.Multiagent, err = agent.Multiagent.Map(func(given json.RawMessage) (any, error) {
		member := wire.As[wire.RosterEntry](given)
		if member.ID == agent.ID {
			member.Version = max(version, 1)
		}
		member.Version = cmp.Or(member.Version, int(named[member.ID].Get("version").Int()))
		return member, nil
	})
	return draft{agent, update}, err
}

func draftMemoryStore(body []byte, old gjson.Result, _ map[string]gjson.Result) (draft, error) {
	var in wire.CreateMemoryStore
	if err := wire.Decode(body, &in); err != nil {
		return draft{}, err
	}
	s, err := in.Store(idOf(old, in.Name), wire.Time{})
	return draft{s, map[string]any{"description": s.Description, "metadata": metadataPatch(old, s.Metadata)}}, err
}

func draftWebhook(body []byte, old gjson.Result, _ map[string]gjson.Result) (draft, error) {
	var in wire.CreateEndpoint
	if err := wire.Decode(body, &in); err != nil {
		return draft{}, err
	} else if in.Name == "" {
		return draft{}, wire.Invalid("name", "is required, since that is how the endpoint is found again")
	}
	e := in.Endpoint(idOf(old, in.Name), wire.Time{})
	return draft{e, map[string]any{"url": e.URL, "description": e.Description, "enabled_events": e.Events}}, nil
}

func draftDeployment(body []byte, old gjson.Result, named map[string]gjson.Result) (draft, error) {
	var in wire.CreateDeployment
	if err := wire.Decode(body, &in); err != nil {
		return draft{}, err
	}
	d, err := in.Deployment(idOf(old, in.Name.Value), wire.Time{})
	if err != nil {
		return draft{}, err
	}
	events, _ := d.Events() // making the deployment has checked them
	err = cmp.Or(schedule.Check(in.Schedule.Value), new(attachment.Preparer).PrepareEvents(context.Background(), "initial_events", events))
	if err != nil {
		return draft{}, err
	}
	d.Agent.Version = cmp.Or(d.Agent.Version, int(named[d.Agent.ID].Get("version").Int()))
	update := map[string]any{"metadata": metadataPatch(old, d.Metadata)}
	// Send only the fields that differ. That keeps the stored tokens, and allows renaming a
	// deployment that cannot run.
	next := gjson.ParseBytes(wire.JSON(d))
	for _, name := range []string{"description", "agent", "environment_id", "vault_ids", "initial_events", "resources", "schedule", "budget"} {
		if len(compare(nil, name, old.Get(name), next.Get(name))) > 0 || name == "resources" && hasToken(body) {
			update[name] = json.RawMessage(cmp.Or(gjson.GetBytes(body, name).Raw, "null"))
		}
	}
	return draft{d, update}, nil
}

func hasToken(body []byte) bool {
	return gjson.GetBytes(body, "resources.#.authorization_token|0").Exists()
}

// metadataPatch sets the keys that differ, and deletes all that are not wanted.
func metadataPatch(old gjson.Result, wanted wire.Metadata) map[string]any {
	patch := map[string]any{}
	for key, value := range wanted {
		patch[key] = value
	}
	for key, value := range old.Get("metadata").Map() {
		if want, ok := wanted[key]; !ok {
			patch[key] = nil
		} else if want == value.Str {
			delete(patch, key)
		}
	}
	return patch
}
