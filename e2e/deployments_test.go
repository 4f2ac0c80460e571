//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

const runsPath = "/v1/deployment_runs"

func cron(expression, zone string) obj {
	return obj{"type": "cron", "expression": expression, "timezone": zone}
}

// leapDays is a schedule that does not come while a test runs.
var leapDays = cron("0 0 29 2 *", "UTC")

// passLeapDays makes it as if no server had run since the one in 2020 for every deployment that has a next tick.
func (r *rig) passLeapDays() {
	r.t.Helper()
	r.alter(`UPDATE deployments SET due = $1 WHERE due > 0`, time.Date(2020, 2, 29, 0, 0, 0, 0, time.UTC).UnixMicro())
}

func lastLeapDay() time.Time {
	for year := time.Now().Year() / 4 * 4; ; year -= 4 {
		if day := time.Date(year, 2, 29, 0, 0, 0, 0, time.UTC); day.Before(time.Now()) {
			return day
		}
	}
}

type deployment struct {
	rig      *rig
	id, path string
}

// deploy makes a deployment with these fields, and a new agent and environment unless they name some.
func (r *rig) deploy(fields obj) deployment {
	r.t.Helper()
	body := obj{"name": "nightly", "initial_events": list{message("hello")}}
	maps.Copy(body, fields)
	if body["agent"] == nil {
		body["agent"] = r.agent("tester", nil)
	}
	if body["environment_id"] == nil {
		body["environment_id"] = r.environment()
	}
	id := r.create("/v1/deployments", body)
	return deployment{r, id, "/v1/deployments/" + id}
}

// awaitRun returns the one that its schedule has started.
func (d deployment) awaitRun() gjson.Result {
	d.rig.t.Helper()
	var runs items
	eventually(d.rig.t, "a scheduled run", func() bool {
		runs = d.rig.all(runsPath + "?trigger_type=schedule&deployment_id=" + d.id)
		return len(runs) > 0
	})
	equal(d.rig.t, "the scheduled runs", len(runs), 1)
	return runs[0]
}

// sessionOf streams a run's session from its start.
func (r *rig) sessionOf(run gjson.Result) *session {
	r.t.Helper()
	has(r.t, run, obj{"error": nil})
	id := run.Get("session_id").Str
	s := &session{rig: r, id: id, path: "/v1/sessions/" + id}
	s.stream = s.watch("0")
	return s
}

func TestADeploymentsLife(t *testing.T) {
	t.Parallel()
	r := start(t)
	agent := r.agent("tester", nil)
	made, err := r.sdk.Beta.Deployments.New(t.Context(), anthropic.BetaDeploymentNewParams{
		Name: "nightly", Agent: anthropic.BetaDeploymentNewParamsAgentUnion{OfString: anthropic.String(agent)}, EnvironmentID: r.environment(),
		Schedule: anthropic.BetaManagedAgentsScheduleParams{Expression: "30 9 29 2 *", Timezone: "Asia/Kolkata"}, Metadata: map[string]string{"a": "b"},
		InitialEvents: []anthropic.BetaManagedAgentsDeploymentInitialEventParamsUnion{{OfUserMessage: &anthropic.BetaManagedAgentsUserMessageEventParams{
			Content: []anthropic.BetaManagedAgentsUserMessageEventParamsContentUnion{{OfText: &anthropic.BetaManagedAgentsTextBlockParam{Text: "hello"}}},
		}}},
	})
	must(t, err)
	d, other := deployment{r, made.ID, "/v1/deployments/" + made.ID}, r.deploy(nil)
	equal(t, "the upcoming runs", len(made.Schedule.UpcomingRunsAt), 5)
	equal(t, "the next", made.Schedule.UpcomingRunsAt[0].UTC().Format("01-02 15:04"), "02-29 04:00")
	equal(t, "the sessions that its trial has left", r.storedRows("sessions"), 0)

	r.post("/v1/agents/"+agent, obj{"system": "Changed."})
	has(t, r.post(d.path+"/pause", nil), obj{"status": "paused", "paused_reason": obj{"type": "manual"}})
	run := r.post(d.path+"/run", nil, option.WithHeader("Idempotency-Key", "once"))
	equal(t, "a repeat", r.post(d.path+"/run", nil, option.WithHeader("Idempotency-Key", "once")).Raw, run.Raw)
	has(t, run, obj{"trigger_context": obj{"type": "manual"}, "agent.version": 1, "deployment_id": d.id})
	s := r.sessionOf(run)
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "hello")
	has(t, r.get(s.path), obj{"deployment_id": d.id, "title": "nightly", "agent.version": 1})
	has(t, r.get(s.fork(obj{}).path), obj{"deployment_id": nil})
	r.post(other.path+"/run", nil)

	for query, want := range map[string][]string{
		"/v1/deployments?limit=1": {other.id, d.id}, "/v1/deployments?status=paused": {d.id}, "/v1/deployments?agent_id=" + agent: {d.id},
		"/v1/sessions?deployment_id=" + d.id: {s.id}, runsPath + "?has_error=false&deployment_id=" + d.id: {run.Get("id").Str},
		runsPath + "?has_error=true": {}, runsPath + "?trigger_type=schedule": {}, runsPath + "?deployment_id=depl_none": {},
	} {
		equal(t, query, r.all(query).ids(), want)
	}
	equal(t, "the run", r.get(runsPath+"/"+run.Get("id").Str).Raw, run.Raw)

	has(t, r.post(d.path, obj{"agent": agent, "schedule": nil, "description": "Daily.", "metadata": obj{"a": nil}}),
		obj{"agent.version": 2, "schedule": nil, "description": "Daily.", "metadata": obj{}, "status": "paused", "name": "nightly"})
	has(t, r.post(d.path+"/unpause", nil), obj{"status": "active", "paused_reason": nil})
	before := r.get(d.path).Raw
	for words, change := range map[string]obj{
		"schedule.expression: must have 5 fields": {"schedule": cron("@daily", "UTC")},
		"schedule.timezone":                       {"schedule": cron("* * * * *", "CEST")},
		"initial_events[0].type":                  {"initial_events": list{interrupt}},
		"initial_events[1]: the outcome":          {"initial_events": list{outcome("One.", 1), outcome("Two.", 1)}},
		"is not text":                             {"initial_events": list{obj{"type": "user.define_outcome", "description": "d", "rubric": obj{"type": "file", "file_id": r.upload("a.png", "\x89PNG\x00\xff")}}}},
		"name: ":                                  {"name": nil},
		"async_tools":                             {"async_tools": nil},
	} {
		r.refuses(400, words, "POST "+d.path, change)
	}
	r.refuses(404, "no vault", "POST "+d.path, obj{"vault_ids": list{"vlt_none"}})
	equal(t, "the deployment after those", r.get(d.path).Raw, before)

	r.post("/v1/agents/"+agent+"/archive", nil)
	equal(t, "those left", r.all("/v1/deployments").ids(), []string{other.id})
	for _, operation := range []string{"", "/run", "/pause"} {
		r.refuses(400, "is archived", "POST "+d.path+operation, obj{})
	}
}

func TestAScheduledSessionHasItsMemoryFilesSecretsAndRepositories(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	site := r.site()
	repository := obj{"type": "github_repository", "url": site.repository("project"), "authorization_token": "the-git-token"}
	site.acceptGitToken("the-git-token")
	vault, _ := r.serve().vaultWith(secretFor("TOKEN", "the-vault-secret", "api."+here))
	notes := r.memory("notes", "/seen", "remembered\n")
	d := r.deploy(obj{
		"schedule": leapDays, "vault_ids": list{vault}, "budget": budget(500),
		"resources": list{notes.as("read_write"), mounted(r.upload("in.txt", "uploaded\n"), "in.txt"), repository},
		"initial_events": list{message(`$ cat /mnt/memory/notes/seen /mnt/session/uploads/in.txt; git -C project rev-parse --is-inside-work-tree; ` +
			`echo new >/mnt/memory/notes/tonight; curl -sH "Authorization: $TOKEN" ` + site.url("api", "/echo"))},
	})
	lacks(t, r.get(d.path).Raw, "the-git-token")
	r.post(d.path, obj{"name": "renamed", "vault_ids": list{vault}}) // which must keep the token
	r.passLeapDays()
	s := r.sessionOf(d.awaitRun())
	contains(t, s.untilIdle("end_turn").answer(), "remembered\nuploaded\ntrue\n")
	contains(t, encode(site.drain()), "the-vault-secret")
	equal(t, "the memory", notes.contents()["/tonight"], "new\n")
	has(t, r.get(s.path), obj{"budget": budget(500)})

	secrets := r.storedRows("secrets")
	r.post(d.path+"/archive", nil)
	equal(t, "the secrets left", r.storedRows("secrets"), secrets-1)
}

func TestARunThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	r := start(t)
	failing := map[string]deployment{}
	breaks := func(errorType string, fields obj, route string) {
		fields["schedule"] = leapDays
		failing[errorType] = r.deploy(fields)
		r.do(route, nil)
	}
	for _, way := range [][3]string{{"archived", "POST ", "/archive"}, {"not_found", "DELETE ", ""}} {
		environment, notes := r.environment(), r.memory("notes")
		vault, _ := r.vaultWith()
		breaks("environment_"+way[0]+"_error", obj{"environment_id": environment}, way[1]+"/v1/environments/"+environment+way[2])
		breaks("vault_"+way[0]+"_error", obj{"vault_ids": list{vault}}, way[1]+"/v1/vaults/"+vault+way[2])
		lost := map[string]string{"archived": "memory_store_archived_error", "not_found": "session_resource_not_found_error"}[way[0]]
		breaks(lost, obj{"resources": list{notes.as("read_only")}}, way[1]+notes.path+way[2])
	}
	file, skill, helper := r.upload("rubric.md", "Be right."), r.skill("tables"), r.agent("helper", nil)
	breaks("file_not_found_error", obj{"resources": list{mounted(file, "in")}}, "DELETE /v1/files/"+file)
	breaks("skill_not_found_error", obj{"agent": r.agent("skilled", obj{"skills": list{skill}})}, "DELETE /v1/skills/"+skill["skill_id"].(string))
	breaks("agent_archived_error", obj{"agent": r.agent("lead", obj{"multiagent": obj{"type": "coordinator", "agents": list{helper}}})}, "POST /v1/agents/"+helper+"/archive")
	// A URL may be in reach again by the next tick.
	picture := obj{"type": "user.message", "content": list{obj{"type": "image", "source": obj{"type": "url", "url": r.url + "/picture.png"}}}}
	failing["session_creation_rejected_error"] = r.deploy(obj{"schedule": leapDays, "initial_events": list{picture}})

	for errorType, d := range failing {
		has(t, r.post(d.path+"/run", nil), obj{"error.type": errorType, "session_id": nil})
		has(t, r.get(d.path), obj{"status": "active"})
	}
	repository := obj{"type": "github_repository", "url": "https://localhost/team/project", "authorization_token": "a-token"}
	failing["unknown_error"] = r.deploy(obj{"schedule": leapDays, "resources": list{repository}})
	r.alter(`UPDATE secrets SET sealed = $1 WHERE owner = $2`, []byte("damaged"), failing["unknown_error"].id)
	r.passLeapDays()
	for errorType, d := range failing {
		has(t, d.awaitRun(), obj{"error.type": errorType, "session_id": nil})
		if errorType == "session_creation_rejected_error" || errorType == "unknown_error" {
			has(t, r.get(d.path), obj{"status": "active"})
		} else {
			has(t, r.get(d.path), obj{"status": "paused", "paused_reason": obj{"type": "error", "error": obj{"type": errorType}}})
		}
	}
	equal(t, "the sessions", r.storedRows("sessions"), 0)
	equal(t, "the deployments with a next tick", r.storedRows("deployments WHERE due > 0"), 2)
}

// deployMany makes many deployments with the same schedule.
func (r *rig) deployMany(n int) (ids []string) {
	fields := obj{"schedule": leapDays, "agent": r.agent("tester", obj{"model": "scripted"}), "environment_id": r.environment()}
	for range n {
		ids = append(ids, r.deploy(fields).id)
	}
	return ids
}

// ranOnce checks that each deployment has had one run and one session, for the last of the ticks that it missed.
func (r *rig) ranOnce(ids []string) {
	r.t.Helper()
	eventually(r.t, "the runs", func() bool { return r.storedRows("deployments WHERE fired = 0 AND due > 0") == 0 })
	runs, sessions := r.all(runsPath), r.all("/v1/sessions")
	equal(r.t, "the runs' deployments", slices.Sorted(slices.Values(runs.each("deployment_id"))), ids)
	equal(r.t, "the sessions", slices.Sorted(slices.Values(sessions.ids())), slices.Sorted(slices.Values(runs.each("session_id"))))
	for _, run := range runs {
		equal(r.t, "the tick", run.Get("trigger_context.scheduled_at").Time().UTC(), lastLeapDay())
		has(r.t, r.get("/v1/deployments/"+run.Get("deployment_id").Str), obj{"schedule.last_run_at": run.Get("created_at").Str})
		equal(r.t, "the messages", r.sessionOf(run).untilIdle("end_turn").of("user.message").texts(), []string{"hello"})
	}
}

func TestATickStartsOneSessionAcrossCrashes(t *testing.T) {
	t.Parallel()
	r := start(t)
	ids, paused := r.deployMany(60), r.deploy(obj{"schedule": leapDays})
	r.post(paused.path+"/pause", nil)
	r.server.signal(syscall.SIGKILL)
	r.passLeapDays()
	for range 4 {
		before := r.storedRows("runs")
		if before == len(ids) {
			break
		}
		server := r.wakeful("serve", "--listen", "127.0.0.1:0")
		eventually(t, "a further run", func() bool { return r.storedRows("runs") > before })
		server.signal(syscall.SIGKILL)
	}
	r.serve().ranOnce(ids)
	r.post(paused.path+"/unpause", nil)
	equal(t, "the ticks that an unpausing makes up for", r.storedRows(fmt.Sprint("deployments WHERE due < ", time.Now().UnixMicro())), 0)
}

func TestNodesShareTicksAndDeliveries(t *testing.T) {
	t.Parallel()
	a := newRig(t).clustered()
	h := a.hook()
	b, c := a.peer().serve(), a.peer().serve()
	h.subscribe(a.serve(), "deployment_run.succeeded")
	ids := a.deployMany(60)

	// Frozen nodes all wake to the same ticks.
	nodes := []*rig{a, b, c}
	for _, node := range nodes {
		node.freeze()
	}
	a.passLeapDays()
	for _, node := range nodes {
		must(t, node.server.cmd.Process.Signal(syscall.SIGCONT))
	}
	eventually(t, "the first run", func() bool { return a.storedRows("runs") > 0 })
	c.server.signal(syscall.SIGKILL)
	b.awaitReady()
	b.ranOnce(ids)

	eventually(t, "the deliveries", func() bool { return len(b.all(deliveriesOf(h.id)+"?state=delivered")) == len(ids) })
	equal(t, "the runs heard of", slices.Compact(slices.Sorted(slices.Values(h.events().each("data.id")))), slices.Sorted(slices.Values(b.all(runsPath).ids())))
	attempts := 0
	for _, delivery := range b.all(deliveriesOf(h.id)) {
		attempts += int(delivery.Get("attempts").Int())
	}
	if sent := len(h.events()); sent > attempts || attempts >= 2*len(ids) {
		t.Errorf("%d deliveries took %d attempts and %d requests", len(ids), attempts, sent)
	}
}
