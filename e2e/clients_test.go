//go:build linux

package e2e

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

var pythonWithSDK = sync.OnceValues(func() (string, error) {
	python, err := exec.LookPath(cmp.Or(os.Getenv("EXAMPLES_PYTHON"), "python3"))
	if err != nil {
		return "", err
	}
	// Finding the package is far quicker than importing it.
	probe := exec.Command(python, "-c", "import importlib.metadata as m; assert int(m.version('anthropic').split('.')[0]) >= 2")
	probe.Env = []string{"PATH=" + os.Getenv("PATH")}
	return python, probe.Run()
})

func needPythonSDK(t *testing.T) (python string) {
	t.Helper()
	python, err := pythonWithSDK()
	if err != nil {
		t.Skipf("there is no Python with version 2 of the anthropic package (%v): set EXAMPLES_PYTHON to one", err)
	}
	return python
}

// runClient starts one of Anthropic's clients in a folder of its own, with only these further variables.
func (r *rig) runClient(program string, args []string, env ...string) *process {
	dir := r.t.TempDir()
	env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+dir, "TMPDIR="+dir, "ANTHROPIC_BASE_URL="+r.url)
	return launch(r.t, program, env, args, func(cmd *exec.Cmd) { cmd.Dir = dir })
}

func pythonScript(t *testing.T, name string) string {
	script, err := filepath.Abs(filepath.Join("testdata", name))
	must(t, err)
	return script
}

func TestThePythonSDKRunsATeamAsTheCookbookDoes(t *testing.T) {
	t.Parallel()
	python := needPythonSDK(t)
	needIsolation(t)
	r := start(t,
		standin.Answer(standin.Call("create_agent", `{"agent_name":"reader","message":"Look."}`), standin.Call("wait_for_agents", `{}`)),
		standin.Answer(standin.Bash("cd /mnt/user; grep -r needle /mnt/user-data >found; cp found /mnt/session/outputs")),
		calls("send_to_parent", obj{"picks": list{"a.md"}}),
		says("It is a.md."),
	)
	p := r.runClient(python, []string{pythonScript(t, "python_team.py"), "Which?"}, "ANTHROPIC_API_KEY="+r.key)
	equal(t, "the exit status", p.wait(), 0)
	equal(t, "the output", p.stdout.String(), `environment: cloud
reader: {"picks":["a.md"]}
lead: It is a.md.
idle: end_turn
found: /mnt/user-data/cases/a.md:a needle
threads: 2
`)
}

// The ant CLI is tested too if WAKEFUL_TEST_ANT holds its path.
func TestAnthropicsOwnWorkers(t *testing.T) {
	t.Parallel()
	t.Run("python", func(t *testing.T) {
		t.Parallel()
		python := needPythonSDK(t)
		needIsolation(t)
		r := team(t).serve()
		notes := r.memory("notes", "/a", "known")
		// It puts memory stores in /mnt, so it gets one of its own.
		command := []string{"unshare", "--map-root-user", "--mount", "bash", "-c", `mount -t tmpfs tmpfs /mnt && exec "$0" "$1"`, python, pythonScript(t, "python_worker.py")}
		s := r.testOfficialWorker(command, notes.as("read_write"))
		contains(t, s.workerTurn("$ cat /mnt/memory/notes/a"), "known")
		s.workerTurn(call("write", obj{"file_path": "/mnt/memory/notes/b", "content": "learnt"}))
		equal(t, "the store", notes.contents(), texts{"/a": "known", "/b": "learnt"})
	})
	if ant := os.Getenv("WAKEFUL_TEST_ANT"); ant != "" {
		t.Run("ant", func(t *testing.T) {
			t.Parallel()
			team(t).serve().testOfficialWorker([]string{ant, "beta:worker", "poll"})
		})
	}
}

// testOfficialWorker has a worker serve a new session's skill, six tools and child.
func (r *rig) testOfficialWorker(command []string, resources ...obj) *session {
	t := r.t
	skill := r.skill("tables")
	agent := r.agent("tester", obj{"skills": list{skill}, "multiagent": obj{"type": "multiagent_20261001"}})
	environment := r.create("/v1/environments", obj{"name": "theirs", "config": selfHosted["config"]})
	key, _ := r.newKey(obj{"environment_id": environment})
	s := r.attach(r.create("/v1/sessions", obj{"agent": agent, "environment_id": environment, "resources": resources}))
	r.addSkillVersion(skill)
	r.runClient(command[0], command[1:], "ANTHROPIC_ENVIRONMENT_ID="+environment, "ANTHROPIC_ENVIRONMENT_KEY="+key.key)

	contains(t, s.workerTurn("$ skills/tables/bin/run"), "ran tables") // which the newer version lacks
	s.workerTurn(call("write", obj{"file_path": "notes/a.txt", "content": "one needle\n"}))
	s.workerTurn(call("edit", obj{"file_path": "notes/a.txt", "old_string": "one", "new_string": "a"}))
	contains(t, s.workerTurn(call("read", obj{"file_path": "notes/a.txt"})), "a needle")
	contains(t, s.workerTurn(call("glob", obj{"pattern": "notes/*.txt"})), "a.txt")
	contains(t, s.workerTurn(call("grep", obj{"pattern": "needle", "path": "notes"})), "a needle")
	contains(t, s.workerTurn(delegate("scout", "$ cat notes/a.txt")), "a needle")
	return s
}

// addSkillVersion uploads a version that has only a SKILL.md.
func (r *rig) addSkillVersion(skill obj) gjson.Result {
	r.t.Helper()
	return r.postForm("/v1/skills/"+skill["skill_id"].(string)+"/versions", [3]string{"files[]", "tables/SKILL.md", manifest("tables")})
}

// withDatedSkills returns a client that sends the header of the first skills beta.
// The OpenAPI file does not describe the answers to that, so they are not checked against it.
func (r *rig) withDatedSkills() *rig {
	client := r.as(r.key)
	client.sdk = anthropic.NewClient(append(client.sdk.Options, option.WithHTTPClient(http.DefaultClient), option.WithHeader("anthropic-beta", "skills-2025-10-02"))...)
	return client
}

func TestAnEnvironmentsKeyReadsOnlyTheSkillsOfItsWork(t *testing.T) {
	t.Parallel()
	r := start(t)
	skill, unused := r.skill("tables"), r.skill("charts")
	s, environment, key := r.hosted(obj{"skills": list{skill}})
	_, elsewhere, otherKey := r.hosted(nil)
	newer := r.addSkillVersion(skill)
	versions := "/v1/skills/" + skill["skill_id"].(string) + "/versions"
	key.refuses(404, "skill", "GET "+versions, nil)

	work, _ := key.take(environment)
	otherKey.take(elsewhere)
	pinned, number := r.get(s.path).Get("agent.skills.0.version").Str, key.get(s.path).Get("agent.skills.0.version").Str
	equal(t, "the versions that it sees", key.all(versions+"?limit=1").ids(), []string{pinned})
	has(t, key.withDatedSkills().get(versions), obj{"data.#.version": list{number}})
	has(t, key.get(versions+"/"+number), obj{"id": pinned})

	newerNumber := strconv.FormatInt(newer.Get("created_at").Time().UnixMicro(), 10)
	has(t, r.get(versions+"/"+newerNumber), obj{"id": newer.Get("id").Str})
	for _, name := range []string{newer.Get("id").Str, newerNumber, "latest", "0"} {
		key.refuses(404, "skill version", "GET "+versions+"/"+name, nil)
		key.refuses(404, "skill version", "GET "+versions+"/"+name+"/content", nil)
	}
	key.refuses(404, "skill", "GET /v1/skills/"+unused["skill_id"].(string)+"/versions", nil)
	key.refuses(403, "worker's key", "GET /v1/skills", nil)
	key.refuses(403, "worker's key", "DELETE "+versions+"/"+number, nil)
	otherKey.refuses(404, "skill", "GET "+versions+"/"+number+"/content", nil)
	key.post(work+"/stop", obj{"force": true})
	key.refuses(404, "skill", "GET "+versions+"/"+number+"/content", nil)

	// Applications of that time pin and delete a version by its number.
	dated := r.withDatedSkills()
	has(t, dated.get("/v1/skills/"+skill["skill_id"].(string)), obj{"latest_version": newerNumber, "display_title": "tables", "source": "custom"})
	equal(t, "the latest versions", len(dated.get("/v1/skills").Get("data.#.latest_version").Array()), 2)
	skill["version"] = number
	has(t, r.get(r.sessionWith(obj{"skills": list{skill}}, nil, nil).path), obj{"agent.skills.0.version": pinned})
	dated.do("DELETE "+versions+"/"+newerNumber, nil)
	equal(t, "what is left", r.all(versions).ids(), []string{pinned})
	dated.do("DELETE "+versions+"/"+number, nil)
	has(t, dated.get(path.Dir(versions)), obj{"latest_version": nil})
	r.addSkillVersion(skill)
	dated.do("DELETE "+path.Dir(versions), nil)
}

func TestTheCookbooksSpellingsAndPaths(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	config := obj{"type": "anthropic_cloud", "networking": obj{"type": "limited"}}
	environment := r.post("/v1/environments", obj{"name": "theirs", "config": config})
	has(t, environment, obj{"config.type": "cloud", "config.networking.type": "limited"})
	has(t, r.post("/v1/environments/"+environment.Get("id").Str, obj{"config": config}), obj{"config.type": "cloud"})

	small, large := r.upload("small", "small\n"), r.upload("large", strings.Repeat("x", 17<<20))
	s := r.having(mounted(small, "/data/a"), mounted(small, "/mnt/user/b"), mounted(small, "/mnt/user-data/c"),
		mounted(large, "/tmp/first"), mounted(large, "/tmp/second"), mounted(large, "/mnt/user-data/third"))
	equal(t, "the regular files", s.sh("find /data /mnt/user /mnt/user-data /tmp -type f | sort"), "/data/a\n/mnt/user-data/c\n/mnt/user-data/third\n/mnt/user/b\n/tmp/first\n")
	equal(t, "the one that had no room", s.sh("wc -c </tmp/second"), "17825792\n")
	r.refuses(400, "overlaps", "POST "+s.path+"/resources", mounted(small, "/workspace/b"))
	r.refuses(400, "is a folder", "POST "+s.path+"/resources", mounted(small, "/mnt/user"))
}

func TestTheCLIShowsAWorkersResults(t *testing.T) {
	t.Parallel()
	r := start(t)
	s, environment, key := r.hosted(nil)
	key.take(environment)
	s.send(message("$ ls"))
	key.post(s.path+"/events", batch(toolResult(s.untilAsked()[0], "far-away.txt")))
	s.untilDone()
	_, shown := r.piped("", 0, "sessions", "attach", s.id)
	contains(t, shown, "→ bash ls\n  far-away.txt\n")
}
