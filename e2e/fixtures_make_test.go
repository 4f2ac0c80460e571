//go:build linux

package e2e

import (
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

var newFixture = flag.String("fixture", "", "keep what TestAFixtureCanBeMade makes under this `name`, such as format-17")

// Without the flag it keeps nothing, and only proves that the next release can
// make its fixture. When Wakeful learns to store a new thing, store one here.
//
//	go test ./e2e -run TestAFixtureCanBeMade -fixture format-N
func TestAFixtureCanBeMade(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	m := &maker{rig: team(t)}
	m.env["WAKEFUL_DATABASE"] = ""
	m.grades(verdict("satisfied", "It is there."))
	otherwise := m.respond
	m.respond = func(req *standin.Request) standin.Reply {
		if asksForSummary(req) {
			return says("The gist.")
		}
		return otherwise(req)
	}
	site, hook := m.site(), m.hook()
	m.serve()

	hook.subscribe(m.rig, "session.status_idled")
	m.Webhook.ID = hook.id
	m.Webhook.Secret = hook.secret
	m.storeWork(site)
	m.storeWaiting()
	export := m.storeConversations()
	m.storeUnattended()
	m.storeTenant()
	eventually(t, "the deliveries", func() bool { return len(m.all(deliveriesOf(hook.id)+"?state=pending")) == 0 })
	m.settle()
	m.noteEverything()
	archive := m.pack(export)

	trial := filepath.Join(t.TempDir(), "fixture.zip")
	writeFile(t, trial, archive)
	opensWhole(t, trial)
	if *newFixture != "" && !t.Failed() {
		file := filepath.Join(fixtures, *newFixture+".zip")
		if exists(file) {
			t.Fatal(file, "exists, and a fixture is never replaced; choose another name")
		}
		must(t, os.MkdirAll(fixtures, 0o755))
		must(t, os.WriteFile(file, []byte(archive), 0o644))
	}
}

// A maker fills a server through the API, and keeps the record.
type maker struct {
	*rig
	record
	tenant, revoked *rig
}

// later notes how a session is to go on.
func (m *maker) later(name string, s *session, send obj, answer, told string) {
	m.Turns = append(m.Turns, recordedTurn{name, s.rig.key, s.id, send, answer, told})
}

// storeWork stores a session that has used all that can be given to one, and a fork of it.
func (m *maker) storeWork(site *site) {
	m.Secret.Variable = "TOKEN"
	m.Secret.Value = "a-fixture's-secret"
	vault, _ := m.vaultWith(secretFor(m.Secret.Variable, m.Secret.Value, "api."+here), bearerAuth("https://mcp.test/mcp", "a-token"), oauthAuth("a-token"))

	notes := m.memory("notes", "/plan.md", "A first plan.\n", "/deep/é.md", "Zoë's.\n", "/gone.md", "Soon gone.\n")
	notes.write("/plan.md", "A second plan.\n")
	m.do("DELETE "+notes.write("/gone.md", "Gone.\n"), nil)
	m.post(notes.path+"/memory_versions/"+m.all(notes.path+"/memory_versions").last().Get("id").Str+"/redact", nil)

	skill := m.skill("style")
	m.postForm("/v1/skills/"+skill["skill_id"].(string)+"/versions?beta=true",
		[3]string{"files[]", "style/SKILL.md", manifest("style")}, [3]string{"files[]", "style/bin/run", "echo the second style"})

	agent := m.agent("worker", obj{"description": "It works.", "metadata": obj{"team": "ü"}})
	m.post("/v1/agents/"+agent, obj{"system": "You are <the second> version.", "skills": list{skill}})
	m.post("/v1/agents/"+m.agent("retired", nil)+"/archive", nil)
	environment := m.create("/v1/environments", obj{"name": "limited", "config": obj{"type": "cloud", "networking": limitedTo("api." + here)}})

	s := m.attach(m.create("/v1/sessions", obj{
		"agent": agent, "environment_id": environment, "title": "At work", "metadata": obj{"ticket": "7"}, "vault_ids": list{vault},
		"budget": budget(10_000), "resources": list{mounted(m.upload("table.csv", "a,b\n1,2\n"), "table.csv"), notes.as("read_write")},
	}))
	m.Secret.Session = s.id
	s.preview(m.rig, obj{"port": webPort}) // it expires, so no reply about it is recorded
	first := s.turn("$ echo early >note")
	s.turn(`$ echo late >note; mkdir -p empty/inner; echo 'echo hi' >run.sh; chmod 750 run.sh; ln note hard; ln -s note soft; touch $'a\nb\xff'; yes | head -c 2500000 >large`)
	s.turn("$ echo a report >/mnt/session/outputs/report.txt; echo learnt >/mnt/memory/notes/learnt.md")
	s.sh(`curl -sS -H "Authorization: $TOKEN" ` + site.url("api", "/echo"))

	const (
		workspace = `find . -mindepth 1 -printf '%m %y %T@ %l %p\n' | LC_ALL=C sort | cat -v; [ note -ef hard ] && sha256sum note run.sh large`
		mounts    = "cat /mnt/session/uploads/table.csv /mnt/session/outputs/report.txt /mnt/memory/notes/{plan,learnt}.md; bash /mnt/skills/style/bin/run"
	)
	m.later("a workspace", s, message("$ "+workspace), s.turn("$ "+workspace).answer(), "echo early")
	m.later("its mounts", s, message("$ "+mounts), "a,b\n1,2\na report\nA second plan.\nlearnt\nthe second style", "the second")
	m.later("a fork", s.forkAt(first), message("$ echo $(ls) $(cat note)"), "note early", "echo early")
}

// storeWaiting stores sessions that are in the middle of a turn.
func (m *maker) storeWaiting() {
	s := m.session(toolset(obj{"name": "bash", "permission_policy": alwaysAsk}))
	s.turn(call("write", obj{"file_path": "/workspace/note", "content": "Written before."}))
	s.send(message("$ cat note"))
	m.later("a call that awaits confirmation", s, confirmation(s.untilAsked()[0], "allow"), "Written before.", "cat note")

	s = m.session(customTool("look"))
	s.send(message(call("look", obj{"at": "the sky"})))
	m.later("a call that awaits the client", s, result(s.untilAsked()[0], "It is blue."), "It is blue.", "the sky")
}

// storeConversations stores the rarer entries of a log, and returns an export.
func (m *maker) storeConversations() (export string) {
	s := m.coordinating(m.agent("helper", nil))
	s.turn(delegate("helper", "$ echo helped | tee help"))
	m.later("a thread", s, message(call("send_to_agent", obj{"agent": "helper", "message": "$ tr a-z A-Z <help"})), "HELPED", "echo helped")

	s = m.session()
	s.addHand("second", nil)
	s.operate("second", "echo operated >note")
	s.on("second", "echo there >>note")
	m.later("a second hand", s, message(call("bash", obj{"hand": "second", "command": "cat note"})), "operated\nthere", "echo there")

	s = m.session()
	s.send(outcome("Write a report.", 2))
	s.untilIdle("end_turn")
	m.later("a graded outcome", s, message("Thank you."), "Thank you.", "Write a report.")

	s = m.sessionWith(obj{"metadata": obj{"wakeful.context": "summarize", "wakeful.context_window": "10000"}}, nil, nil)
	for folded := false; !folded; {
		folded = len(s.turn("$ yes many words | head -n 300").of("agent.thread_context_compacted")) > 0
	}
	m.later("a summary", s, message("Go on."), "Go on.", "The gist.")

	s = m.session()
	s.turn("$ echo exported >note")
	s.awaitCheckpoint()
	m.post(s.path+"/archive", nil)
	m.Export = recordedTurn{Name: "an export", Key: m.key, Send: message("$ cat note"), Answer: "exported", Told: "echo exported"}
	return s.export()
}

// storeUnattended stores nothing that the passing of time would set off.
func (m *maker) storeUnattended() {
	d := m.deploy(obj{"schedule": cron("30 9 29 2 *", "Asia/Kolkata")})
	m.post(d.path+"/pause", nil)
	m.sessionOf(m.post(d.path+"/run", nil)).untilIdle("end_turn")
	m.Deployment = d.id

	s, _, _ := m.hosted(nil)
	s.send(message("$ true"))
	s.untilAsked()
}

func (m *maker) storeTenant() {
	m.tenant, _ = m.newKey(obj{"workspace": "acme", "role": "admin", "name": "Acme", "rate_limit": 100_000})
	s := m.tenant.session()
	s.turn("$ echo theirs >note")
	m.later("another workspace's session", s, message("$ cat note"), "theirs", "echo theirs")

	var id string
	m.revoked, id = m.tenant.newKey(obj{"role": "read-only"})
	m.tenant.post(keysPath+"/"+id+"/revoke", nil)
}

// settle removes the sandboxes, so that each workspace has to come from its
// checkpoint. A server logs such a loss, which must precede the record.
func (m *maker) settle() {
	eventually(m.t, "the checkpoints", func() bool { return m.storedRows("sessions WHERE needs_brain OR lease_holder <> ''") == 0 })
	m.loseSandboxes()
	eventually(m.t, "the server to miss its sandboxes", func() bool { return m.storedRows("sandboxes WHERE live") == 0 })
}

// noteEverything records all that the routes show, but for the webhook's
// deliveries, which last a week.
func (m *maker) noteEverything() {
	m.note(m.rig, "/wakeful/v1/workspaces")
	m.note(m.revoked, "/v1/agents")
	m.note(m.tenant, "/v1/sessions/"+m.Secret.Session)
	for _, r := range []*rig{m.rig, m.tenant} {
		each := func(path, query string, below ...string) (paths []string) {
			for _, id := range m.noteList(r, path+"?"+query).ids() {
				paths = append(paths, path+"/"+id)
				for _, route := range below {
					m.noteList(r, path+"/"+id+route)
				}
			}
			return paths
		}
		const archived = "include_archived=true"
		each(keysPath, "")
		each(webhooksPath, "")
		each("/v1/agents", archived, "/versions?")
		each("/v1/vaults", archived, "/credentials?")
		each("/v1/memory_stores", archived, "/memories?view=full", "/memory_versions?view=full")
		each("/v1/skills", "beta=true", "/versions?beta=true")
		each("/v1/deployments", archived)
		each(runsPath, "")
		for _, environment := range m.noteList(r, "/v1/environments?"+archived) {
			if environment.Get("config.type").Str == "self_hosted" {
				m.noteList(r, "/v1/environments/"+environment.Get("id").Str+"/work?")
			}
		}
		each("/v1/files", "beta=true")
		for _, session := range each("/v1/sessions", archived, "/events?", "/resources?") {
			if threads := each(session+"/threads", ""); len(threads) > 1 {
				m.noteList(r, threads[1]+"/events?")
			}
			m.noteList(r, "/wakeful"+session+"/egress?")
			m.note(r, "/wakeful"+session+"/context")
			for _, file := range m.noteList(r, "/v1/files?beta=true&scope_id="+filepath.Base(session)) {
				if file.Get("downloadable").Bool() {
					m.note(r, "/v1/files/"+file.Get("id").Str+"/content?beta=true")
				}
			}
		}
	}
}

// noteList takes a path that has a query. One page must hold the whole list.
func (m *maker) noteList(r *rig, path string) items {
	m.t.Helper()
	limit := "&limit=20"
	if strings.Contains(path, "/events?") {
		limit = "&limit=1000"
	}
	page := m.note(r, path+limit)
	if !page.Get("data").IsArray() || page.Get("next_page").Str != "" {
		m.t.Fatalf("%s is not a whole list: %.500s", path, page.Raw)
	}
	return page.Get("data").Array()
}

func (m *maker) note(r *rig, path string) gjson.Result {
	m.t.Helper()
	status, body := r.read(path)
	read := recordedRead{Key: r.key, Path: path, Status: status}
	switch {
	case status != http.StatusOK: // the words of a refusal may change
	case gjson.Valid(body):
		read.JSON = []byte(encode(timeless(gjson.Parse(body).Value())))
	default:
		read.Text = body
	}
	m.Reads = append(m.Reads, read)
	return gjson.Parse(body)
}

// timeless removes the fields that are worked out from the time of asking.
func timeless(value any) any {
	switch value := value.(type) {
	case obj:
		delete(value, "duration_seconds")
		delete(value, "upcoming_runs_at")
		for _, field := range value {
			timeless(field)
		}
	case list:
		for _, item := range value {
			timeless(item)
		}
	}
	return value
}

// pack stops the server and returns the fixture.
func (m *maker) pack(export string) string {
	m.t.Helper()
	equal(m.t, "the server's exit status", m.server.signal(syscall.SIGTERM), 0)
	// A database records where it lies, and a fixture must not name a path of this machine.
	m.alter(`UPDATE ownership SET place = replace(place, $1, '/data')`, m.data)
	m.alter(`VACUUM`)
	entries := []string{"record.json", encode(m.record), "export.tar", export}
	files, err := os.ReadDir(m.data)
	must(m.t, err)
	for _, file := range files {
		if file.Type().IsRegular() && file.Name() != "lock" && file.Name() != "spare" {
			entries = append(entries, "data/"+file.Name(), readFile(m.t, filepath.Join(m.data, file.Name())))
		}
	}
	checkout, err := filepath.Abs("..")
	must(m.t, err)
	lacks(m.t, strings.Join(entries, "\n"), filepath.Dir(m.home), filepath.Join(checkout, "internal"), filepath.Dir(binary))
	return zipOf(entries...)
}
