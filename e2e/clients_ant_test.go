//go:build linux

package e2e

import (
	"archive/zip"
	"io/fs"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

// These are the requests of `ant beta:worker poll` 1.20.0, as the source of its
// SDK, anthropic-sdk-go 1.60.0, has them. It never uses a work item's token.
func TestTheRequestsOfTheAntWorker(t *testing.T) {
	t.Parallel()
	r := start(t)
	skill := r.skill("tables")
	s, environment, ant := r.hosted(obj{"skills": list{skill}})
	r.addSkillVersion(skill)
	ant.sdk = anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(r.url), option.WithAuthToken(ant.key),
		option.WithMaxRetries(0), option.WithHeader("anthropic-version", "2023-06-01"), option.WithQuery("beta", "true"))
	agentsBeta := option.WithHeader("anthropic-beta", "managed-agents-2026-04-01")
	skillsBeta := option.WithHeader("anthropic-beta", "skills-2025-10-02")
	s.send(message("$ skills/tables/bin/run"))
	callID := s.untilAsked()[0]

	queue := "/v1/environments/" + environment + "/work/"
	item := ant.do("GET "+queue+"poll?block_ms=999", nil, agentsBeta, option.WithHeader("Anthropic-Worker-ID", "ant"))
	has(t, item, obj{"data.type": "session", "data.id": s.id})
	work := queue + item.Get("id").Str
	ant.post(work+"/ack", nil, agentsBeta)
	beat := ant.post(work+"/heartbeat?expected_last_heartbeat=NO_HEARTBEAT", nil, agentsBeta)
	has(t, beat, obj{"lease_extended": true})

	// Given anything but a number, it would take the newest version that is listed.
	number := ant.do("GET "+s.path, nil, agentsBeta).Get("agent.skills.0.version").Str
	_, err := strconv.ParseUint(number, 10, 64)
	must(t, err)
	version := "/v1/skills/" + skill["skill_id"].(string) + "/versions/" + number
	has(t, ant.do("GET "+version, nil, skillsBeta), obj{"name": "tables", "version": number})
	var content []byte
	must(t, ant.sdk.Get(t.Context(), version[1:]+"/content", nil, &content, skillsBeta, option.WithHeader("Accept", "application/binary")))
	archive, err := zip.NewReader(strings.NewReader(string(content)), int64(len(content)))
	must(t, err)
	script, err := fs.ReadFile(archive, "tables/bin/run") // which the newer version lacks
	must(t, err)
	contains(t, string(script), "ran tables")

	stream := ant.sdk.Beta.Sessions.Events.StreamEvents(t.Context(), s.id, anthropic.BetaSessionEventStreamParams{})
	must(t, stream.Err())
	defer stream.Close()
	history := ant.do("GET "+s.path+"/events?limit=1000&order=asc", nil, agentsBeta)
	has(t, history.Get(`data.#(type=="agent.tool_use")`), obj{"id": callID, "name": "bash"})
	ant.post(s.path+"/events", batch(toolResult(callID, "ran tables")), agentsBeta)
	equal(t, "the result that the turn went on with", said(s.untilDone().of("user.tool_result")), "ran tables")
	equal(t, "whether its stream has an event", stream.Next(), true)

	last := url.QueryEscape(beat.Get("last_heartbeat").Str)
	has(t, ant.post(work+"/heartbeat?expected_last_heartbeat="+last, nil, agentsBeta), obj{"lease_extended": true})
	has(t, ant.post(work+"/stop", obj{"force": true}, agentsBeta), obj{"state": "stopped"})
}
