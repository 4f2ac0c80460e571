package project

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	os.Exit(m.Run())
}

const shellHelpers = `save() { git add --all; git commit --quiet --allow-empty --message "$1"; }
`

func bash(ctx context.Context, dir, script string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "bash", "-c", script)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
	}
	return output(cmd)
}

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	out, err := bash(t.Context(), dir, "set -e\n"+shellHelpers+script)
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return string(out)
}

func check[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A trial is a project that has been copied to a folder which stands for a workdir.
type trial struct {
	Copy
	folder  *Folder
	workdir string
	notes   string
}

// copyIn makes a project with a script, and copies in the folder where that ends.
func copyIn(t *testing.T, room int64, script string) trial {
	t.Helper()
	if version, err := exec.Command("tar", "--version").Output(); err != nil || !strings.Contains(string(version), "GNU") {
		t.Skip("this machine has no GNU tar, which a sandbox has")
	}
	dir := strings.TrimSpace(sh(t, t.TempDir(), "{\n"+script+"\n} >/dev/null; pwd"))
	x := trial{folder: &Folder{Dir: dir, Key: "key"}, workdir: t.TempDir()}
	x.Copy = func(ctx context.Context, command string) ([]byte, error) { return bash(ctx, x.workdir, command) }

	p, err := Open(t.Context(), x.folder)
	must(t, err)
	pkg, err := p.packageWithin(t.Context(), room)
	must(t, err)
	defer pkg.Close()
	x.notes = strings.Join(pkg.Notes, "\n")
	archive, err := os.Create(filepath.Join(x.workdir, Archive))
	must(t, err)
	defer archive.Close()
	must(t, pkg.Write(archive, io.Discard))
	must(t, x.Unpack(t.Context()))
	return x
}

// changed returns the files in the patch for a folder, and the changes.
func (x trial) changed(t *testing.T, folder *Folder) (string, Changes) {
	t.Helper()
	changes, err := x.Changes(t.Context(), folder)
	must(t, err)
	var names []string
	for line := range strings.Lines(string(changes.Patch)) {
		if rest, ok := strings.CutPrefix(line, "diff --git a/"); ok {
			names = append(names, strings.Fields(rest)[0])
		}
	}
	return strings.Join(names, " "), changes
}

const (
	threeCommits = `git init -q -b main; mkdir lib; echo 1 >lib/a; echo 1 >b; save one; echo 2 >b; save two; git tag -a v2 -m v2; echo 3 >lib/a; save three
`
	uncommitted = `
echo staged >>lib/a; git add lib/a; echo unstaged >>lib/a; echo new >lib/untracked; rm b
`
	// gitView is what a reviewer looks at.
	gitView = `git status --porcelain --branch --no-ahead-behind | sed 's/\.\.\..*//'; git log --format='%H %s' 2>/dev/null || true
git for-each-ref --format='%(refname) %(objectname)'; git diff; git diff --cached; git fsck --no-dangling 2>/dev/null`
)

func TestTheCopyLooksToGitAsTheFolderDoes(t *testing.T) {
	t.Parallel()
	const origin = "mkdir origin; cd origin; " + threeCommits + "cd ..; "
	for name, script := range map[string]string{
		"a repository":   threeCommits + "git branch side HEAD~" + uncommitted,
		"detached":       threeCommits + "git checkout -q HEAD~" + uncommitted,
		"a worktree":     origin + "git -C origin worktree add -q -b work ../work; cd work" + uncommitted,
		"shallow":        origin + "git clone -q --depth 2 file://$PWD/origin clone; cd clone" + uncommitted,
		"sparse":         origin + "git clone -q --sparse origin clone; cd clone",
		"no commits yet": "git init -q -b trunk; echo 1 >staged; git add staged; echo 2 >untracked",
		"nothing at all": "git init -q",
		"SHA-256":        "git init -q --object-format=sha256; echo 1 >a; save one; echo 2 >a",
		"a conflict":     threeCommits + "git checkout -q -b side HEAD~; echo other >lib/a; save other; git cherry-pick main || true",
		"CRLF":           threeCommits + "git config core.autocrlf true; rm b; git checkout -q b",
		"a link outside": threeCommits + "ln -s /etc/passwd link; save link",
		"submodules": origin + `git init -q top; cd top; for name in in out; do git -c protocol.file.allow=always submodule -q add ../origin $name; done
			save modules; git submodule -q deinit out; echo edited >in/b`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := copyIn(t, maxHistoryBytes, script)
			check(t, "the notes", x.notes, "")
			check(t, "git's view", sh(t, x.workdir, gitView), sh(t, x.folder.Dir, gitView))
			names, _ := x.changed(t, x.folder)
			check(t, "the changes before any work", names, "")
		})
	}
}

// allContent prints every file and object in a workdir.
const allContent = `find . -type f -not -path '*/objects/*' -print -exec cat {} +
git cat-file --batch-all-objects --batch; git --git-dir .git/wakeful cat-file --batch-all-objects --batch`

func TestWhatIsPrivateStaysOnTheHost(t *testing.T) {
	t.Parallel()
	x := copyIn(t, maxHistoryBytes, threeCommits+`git remote add origin https://me:PRIVATE@git.example.com/x
		git config http.extraHeader PRIVATE; echo PRIVATE >.git/hooks/pre-push; echo PRIVATE >.git/FETCH_HEAD
		echo PRIVATE >b; git stash -q; echo PRIVATE amended >b; save PRIVATE; git reset -q --hard HEAD~; git notes add -m PRIVATE; git gc -q
		echo .env >.gitignore; echo PRIVATE >.env; echo local >>.git/info/exclude; echo PRIVATE >local`)
	check(t, "that something private came along", strings.Contains(sh(t, x.workdir, allContent), "PRIVATE"), false)
	check(t, "the history", sh(t, x.workdir, "git log --format=%s"), "three\ntwo\none\n")

	const ignoring = "git init -q; printf '.env\\nbuild/\\n' >.gitignore; save one; mkdir secrets build; echo PRIVATE >secrets/.env; touch build/made; cd "
	check(t, "a folder of ignored files", sh(t, copyIn(t, maxHistoryBytes, ignoring+"secrets").workdir, "ls -A"), ".git\n")
	check(t, "an ignored folder that is asked for", sh(t, copyIn(t, maxHistoryBytes, ignoring+"build").workdir, "git ls-files"), "made\n")
}

func TestASubfolderHasOnlyItsOwnHistory(t *testing.T) {
	t.Parallel()
	x := copyIn(t, maxHistoryBytes, threeCommits+`echo PRIVATE >sibling; save PRIVATE
		git checkout -q -b side; echo s >lib/side; save side; git checkout -q main; echo m >lib/main; save main; git merge -q side -m merged
		`+uncommitted+"cd lib")
	const view = "git log --topo-order --format='%s %an %ad' -- .; git status --short -- .; git diff --relative HEAD~; git fsck --no-dangling"
	check(t, "git's view", sh(t, x.workdir, view), sh(t, x.folder.Dir, view))
	check(t, "that the rest came along", strings.Contains(sh(t, x.workdir, allContent), "PRIVATE"), false)

	sh(t, x.workdir, "echo more >>a")
	_, changes := x.changed(t, x.folder)
	must(t, x.folder.Apply(t.Context(), changes.Patch))
	check(t, "the file", sh(t, x.folder.Dir, "cat a"), "3\nstaged\nunstaged\nmore\n")
}

func TestAHistoryThatDoesNotFitIsCut(t *testing.T) {
	t.Parallel()
	const growing = "git init -q -b main; for i in {1..9}; do head -c 10000 /dev/urandom >data; save $i; done; git tag old HEAD~8; echo edit >>data"
	for room, want := range map[int64]string{45_000: "9\n8\n7\n", 25_000: "9\n", 5_000: firstMessage + "\n"} {
		t.Run(fmt.Sprint(room), func(t *testing.T) {
			t.Parallel()
			x := copyIn(t, room, growing)
			check(t, "the commits", sh(t, x.workdir, "git fsck --no-dangling; git log --all --format=%s"), want)
			check(t, "that the user is told", strings.Contains(x.notes, "the history of "+x.folder.Dir), true)
		})
	}
	x := copyIn(t, maxHistoryBytes, "mkdir origin; cd origin; "+threeCommits+
		"git config uploadpack.allowFilter true; cd ..; git clone -q --filter=blob:none file://$PWD/origin clone; cd clone")
	check(t, "a partial clone's commits", sh(t, x.workdir, "git fsck --no-dangling; git status --short; git log --format=%s"), "three\n")
}

func TestChangesAreThoseThatTheFolderLacks(t *testing.T) {
	t.Parallel()
	x := copyIn(t, maxHistoryBytes, threeCommits+"echo dist >.gitignore"+uncommitted)
	step := func(work, want string) Changes {
		t.Helper()
		sh(t, x.workdir, work)
		names, changes := x.changed(t, x.folder)
		check(t, "the patch after "+work, names, want)
		return changes
	}
	// The user's own uncommitted edits are not the agent's, whatever that does to the history.
	step(`echo 1 >first; mkdir dist; touch dist/{kept,built}; git add -f dist/kept; git checkout -q --orphan anew; save all
		git branch -qD main; git tag -d v2; git reflog expire --expire=now --all; git gc -q --prune=now`, "dist/kept first")

	changes := step("echo 2 >second", "dist/kept first second") // the first patch was not taken
	must(t, x.folder.Apply(t.Context(), changes.Patch))         // as by hand
	step("true", "")

	changes = step("echo 3 >third", "third")
	must(t, x.folder.Apply(t.Context(), changes.Patch))
	must(t, x.NoteApplied(t.Context(), x.folder, changes))
	sh(t, x.folder.Dir, "echo mine >third")
	step("echo 4 >fourth", "fourth")

	const all = "dist/kept first fourth second third"
	names, _ := x.changed(t, nil)
	check(t, "all changes", names, all)
	names, _ = x.changed(t, &Folder{Dir: t.TempDir(), Key: "another"})
	check(t, "those for another folder", names, all)
	sh(t, x.folder.Dir, "rm -r dist first second third")
	step("true", all)
}

func TestAWorkspaceWithOnlyItsFirstCommitGivesAPatch(t *testing.T) {
	t.Parallel()
	x := copyIn(t, maxHistoryBytes, "echo 1 >a; echo 1 >b")
	sh(t, x.workdir, "rm -r "+record+"; echo 2 >a; save work")
	names, _ := x.changed(t, nil)
	check(t, "the patch", names, "a")

	sh(t, x.workdir, "rm -rf .git")
	_, err := x.Changes(t.Context(), nil)
	check(t, "the error with no repository", err, ErrNoProject)
}
