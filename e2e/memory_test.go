//go:build linux

package e2e

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/lib/environments"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestAMemorysLife(t *testing.T) {
	t.Parallel()
	r := start(t)
	m := r.memory("notes", "/a/1", "one", "/a/b/2", "\x00é\r\n", "/a.md", "", "/c/3", "three")
	memories, versions := m.path+"/memories", m.path+"/memory_versions"
	equal(t, "the contents", m.contents(), texts{"/a/1": "one", "/a/b/2": "\x00é\r\n", "/a.md": "", "/c/3": "three"})
	for query, want := range (texts{"depth=1": "/a.md /a/ /c/", "depth=1&path_prefix=/a/": "/a/1 /a/b/", "path_prefix=/a/": "/a/1 /a/b/2", "path_prefix=/z/": ""}) {
		for _, limit := range []string{"&limit=1", "&limit=2", ""} {
			equal(t, query+limit, strings.Join(r.all(memories+"?"+query+limit).each("path"), " "), want)
		}
	}
	for path, words := range (texts{"a": "must begin with /", "/a/../b": "segment", "/x\u200b": "format", "/e\u0301": "normalization", strings.Repeat("/x", 21): "20 segments"}) {
		r.refuses(400, words, "POST "+memories, obj{"path": path, "content": ""})
	}
	r.refuses(400, "102400", "POST "+memories, obj{"path": "/big", "content": strings.Repeat("x", 102401)})
	for _, path := range []string{"/a/1", "/a", "/a/1/below"} {
		_, err := r.try("POST "+memories, obj{"path": path, "content": ""})
		contains(t, fmt.Sprint(err), "409", "memory_path_conflict_error", "/a/1")
	}

	one := m.write("/a/1", "one")
	first := r.get(one)
	unchanged := obj{"type": "content_sha256", "content_sha256": first.Get("content_sha256").Str}
	has(t, r.post(one+"?view=full", obj{"content": "secret", "precondition": unchanged}), obj{"content": "secret"})
	has(t, r.post(one, obj{"content": "secret", "precondition": unchanged}), obj{"content": nil})
	r.refuses(409, "has changed", "POST "+one, obj{"content": "other", "precondition": unchanged})
	r.refuses(409, "has changed", "DELETE "+one+"?expected_content_sha256="+first.Get("content_sha256").Str, nil)
	renamed := r.post(one, obj{"path": "/a/1/inside"})
	head := versions + "/" + renamed.Get("memory_version_id").Str
	r.refuses(400, "holds now", "POST "+head+"/redact", nil)
	r.do("DELETE "+one+"?expected_content_sha256="+renamed.Get("content_sha256").Str, nil)
	has(t, r.post(head+"/redact", nil), obj{"path": nil, "content_sha256": nil, "redacted_by.type": "api_actor"})
	history := r.all(versions + "?view=full&limit=3&memory_id=" + first.Get("id").Str)
	equal(t, "the history", [][]string{history.each("operation"), history.each("content")}, [][]string{{"deleted", "modified", "modified", "created"}, {"", "", "secret", "one"}})
	equal(t, "the deletions", r.all(versions+"?operation=deleted").ids(), history.ids()[:1])

	has(t, r.post(m.path, obj{"description": "", "metadata": obj{"a": "b"}}), obj{"name": "notes", "description": "", "metadata.a": "b"})
	three := m.write("/c/3", "three")
	r.post(m.path+"/archive", nil)
	r.refuses(400, "archived", "POST "+three, obj{"content": "more"})
	r.refuses(400, "archived", "POST /v1/sessions", obj{"agent": r.agent("a", nil), "environment_id": r.environment(), "resources": list{m.as("read_only")}})
	r.do("DELETE "+three, nil)
	equal(t, "the active stores", r.all("/v1/memory_stores").ids(), []string{})
	r.do("DELETE "+m.path, nil)
	eventually(t, "its rows to go", func() bool { return r.storedRows("memories")+r.storedRows("memory_versions") == 0 })
}

func TestARedactedVersionLeavesTheDatabasesFiles(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.env["WAKEFUL_DATABASE"] = ""
	m := r.serve().memory("notes")
	first := r.post(m.path+"/memories?view=full", obj{"path": "/the-canary", "content": "the-canary"}, option.WithHeader("Idempotency-Key", "once"))
	r.post(m.path+"/memories/"+first.Get("id").Str, obj{"path": "/a", "content": "b"})
	stored := func() bool { return strings.Contains(r.databaseBytes(), "the-canary") }
	equal(t, "that it is there at first", stored(), true)
	r.post(m.path+"/memory_versions/"+first.Get("memory_version_id").Str+"/redact", nil)
	eventually(t, "its end", func() bool { return !stored() })
}

func TestAnAgentsWritesBecomeVersionsAndReachOthers(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	m := r.memory("notes", "/old", "old", "/same", "1")
	a, b := r.having(m.as("read_write")), r.having(m.as("read_write"))
	r.session()
	equal(t, "the store's sessions", r.all("/v1/sessions?memory_store_id="+m.id).ids(), []string{b.id, a.id})
	equal(t, "at first", b.sh("cd /mnt/memory/notes; cat old"), "old")
	equal(t, "a's result", a.sh("cd /mnt/memory/notes; printf 2 >same; mkdir d; mv old d/new"), "")
	equal(t, "the store", m.contents(), texts{"/d/new": "old", "/same": "2"})
	equal(t, "a's versions", len(r.all(m.path+"/memory_versions?session_id="+a.id)), 3)
	contains(t, b.sh("grep -r ."), "d/new:old", "same:2", "others have added", `"/mnt/memory/notes/old"`)

	contains(t, a.sh(`printf '\xff' >binary; head -c 102401 /dev/zero >same`), "UTF-8", "100 KiB")
	equal(t, "the store", m.contents(), texts{"/d/new": "old", "/same": "2"})
	equal(t, "once mended", a.sh("rm binary; printf 3 >same"), "")

	// A lost disk deletes no memory.
	a.awaitCheckpoint()
	a.signalGuest(syscall.SIGKILL)
	must(t, os.RemoveAll(filepath.Join(a.folder(), "mnt/memory")))
	a.turn("$ true")
	contains(t, a.sh("cat /mnt/memory/notes/same"), "3")
	equal(t, "the store", m.contents(), texts{"/d/new": "old", "/same": "3"})

	r.post(m.path+"/archive", nil)
	contains(t, b.sh("echo >more"), "not saved", "archived")
	r.do("DELETE "+m.path, nil)
	contains(t, b.sh("ls"), "more\n[")
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	m := r.memory("notes", "/both.md", "0", "/kept", "0", "/back", "0", "/log", "first\n", "/plan", "old\n")
	s := r.having(m.as("read_write"))
	s.startGated("; cd /mnt/memory/notes; printf mine | tee both.md back >new; rm kept")
	m.write("/both.md", "theirs")
	m.write("/kept", "theirs")
	m.write("/new", "mine")
	r.do("DELETE "+m.write("/back", "0"), nil)
	writeFile(t, s.file("go"), "")
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "Merge the two", "not deleted after all", "brought it back")
	want := texts{"/both.md": "theirs", "/both.conflict.md": "mine", "/kept": "theirs", "/back": "mine", "/new": "mine", "/log": "first\n", "/plan": "old\n"}
	equal(t, "the store", m.contents(), want)
	equal(t, "the folder", s.sh("cat both.* kept"), "minetheirstheirs")

	// The model wrote this call before it could know of these.
	m.write("/log", "first\ntheirs\n")
	m.write("/plan", "old\ntheirs\n")
	contains(t, s.sh("echo mine >>log; echo mine >plan"), "you have replaced that")
	maps.Copy(want, texts{"/log": "first\ntheirs\nmine\n", "/plan": "mine\n", "/plan.conflict": "old\ntheirs\n"})
	equal(t, "the store", m.contents(), want)

	crowded := r.memory("crowded")
	var writers []*session
	for i := range 4 {
		writers = append(writers, r.having(crowded.as("read_write")))
		writers[i].send(message(strings.Repeat(fmt.Sprintf("$ echo %d-$((++n)) >>/mnt/memory/crowded/log\n", i), 3)))
	}
	for _, w := range writers {
		w.untilIdle("end_turn")
	}
	all := strings.Join(r.all(crowded.path+"/memories?view=full").each("content"), "")
	for i := range 12 {
		contains(t, all, fmt.Sprintf("%d-%d\n", i/3, i%3+1))
	}
}

func TestAChangeIsUnseenUntilItsWriterHasHeardOfIt(t *testing.T) {
	t.Parallel()
	const overwrite = "echo mine >/mnt/memory/notes/plan"
	bash := func(command string) string { return encode(obj{"command": command}) }
	for name, c := range map[string]struct {
		script []standin.Reply
		write  func(*rig, *session)
		seen   bool
	}{
		"by the second call of a reply": {
			script: []standin.Reply{calls("bash", obj{"command": "true"}), says("ok"), standin.Answer(standin.Call("bash", bash("true")), standin.Call("bash", bash(overwrite))), says("ok")},
			write:  func(_ *rig, s *session) { s.turn("go") },
		},
		"after an operator's call": {write: func(_ *rig, s *session) {
			s.operate("main", "true")
			s.sh(overwrite)
		}},
		"across a crash": {write: func(r *rig, s *session) {
			s.startGated("; " + overwrite)
			r.restart(os.Kill)
			writeFile(r.t, s.file("go"), "")
			s.reconnect()
			s.untilIdle("end_turn")
		}},
		"once it has": {seen: true, write: func(r *rig, s *session) {
			s.sh("true")
			r.restart(os.Kill)
			s.reconnect()
			s.sh(overwrite)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needIsolation(t)
			r := start(t, c.script...)
			m := r.memory("notes", "/plan", "old\n")
			s := r.having(m.as("read_write"))
			s.turn("$ true")
			m.write("/plan", "old\ntheirs\n")
			c.write(r, s)
			want := texts{"/plan": "mine\n", "/plan.conflict": "old\ntheirs\n"}
			if c.seen {
				delete(want, "/plan.conflict")
			}
			equal(t, "the store", m.contents(), want)
			contains(t, r.told(), "others have")
			equal(t, "that the model has heard of a conflict", strings.Contains(r.told(), "you have replaced that"), !c.seen)
		})
	}
}

func TestARefusedWriteDeletesNoMemoryUnsaid(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	m := r.memory("notes", "/linked", "1", "/packed", "2")
	contains(t, said(r.having(m.as("read_write")).turn("$ cd /mnt/memory/notes; ln -sf elsewhere linked; gzip packed").of("agent.tool_result")), "only regular files", `your deletion of "/mnt/memory/notes/packed" was`)
	equal(t, "the store", m.contents(), texts{"/linked": "1"})
}

// hostedWith is hosted for a session with a skill, and a store of each access.
func (r *rig) hostedWith(notes, rules *memory) (s *session, environment string, worker *rig) {
	r.t.Helper()
	environment = r.create("/v1/environments", obj{"name": "theirs", "config": selfHosted["config"]})
	worker, _ = r.newKey(obj{"environment_id": environment})
	return r.attach(r.create("/v1/sessions", obj{
		"agent": r.agent("a", obj{"skills": list{r.skill("tables")}}), "environment_id": environment, "resources": list{notes.as("read_write"), rules.as("read_only")},
	})), environment, worker
}

func TestOurWorkerHasSkillsAndMemory(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	notes, rules := r.memory("notes", "/a", "1", "/b", "2"), r.memory("rules", "/rule", "3")
	s, environment, key := r.hostedWith(notes, rules)
	far, work := r.farSide(environment, key.key)
	work()
	equal(t, "the result", s.workerTurn("$ skills/tables/bin/run; cd /mnt/memory; cat */*; echo x >>notes/a; mv notes/{b,c}"), "ran tables\n123")
	contains(t, r.lastRequest().System, "(skills/tables/SKILL.md)")
	equal(t, "the store", notes.contents(), texts{"/a": "1x\n", "/c": "2"})
	// What a job has written goes in before a call, which then changes it again.
	s.workerTurn("$ (until [ -e ~/go ]; do sleep 0.01; done; echo busy >notes/c; touch notes/tmp; rm ~/go) >/dev/null 2>&1 &")
	gate := filepath.Join(far.sandboxes()[0], "home", "go")
	writeFile(t, gate, "")
	eventually(t, "the job's end", func() bool { return !exists(gate) })
	s.workerTurn("$ printf 2 >notes/c; rm notes/tmp")
	equal(t, "the store", notes.contents(), texts{"/a": "1x\n", "/c": "2"})
	rules.write("/rule", "4")
	contains(t, s.workerTurn("$ cat rules/rule; echo >rules/rule"), "4", "Read-only")
}

func TestAWorkersTokenReachesOnlyItsSessionsMemory(t *testing.T) {
	t.Parallel()
	r := start(t)
	notes, rules := r.memory("notes"), r.memory("rules")
	s, environment, key := r.hostedWith(notes, rules)
	path, token := key.take(environment)
	write := obj{"path": "/a", "content": ""}
	token.post(notes.path+"/memories", write)
	has(t, r.get(notes.path+"/memory_versions"), obj{"data.0.created_by.session_id": s.id})
	token.refuses(403, "read_only", "POST "+rules.path+"/memories", write)
	token.refuses(404, "no memory store", "GET "+r.memory("other").path+"/memories", nil)
	token.refuses(404, "no skill", "GET /v1/skills/"+r.skill("other")["skill_id"].(string)+"/versions/latest", nil)
	key.refuses(403, "token", "GET "+notes.path+"/memories", nil)
	token.refuses(403, "base64", "POST "+s.path+"/events", batch(obj{"type": "user.tool_result", "tool_use_id": "sevt_1",
		"content": list{obj{"type": "document", "source": obj{"type": "file", "file_id": r.upload("private", "text")}}}}))
	token.post(path+"/stop", obj{"force": true})
	token.refuses(401, "has stopped", "GET "+notes.path+"/memories", nil)
}

func TestTheSDKsWorkerHasSkillsAndMemory(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := team(t).serve()
	notes, rules := r.memory("notes", "/a", "1"), r.memory("rules", "/rule", "2")
	s, environment, key := r.hostedWith(notes, rules)
	// It puts the stores in /mnt, so it gets one of its own.
	self, err := os.Executable()
	must(t, err)
	launch(t, "unshare", []string{"PATH=" + os.Getenv("PATH"), sdkWorkerVariable + "=" + encode([]string{r.url, environment, key.key, t.TempDir()})},
		[]string{"--map-root-user", "--mount", "bash", "-c", `mount -t tmpfs tmpfs /mnt && exec "$0"`, self})

	contains(t, s.workerTurn("$ skills/tables/bin/run; cat /mnt/memory/*/*"), "ran tables\n12")
	s.workerTurn(call("write", obj{"file_path": "/mnt/memory/notes/b", "content": "3"}))
	eventually(t, "the write", func() bool { return maps.Equal(notes.contents(), texts{"/a": "1", "/b": "3"}) })
	has(t, r.get(notes.path+"/memory_versions"), obj{"data.0.created_by.session_id": s.id})
}

// sdkWorkerVariable makes the test program the SDK's worker, for a URL, environment, key and folder.
const sdkWorkerVariable = "E2E_SDK_WORKER"

func runSDKWorker(given []string) error {
	client := anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(given[0]))
	return environments.NewEnvironmentWorker(client, environments.EnvironmentWorkerOptions{
		EnvironmentID: given[1], EnvironmentKey: given[2], Workdir: given[3],
	}).Run(context.Background())
}
