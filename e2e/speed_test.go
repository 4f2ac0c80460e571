//go:build linux

package e2e

import (
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestTheFastSpeedIsPassedOnAndPriced(t *testing.T) {
	t.Parallel()
	const opus = "claude-opus-5" // the stand-in wants the beta header for this one
	fast := obj{"id": opus, "speed": "fast"}
	r := newRig(t)
	r.withSettings(`
prices: {%s: {input: 0, output: 10000, fast-multiplier: 3}}
providers: {local: {type: openai, base-url: %q}}`, opus, r.env["WAKEFUL_ANTHROPIC_BASE_URL"])
	r.env["WAKEFUL_ANTHROPIC_HEADERS"] = "anthropic-beta: of-the-operator"
	r.respond = func(req *standin.Request) standin.Reply {
		if req.LastUserText() == "delegate" && req.Step() == 0 {
			return calls("create_agent", obj{"agent_name": "helper", "message": "hello"})
		}
		return says("Done.")
	}
	r.serve()

	for _, id := range []string{"claude-haiku-4-5", "claude-opus-4-8", "local/" + opus, "scripted"} {
		r.refuses(400, "has no fast speed", "POST /v1/agents", obj{"name": "a", "model": obj{"id": id, "speed": "fast"}})
	}

	standard := r.sessionOn(opus)
	usage := standard.turn("hello").of("span.model_request_end").last().Get("model_usage")
	equal(t, "that a standard request has a speed", usage.Get("speed").Exists(), false)
	lacks(t, string(r.lastRequest().Body), `"speed"`)
	equal(t, "its cost", standard.spent(), usage.Get("output_tokens").Int())

	s := r.sessionWith(obj{"model": fast}, nil, obj{"budget": budget(standard.spent() + 1)})
	has(t, r.get(s.path), obj{"agent.model.speed": "fast"})
	s.send(message("hello"))
	has(t, s.through("session.status_idle").of("span.model_request_end").last(), obj{"model_usage.speed": "fast"})
	equal(t, "the betas", r.lastRequest().Header.Get("Anthropic-Beta"), "of-the-operator,fast-mode-2026-02-01")
	equal(t, "its cost", s.spent(), 3*standard.spent())
	r.refuses(400, "reached its budget", "POST "+s.path+"/events", batch(message("more")))
	has(t, r.get("/wakeful/v1/sessions/"+s.id+"/context"), obj{"speed": "fast"})
	r.get("/wakeful/v1/sessions/" + s.id + "/timeline") // which is checked against the OpenAPI file

	lead := r.coordinating(r.agent("helper", obj{"model": fast}))
	events := lead.turn("delegate")
	_, helper := lead.newestThread()
	has(t, r.all(helper+"/events").of("span.model_request_end").last(), obj{"model_usage.speed": "fast"})
	lacks(t, events.of("span.model_request_end")[0].Raw, "speed")

	remote := r.remoteSession(obj{"model": fast}, nil)
	remote.send(message("hello"))
	r.harnessProcess().claimWake().runs("ok")
	has(t, remote.untilIdle("end_turn").of("span.model_request_end").last(), obj{"model_usage.speed": "fast"})
}

func TestWhatStaysUnsupportedSaysWhatToDo(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	role := obj{"type": "aws_role", "role_arn": "arn:aws:iam::123456789012:role/agent"}
	r.refuses(400, "--allow-private", "POST /v1/agents", obj{"name": "a", "model": "scripted", "execution_identity": role})
	r.refuses(400, "--allow-private", "POST /v1/tunnels", obj{})
	s := r.sessionOn("scripted")
	r.refuses(400, "vault_ids: cannot be changed", "POST "+s.path, obj{"vault_ids": list{"vlt_1"}})
	has(t, r.post(s.path, obj{"title": "renamed", "vault_ids": list{}}), obj{"title": "renamed"})
}
