//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	s := r.session()
	agentID, environmentID := r.get(s.path).Get("agent.id").Str, r.get(s.path).Get("environment_id").Str
	const newAgent, newEnvironment, newSession = "POST /v1/agents", "POST /v1/environments", "POST /v1/sessions"
	update, send := "POST "+s.path, "POST "+s.path+"/events"
	agent := func(field string, value any) obj {
		body := obj{"name": "a", "model": claude}
		body[field] = value
		return body
	}
	session := func(field string, value any) obj {
		body := obj{"agent": agentID, "environment_id": environmentID}
		body[field] = value
		return body
	}
	content := func(block obj) obj { return batch(obj{"type": "user.message", "content": list{block}}) }
	crowded := obj{}
	for i := range 17 {
		crowded[fmt.Sprint("key", i)] = "v"
	}
	snapshot := func() []string {
		return slices.Concat(r.all("/v1/agents").raw(), r.all("/v1/environments").raw(), s.history().raw(),
			r.all("/v1/sessions").each("[id,status,title,metadata,agent,updated_at]"))
	}
	before := snapshot()

	for _, tc := range []struct {
		route  string
		body   any
		status int
		names  string
	}{
		// Unknown fields.
		{newAgent, agent("colour", "red"), 400, "colour"},
		{newAgent, agent("Name", "b"), 400, "Name"},
		{newAgent, agent("tools", list{toolset(obj{"name": "bash", "enable": true})}), 400, "tools[0].configs[0]"},
		{newEnvironment, obj{"name": "e", "config": obj{"type": "cloud", "network": nil}}, 400, "network"},
		{update, obj{"title": "new", "status": "idle"}, 400, "status"},
		{send, batch(obj{"type": "user.interrupt", "content": list{}}), 400, "content"},
		{"GET /v1/sessions?agent=x", nil, 400, "agent"},

		// Wrong types and values.
		{newAgent, agent("name", 7), 400, "name"},
		{newAgent, obj{"name": "a"}, 400, "model"},
		{newAgent, agent("metadata", obj{"k": 1}), 400, "metadata"},
		{newAgent, agent("tools", obj{}), 400, "tools"},
		{newAgent, agent("tools", list{nil}), 400, "tools[0]"},
		{newAgent, agent("tools", list{customTool("no spaces")}), 400, "name"},
		{newAgent, agent("tools", list{customTool("twice"), customTool("twice")}), 400, "twice"},
		{newAgent + "/" + agentID, obj{"name": "new", "version": 1.5}, 400, "version"},
		{newAgent, `{"name":"a","name":"b","model":"scripted"}`, 400, "name"},
		{newAgent, `{"name":`, 400, "JSON"},
		{newAgent, `[]`, 400, "object"},
		{send, obj{"events": list{}}, 400, "events"},
		{send, batch(message("")), 400, "text"},
		{send, batch(obj{"type": "agent.message"}), 400, "type"},
		{send, content(obj{"type": "redacted"}), 400, "redacted"},
		{send, content(obj{"type": "image", "source": obj{"type": "base64", "media_type": "image/png", "data": "AAAA"}}), 400, "source"},
		{newSession, session("budget", budget(0)), 400, "budget.max_list_cost.amount"},
		{newSession, session("budget", budget(1e12)), 400, "11 digits"},
		{newSession, session("budget", obj{"type": "limit"}), 400, "budget.max_list_cost"},
		{update, obj{"budget": obj{"type": "limit", "max_list_cost": obj{"currency": "USD", "amount": "2.50"}}}, 400, "cents"},
		{update, obj{"budget": obj{"type": "limit", "max_list_cost": obj{"currency": "EUR", "amount": "250"}}}, 400, "USD"},
		{send, batch(system("alone")), 400, "events[0]: a system.message must be the last"},
		{send, batch(interrupt, system("s")), 400, "straight after"},
		{send, batch(message("m"), system("s"), system("twice")), 400, "events[1]"},
		{send, batch(message("m"), obj{"type": "system.message"}), 400, "events[1].content"},
		{send, batch(message("m"), obj{"type": "system.message", "content": list{
			obj{"type": "document", "source": obj{"type": "text", "media_type": "text/plain", "data": "d"}},
		}}), 400, "only text"},
		{newSession, session("initial_events", list{message("m"), system("s")}), 400, "initial_events[1]"},
		{"GET /v1/agents?limit=0", nil, 400, "limit"},
		{"GET /v1/agents?page=nonsense", nil, 400, "page"},
		{"GET " + s.path + "/events?created_at[gt]=yesterday", nil, 400, "created_at[gt]"},
		{"GET " + s.path + "/events?types[]=agent.mesage", nil, 400, "types"},

		// Limits.
		{newAgent, agent("name", strings.Repeat("n", 257)), 400, "256"},
		{newAgent + "/" + agentID, obj{"name": "new", "metadata": crowded}, 400, "16"},
		{newAgent, `{"metadata":` + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000) + `}`, 400, "levels"},
		{send, `{"events":"` + strings.Repeat("x", 32<<20) + `"}`, 413, "32 MB"},

		// What the API has and this server does not.
		{newAgent, agent("skills", list{obj{"type": "anthropic", "skill_id": "xlsx"}}), 400, "is not installed"},
		{send, batch(obj{"type": "user.define_outcome"}), 400, "description: is required"},
		{"GET /v1/tunnels", nil, 400, "not supported"},

		// What does not exist.
		{newSession, session("agent", "agent_none"), 404, "agent_none"},
		{newSession, session("environment_id", "env_none"), 404, "env_none"},
		{"POST /v1/sessions/sesn_none/events", batch(message("hello")), 404, "sesn_none"},
		{"GET /v1/nothing", nil, 404, "/v1/nothing"},

		// One bad event fails its batch, whether its shape or its meaning is wrong.
		{send, batch(message("fine"), obj{"type": "user.message"}), 400, "events[1]"},
		{send, batch(message("fine"), result("sevt_none", "x")), 400, "events[1].custom_tool_use_id"},
		{newSession, session("initial_events", list{message("fine"), interrupt}), 400, "initial_events[1]"},
	} {
		// With this header a refusal cannot race the upload of a large body.
		r.refuses(tc.status, tc.names, tc.route, tc.body, option.WithHeader("Expect", "100-continue"))
		equal(t, "everything after the refusal about "+tc.names, snapshot(), before)
	}
	equal(t, "the messages of a further turn", s.turn("hello").of("user.message").texts(), []string{"hello"})
}
