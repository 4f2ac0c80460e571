//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// eachRoot runs a test with each kind of isolated sandbox, on a rig that has yet to serve.
func eachRoot(t *testing.T, test func(*testing.T, *rig, string)) {
	for _, kind := range []string{"host", "image", "docker"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			needIsolation(t)
			r := team(t)
			switch kind {
			case "image":
				r.env["WAKEFUL_SANDBOX_IMAGE"] = debianImage(t)
			case "docker":
				r.withDocker().env["WAKEFUL_SANDBOX"] = "docker"
			}
			test(t, r, kind)
		})
	}
}

func TestMountsOnEveryRoot(t *testing.T) {
	t.Parallel()
	eachRoot(t, func(t *testing.T, r *rig, kind string) {
		r.serve()
		data := r.upload("données.csv", awkward)
		notes, rules := r.memory("Team Notes!", "/a/b.md", "known"), r.memory("rules", "/rule", "be kind")
		s := r.sessionWith(obj{"skills": list{r.skill("tables")}}, nil, obj{"resources": list{
			mounted(data, "in/données.csv"), mounted(data, "/data.csv"), mounted(data, "/workspace/deep/data.csv"), notes.as("read_write"), rules.as("read_only"),
		}})
		r.do("DELETE /v1/files/"+data, nil)

		s.turn("$ cat /mnt/session/uploads/{in/données.csv,data.csv} /data.csv deep/data.csv >/mnt/session/outputs/all")
		equal(t, "the outputs", s.outputs(), texts{"all": strings.Repeat(awkward, 4)})
		contains(t, r.lastRequest().System, "/mnt/session/uploads/in/données.csv", "tables (/mnt/skills/tables/SKILL.md): All about tables.", "/mnt/memory/team-notes", "read-only")
		lacks(t, r.lastRequest().System, "The body of")
		equal(t, "a skill and the memories", s.sh("/mnt/skills/tables/bin/run; cat /mnt/memory/*/{rule,a/b.md} 2>/dev/null; true"), "ran tables\nbe kindknown")

		const readOnly = "/data.csv /mnt/session/uploads/new /mnt/skills/tables/SKILL.md /mnt/memory/rules/rule"
		equal(t, "the refused writes", strings.Count(s.sh("for f in "+readOnly+"; do echo x >$f || echo refused; done"), "refused"), 4)
		has(t, s.turn(call("write", obj{"file_path": "/data.csv", "content": "x"})).of("agent.tool_result").last(), obj{"is_error": true})
		equal(t, "the file after them", s.sh("for f in /data.csv /mnt/session/uploads/in/données.csv; do sha256sum <$f; done | uniq | wc -l"), "1\n")
		lacks(t, s.sh("ls /proc/1/fd/*/ /proc/self/fd/*/ /.wakeful/state/mnt 2>/dev/null; true"), "session")
		s.turn(call("edit", obj{"file_path": "/mnt/memory/team-notes/a/b.md", "old_string": "known", "new_string": "learnt"}))
		equal(t, "the memories", []texts{notes.contents(), rules.contents()}, []texts{{"/a/b.md": "learnt"}, {"/rule": "be kind"}})

		// Files come and go while the sandbox runs.
		added := r.create(s.path+"/resources", mounted(r.upload("late", "late"), "/srv/late.txt"))
		equal(t, "an added file", strings.HasPrefix(s.sh("cat /mnt/session/uploads/srv/late.txt"), "late"), true)
		contains(t, r.told(), "files have changed", "/srv/late.txt")
		if kind == "docker" {
			contains(t, r.told(), "next started")
		} else {
			equal(t, "its other path", s.sh("cat /srv/late.txt"), "late")
		}
		r.do("DELETE "+s.path+"/resources/"+added, nil)
		equal(t, "what is left", s.sh("ls /mnt/session/uploads; ls /srv 2>/dev/null; true"), "data.csv\nin\nworkspace\n")

		r.do("DELETE "+s.path, nil)
		eventually(t, "the end of its files", func() bool { return r.storedRows("files WHERE scope_id <> ''")+r.storedRows("sandboxes") == 0 })
	})
}

func TestOutputsFollowTheirFolder(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	s := r.having(mounted(r.upload("in", "input"), "/in.txt"))
	told := s.sh(`cd /mnt/session/outputs; mkdir sub; echo 1 >a; echo 2 >sub/ü.md; : >empty; head -c 3000000 /dev/zero >big; ln -s /etc/passwd link; mkfifo pipe; touch $'bad\nname'`)
	contains(t, told, `link" is not saved`, `pipe" is not saved`, "control character")
	equal(t, "the outputs", s.outputs(), texts{"a": "1\n", "sub/ü.md": "2\n", "empty": "", "big": strings.Repeat("\x00", 3000000)})
	equal(t, "a call that changes nothing", s.sh("true"), "")
	equal(t, "what a tidy call is told", s.sh("rm -r link pipe bad* big sub empty; echo 3 >sub; echo 4 >a"), "")
	equal(t, "the outputs", s.outputs(), texts{"a": "4\n", "sub": "3\n"})

	// What a call wrote while the server was dead is listed by the end of its turn.
	s.sh("cd /workspace")
	s.startGated("; echo 5 >/mnt/session/outputs/late")
	r.server.signal(os.Kill)
	writeFile(t, s.file("go"), "")
	r.serve()
	s.reconnect()
	s.untilIdle("end_turn")
	equal(t, "the outputs", s.outputs(), texts{"a": "4\n", "sub": "3\n", "late": "5\n"})

	r.do("DELETE /v1/files/"+r.get("/v1/files?beta=true&scope_id="+s.id).Get(`data.#(filename=="sub").id`).Str, nil)
	contains(t, s.sh("ls /mnt/session/outputs"), "a\nlate\n[", "others have added")
	s.awaitCheckpoint()
	r.loseSandboxes()
	s.reconnect()
	contains(t, s.sh("cat /in.txt /mnt/session/outputs/*"), "input4\n5\n[", "rebuilt")

	s.awaitCheckpoint()
	fork := s.fork(obj{})
	imported := r.attach(r.post(importPath+r.environment(), s.export()).Get("id").Str)
	r.do("DELETE "+s.path, nil)
	contains(t, fork.sh("cat /in.txt"), "input")
	contains(t, imported.sh("cat /in.txt"), "No such file")
	contains(t, r.told(), "none is mounted now")
}

func TestASandboxWithoutIsolationSaysWhereItsMountsAre(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--sandbox", "none")
	s := r.having(mounted(r.upload("a", "text"), "/workspace/a"))
	contains(t, s.sh("cp a ../mnt/session/outputs/b"), "no /mnt", filepath.Join(s.folder(), "mnt"))
	equal(t, "the outputs", s.outputs(), texts{"b": "text"})
}
