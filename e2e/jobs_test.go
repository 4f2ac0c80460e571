//go:build linux

package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// example runs one of the clients among the examples, and returns what it printed.
func (r *rig) example(name string, env []string, args ...string) string {
	r.t.Helper()
	p := r.startExample(name, env, args...)
	equal(r.t, "the exit status", p.wait(), 0)
	return p.stdout.String()
}

func (r *rig) startExample(name string, env []string, args ...string) *process {
	r.t.Helper()
	return launch(r.t, exampleProgram(r.t, name), append(env, "GORACE=atexit_sleep_ms=0", "ANTHROPIC_BASE_URL="+r.url, "ANTHROPIC_API_KEY="+r.key), args)
}

func TestTheAnalystAnswersAFollowUpAfterARestart(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r, out := newRig(t).serve("--script", "../examples/scripts/analyst.yaml", "--scripted-delay", "0"), t.TempDir()
	printed := r.example("analyst", nil, "-model", "scripted/analyst", "-out", out, "-csv", "../examples/analyst/sales.csv")
	const report = "# Revenue by region\n- north: 4050\n- south: 2450\n"
	equal(t, "the report", readFile(t, filepath.Join(out, "report.md")), report)
	r.loseSandboxes()
	r.example("analyst", nil, "-out", out, "-session", regexp.MustCompile(`sesn_\w+`).FindString(printed), "Which month was best?")
	equal(t, "the report", readFile(t, filepath.Join(out, "report.md")), report+"The best month was 2026-09, with 2450.\n")
}

func TestTheBugFixerPushesABranch(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	needPrograms(t, "/usr/bin/pip3")
	r := newRig(t,
		calls("bash", obj{"command": "cd project; python3 -B test.py"}),
		calls("edit", obj{"file_path": "project/add.py", "old_string": "a - b", "new_string": "a + b"}),
		calls("bash", obj{"command": "python3 -B test.py && git checkout -qb fix-failing-tests && git commit -qam 'Add, do not subtract' && git push -q origin HEAD"}),
		says("Fixed and pushed."))
	site := r.site()
	url := site.repository("project")
	site.acceptGitToken("the-git-token")
	site.git("project", `echo 'def add(a, b): return a - b' >add.py; echo 'import add; assert add.add(2, 2) == 4; import tiny' >test.py; git add .; git commit -qm code`)
	site.mirror()
	r.serve("--sandbox-env", "PIP_INDEX_URL="+site.url("mirror", "/pip/"))
	r.example("bugfixer", []string{"GIT_TOKEN=the-git-token"}, "-repo", url, "-pip", "tiny", "-test", "python3 test.py")
	contains(t, r.told(), "AssertionError", "tiny is here")
	lacks(t, r.told(), "the-git-token")
	equal(t, "the branch", site.git("project", "git show fix-failing-tests:add.py"), "def add(a, b): return a + b")
}

func TestTheNightlyBriefRunsAndRemembers(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t).serve("--script", "../examples/scripts/nightly.yaml", "--scripted-delay", "0", "--allow-private", "127.0.0.1")
	brief := strings.Replace(readFile(t, "../examples/nightly/brief.yaml"), "claude-sonnet-5-6", "scripted/nightly", 1)
	r.piped(strings.Replace(brief, "30 5 * * *", "0 0 29 2 *", 1), 0, "apply", "-f", "-")
	receiver := r.startExample("nightly", []string{"ANTHROPIC_WEBHOOK_SIGNING_KEY=" + r.cli("webhooks", "rotate", "nightly")}, "-listen", "127.0.0.1:0")
	receiver.await("/\n")
	address := regexp.MustCompile(`127[\d.:]+`).FindString(receiver.stdout.String())
	inHalfADay := fmt.Sprintf("0 %d * * *", (time.Now().UTC().Hour()+12)%24)
	r.piped(strings.NewReplacer("30 5 * * *", inHalfADay, "127.0.0.1:7421", address).Replace(brief), 0, "apply", "-f", "-")

	// The new schedule's first tick is moved to just ahead, and the clock has to reach it.
	soon, tomorrow := time.Now().Add(100*time.Millisecond), time.Now().Add(24*time.Hour)
	r.alter(`UPDATE deployments SET due = $1 WHERE due > 0 AND due < $2`, soon.UnixMicro(), tomorrow.UnixMicro())
	eventually(t, "the tick", func() bool { return len(r.all(runsPath)) > 0 })
	r.cli("deployments", "pause", "nightly")
	run := r.all(runsPath)[0]
	has(t, run, obj{"trigger_context.type": "schedule", "error": nil})
	for night, session := range []func() string{
		func() string { return run.Get("session_id").Str },
		func() string { return r.cli("deployments", "run", "nightly") },
	} {
		id := session()
		receiver.await("needs approval: wakeful sessions attach " + id)
		r.cli("sessions", "approve", id)
		receiver.await(fmt.Sprintf("its grade is satisfied\n# Brief %d\n", night+1))
	}
	equal(t, "the notes", r.cli("memory", "get", "briefs", "/notes.md"), "Night 1: nothing was new.\nNight 2: nothing was new.")
}

func TestRunCopiesAProjectInAndItsChangesOut(t *testing.T) {
	t.Parallel()
	needPrograms(t, "git", "tar")
	r, dir, out := start(t), t.TempDir(), t.TempDir()
	script(t, dir, `mkdir -p build lib; printf 'a\r\nb\r\n' >'dos é.txt'; echo old >gone; echo KEY=1 >.env; touch build/x; printf '.env\nbuild/\n' >.gitignore
		echo '* text=auto' >.gitattributes; ln -s /etc/passwd outside; ln -s ../gone lib/inside; git init -q lib; echo 'echo hi' >lib/run; chmod +x lib/run`)
	const state = "find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 md5sum"
	before := script(t, dir, state)
	const task = `$ git ls-files -z | tr '\0' ,; lib/run; sed -i s/b/c/ dos*; git rm -q gone; git -c user.name=a -c user.email=a@example.com commit -qm x; printf '\0\1' >new; mkdir build; touch build/y`

	run := r.wakeful("run", "--dir", dir, "--out", out, task)
	equal(t, "the exit status", run.wait(), 0)
	equal(t, "the answer", run.stdout.String(), ".gitattributes,.gitignore,dos é.txt,gone,lib/inside,lib/run,hi\n")
	contains(t, run.stderr.String(), "-b\n+c\n", "deleted file", "GIT binary patch")
	contains(t, run.stderr.String(), "left out outside", "is unchanged", filepath.Join(out, "changes.patch"))
	lacks(t, readFile(t, filepath.Join(out, "changes.patch")), "build/", "wakeful")
	equal(t, "the project", script(t, dir, state), before)

	linking := r.wakeful("run", "--dir", dir, "--out", out, "--apply", "$ ln -s ../.. lib/up; echo x >>gone")
	equal(t, "the exit status", linking.wait(), 1)
	contains(t, linking.stderr.String(), "nothing was applied", "lib/up", "changes-2.patch")
	equal(t, "the project", script(t, dir, state), before)

	equal(t, "the exit status", r.wakeful("run", "--dir", dir, "--apply", task+"; ln -s ../new lib/fine; git init -q tool; git init -q tool/in; echo code >tool/in/main").wait(), 0)
	equal(t, "a repository within", script(t, dir, "find tool -type f"), "tool/in/main\n")
	equal(t, "the project", list{readFile(t, filepath.Join(dir, "dos é.txt")), readFile(t, filepath.Join(dir, "lib/fine")), exists(filepath.Join(dir, "gone"))}, list{"a\r\nc\r\n", "\x00\x01", false})
}

func TestRunMountsFilesAndSavesOutputs(t *testing.T) {
	t.Parallel()
	r, in, out := newRig(t), filepath.Join(t.TempDir(), "données.csv"), t.TempDir()
	writeFile(t, in, awkward)
	writeFile(t, filepath.Join(out, "copy.csv"), "mine")
	run := r.wakeful("run", "--file", in, "--out", out, "$ cd ../mnt/session; cp uploads/données.csv outputs/copy.csv; mkdir -p outputs/a/.git/.GIT; touch outputs/a/.git/.GIT/config")
	equal(t, "the exit status", run.wait(), 0)
	equal(t, "the files", list{readFile(t, filepath.Join(out, "copy.csv")), readFile(t, filepath.Join(out, "copy-2.csv")), exists(filepath.Join(out, "a/_git/_git/config"))}, list{"mine", awkward, true})
	for words, args := range map[string][]string{"no such file": {"--file", in + "x"}, "not a regular file": {"--file", out}, "not a folder": {"--dir", in}, "needs --dir": {"--apply"}} {
		refused := r.wakeful(append([]string{"run", "task"}, args...)...)
		equal(t, "the exit status", refused.wait(), 1)
		contains(t, refused.stderr.String(), words)
	}
}
