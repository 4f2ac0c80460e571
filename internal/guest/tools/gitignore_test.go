package tools

import (
	"flag"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var ignoreRounds = flag.Int("ignore-rounds", 100, "how many sets of ignore files to compare with git")

func (f folder) git(args ...string) string {
	f.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir = f.dir
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("git %v: %v: %s", args, err, out)
	}
	return string(out)
}

// agreesWithGit compares the files that grep searches with those that git lists.
func (f folder) agreesWithGit() bool {
	f.Helper()
	want := strings.Split(f.git("ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00")
	found, _, _ := strings.Cut(f.use("grep", args{"pattern": "", "-l": true}), "[Left out")
	got := strings.Split(strings.TrimPrefix(found, "No matches.\n"), "\n")
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		f.Errorf("grep searched\n%q, and git lists\n%q", got, want)
	}
	return slices.Equal(got, want)
}

func TestIgnoringAgreesWithGit(t *testing.T) {
	t.Parallel()
	f := newFolder(t, nil)
	for _, dir := range []string{"", "a/", "a/b/", "a/b/a/", "ab/", "b/", "b/a/"} {
		for _, name := range []string{"c", "c.o", "B.c", "c ", "#c", "!c", "[c]", "{c,d}", "-", "é.o"} {
			f.put(dir+name, "x\n")
		}
	}
	f.git("init", "--quiet")
	f.git("add", "a/b/c.o", "b/c")

	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range *ignoreRounds {
		files := map[string]string{}
		for _, file := range []string{".gitignore", "a/.gitignore", "a/b/.gitignore", ".git/info/exclude"} {
			lines := []string{pick("", "\uFEFF")}
			for range 1 + random.IntN(4) {
				var names []string
				for range 1 + random.IntN(3)*random.IntN(2) {
					names = append(names, pick(
						"a", "a", "b", "b", "c", "*", "**", "**", "***", "*.o", "?", "a*", "*b", "**c", "c.?", "é*", "", "#c", `\#c`, `\!c`,
						`c\ `, `c\`, "[a-b]", "[!a]", "[^a-b]*", "[]a]", "[a-]", "[c-a]", "[c", `\[c]`, "[[]*", "[[:upper:]]*", "[[:no:]]", "{c,d}", "a[!x]b",
					))
				}
				lines = append(lines, pick("", "", "!")+pick("", "", "/")+strings.Join(names, "/")+pick("", "", "", "/", "  ")+pick("\n", "\r\n"))
			}
			files[file] = strings.Join(lines, "") + pick("# The last line has no ending.", "c", "!c\r")
			f.put(file, files[file])
		}
		if !f.agreesWithGit() {
			t.Fatalf("with the ignore files %q", files)
		}
	}
}

func TestTrackedFilesAreNotIgnored(t *testing.T) {
	t.Parallel()
	long := "build/" + strings.Repeat("long", 50)
	for _, format := range []string{"sha1", "sha256"} {
		f := newFolder(t, map[string]string{
			".gitignore": "build\n*.lock\n", "a.lock": "x", "b.lock": "x", "c.lock": "x", long: "x", "build/z": "x", "build/untracked": "x",
		})
		f.git("init", "--quiet", "--object-format="+format)
		f.git("add", "--force", ".gitignore", "a.lock", long, "build/z")
		f.git("commit", "--quiet", "--message=First")
		f.agreesWithGit()
		f.git("add", "--force", "--intent-to-add", "b.lock") // which takes version 3
		f.agreesWithGit()
		f.git("update-index", "--index-version=4")
		f.agreesWithGit()

		linked := folder{t, filepath.Join(newFolder(t, nil).dir, "linked")}
		f.git("worktree", "add", "--quiet", linked.dir)
		f.put(".git/info/exclude", "local\n")
		linked.put("local", "x")
		linked.agreesWithGit()
	}
}

func TestNoRuleReachesIntoAnotherRepository(t *testing.T) {
	f := newFolder(t, map[string]string{".gitignore": "*.txt\n", "inner/.git/info/exclude": "b.*\n", "inner/a.txt": "", "inner/b.txt": ""})
	f.says("glob", args{"pattern": "**/*.txt"}, "inner/a.txt\n[Left out because git ignores them: inner/b.txt.")
}
