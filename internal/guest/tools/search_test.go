package tools

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestGrepOptions(t *testing.T) {
	f := newFolder(t, map[string]string{"a.go": "one\nTwo\nthree\n", "src/b.ts": "two\ntwo\n", "src/deep/c.tsx": "two\n"})
	f.gives("grep", args{"pattern": "two", "ignore_case": true, "glob": "*.go"}, "a.go:2:Two\n")
	f.gives("grep", args{"pattern": "Two", "-B": 1}, "a.go-1-one\na.go:2:Two\n")
	f.gives("grep", args{"pattern": "two", "output_mode": "count"}, "src/b.ts:2\nsrc/deep/c.tsx:1\n")
	f.gives("grep", args{"pattern": "two", "head_limit": 1}, "src/b.ts:1:two\n[There are more matches. Narrow the pattern or the path.]")
	f.gives("grep", args{"pattern": "two", "glob": "*.py"}, "No matches.\n[No file was searched, because none fits the glob \"*.py\".]")
	f.says("grep", args{"pattern": "two", "glob": "[a"}, `error: invalid input for grep: "glob"`)
	for filter, want := range map[string]string{
		"*.{ts,tsx}": "src/b.ts\nsrc/deep/c.tsx\n", "*.go, *.ts": "a.go\nsrc/b.ts\n", "./src/*": "src/b.ts\n",
		"!src/": "a.go\n", "!deep": "a.go\nsrc/b.ts\n", "!deep/": "a.go\nsrc/b.ts\n", "deep/": "src/deep/c.tsx\n", "src/**,!*.ts": "src/deep/c.tsx\n",
	} {
		f.gives("grep", args{"pattern": "(?i)two", "glob": filter, "output_mode": "files_with_matches"}, want)
	}
	for _, filter := range []string{"deep/*", "src/deep/*"} {
		f.gives("grep", args{"pattern": "two", "path": "src", "glob": filter}, "src/deep/c.tsx:1:two\n")
	}
}

func TestAFilterDoesNotMatchTheFoldersAboveTheWorkspace(t *testing.T) {
	home := newFolder(t, map[string]string{"test/project/a": "x", "test/project/test/b": "x"})
	f := folder{t, filepath.Join(home.dir, "test/project")}
	for filter, want := range map[string]string{"!**/test/**": "a\n", "**/test/**": "test/b\n", f.dir + "/test/*": "test/b\n"} {
		f.gives("grep", args{"pattern": "x", "glob": filter, "-l": true}, want)
	}
}

func TestAGlobCanNameGitsFolder(t *testing.T) {
	f := newFolder(t, map[string]string{"app/.git/config": "url", "app/config": "url"})
	f.gives("glob", args{"pattern": "**/.git"}, "app/.git/\n")
	f.gives("glob", args{"pattern": "**/config"}, "app/config\n")
	f.gives("grep", args{"pattern": "url", "glob": "**/.git/config"}, "app/.git/config:1:url\n")
}

func TestIgnoreFilesPastTheLimitsHideNothing(t *testing.T) {
	comment := func(size int) string { return strings.Repeat("#", size) + "\n" }
	patterns := func(n int) string { return strings.Repeat("other\n", n) }
	for name, c := range map[string]struct{ outer, inner, want string }{
		"within the limits":          {comment(100<<10) + patterns(4000), comment(100<<10) + patterns(4000), "No matches."},
		"a file that is cut":         {"", comment(1<<20) + "!a.txt\n", "sub/a.txt\n"},
		"too many bytes together":    {comment(150 << 10), comment(150 << 10), "sub/a.txt\n"},
		"too many patterns together": {patterns(6000), patterns(6000), "sub/a.txt\n"},
	} {
		f := newFolder(t, map[string]string{".gitignore": "*.txt\n" + c.outer, "sub/.gitignore": c.inner, "sub/a.txt": ""})
		for _, path := range []string{".", "sub"} {
			if got := f.use("glob", args{"pattern": "**/*.txt", "path": path}); !strings.HasPrefix(got, c.want) {
				t.Errorf("%s, in %s: got %q, want %q", name, path, got, c.want)
			}
		}
	}
}

func TestGlobSaysWhenItDidNotGoDeeper(t *testing.T) {
	f := newFolder(t, map[string]string{"src/a.py": ""})
	f.gives("glob", args{"pattern": "*"}, "src/\n")
	f.gives("glob", args{"pattern": "*.py"}, "No matches.\n[Subdirectories were not searched. To search them, put **/ before *.py]")
	f.gives("glob", args{"pattern": "src/*.go"}, "No matches.")
	f.gives("glob", args{"pattern": "absent/*"}, "No matches.")
}

func TestTheFirstMatchIsShownWhateverItsContext(t *testing.T) {
	f := newFolder(t, map[string]string{"a": strings.Repeat(strings.Repeat("x", 400)+"\n", 200) + "needle\n"})
	f.says("grep", args{"pattern": "needle", "context": 150}, "a-200-xxx", "a:201:needle\n")
}

func TestContextIsAsGrepGivesIt(t *testing.T) {
	if version, err := exec.Command("grep", "--version").Output(); err != nil || !strings.Contains(string(version), "GNU grep") {
		t.Skip("needs GNU grep")
	}
	f := newFolder(t, map[string]string{"a": "x\n1\n2\n3\nx\nx\n4\n5\n6\n7\n8\nx\n9", "b": "1\nx\n2\n3\n4\n5\nx\n"})
	for before := range 4 {
		for after := 1; after < 4; after++ {
			cmd := exec.Command("grep", "-n", fmt.Sprint("-B", before), fmt.Sprint("-A", after), "x", "a", "b")
			cmd.Dir = f.dir
			cmd.Env = []string{}
			want, err := cmd.Output()
			check(t, err)
			f.gives("grep", args{"pattern": "x", "-B": before, "-A": after}, string(want))
		}
	}
}

func TestLiteralsRuleOutNoMatch(t *testing.T) {
	joined := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 6), func(s []string) string { return strings.Join(s, "") })
	}
	patterns := joined("a", "B", "k", "s", "é", "\uFFFD", "|", "?", "*", "+", ".", "{0,2}", "(a|Bk)", "(?i:ab)", "(?-i:B)", "[aA]", "(|s)", "^")
	lines := joined("a", "A", "b", "B", "k", "\u212a", "s", "ſ", "é", "É", "\xff")
	rapid.Check(t, func(t *rapid.T) {
		pattern := patterns.Draw(t, "pattern")
		ignoreCase := rapid.Bool().Draw(t, "ignoreCase")
		m, err := newLineMatcher(pattern, ignoreCase)
		if err != nil {
			return
		}
		if ignoreCase {
			pattern = "(?i)" + pattern
		}
		re := regexp.MustCompile(pattern)
		for _, line := range rapid.SliceOfN(lines, 8, 8).Draw(t, "lines") {
			if m.matches([]byte(line)) != re.MatchString(line) {
				t.Fatalf("%q with the literals %q differs from regexp on %q", pattern, m.literals, line)
			}
		}
	})
}

func TestIgnoredFilesAreLeftOutUnlessNamed(t *testing.T) {
	f := newFolder(t, map[string]string{
		".gitignore": "\uFEFFnode_modules/\r\ndist\r\n.env\r\nbuild/*\r\n", ".venv/.gitignore": "*\n",
		"node_modules/a/dist/i.js": strings.Repeat("needle\n", 1500), "src/main.js": "needle\n", "src/dist/main.js": "needle\n",
		".env": "needle\n", ".venv/a.py": "needle\n", "build/out.txt": "needle\n",
	})
	const advice = ". To search one, give it as the path.]"
	const leftOut = "src/main.js:1:needle\n[Left out because git ignores them: "
	f.gives("grep", args{"pattern": "needle"}, leftOut+".env, node_modules/, .venv/.gitignore, .venv/a.py, build/out.txt and 1 more"+advice)
	f.gives("grep", args{"pattern": "needle", "path": "src"}, leftOut+"src/dist/"+advice)
	f.gives("glob", args{"pattern": "**/*.js"}, "src/main.js\n[Left out because git ignores them: node_modules/, src/dist/"+advice)
	for path, want := range map[string]string{
		"node_modules": "node_modules/a/dist/i.js\n", "node_modules/a": "node_modules/a/dist/i.js\n",
		".env": ".env\n", ".venv": ".venv/a.py\n", "build": "build/out.txt\n",
	} {
		f.gives("grep", args{"pattern": "needle", "path": path, "-l": true}, want)
	}
	f.gives("glob", args{"pattern": "node_modules/**/*.js"}, "node_modules/a/dist/i.js\n")
	f.says("grep", args{"pattern": "needle", "glob": "!**/dist/*.map"}, leftOut)
	f.gives("glob", args{"pattern": ".env"}, ".env\n")
	f.says("glob", args{"pattern": "*/dist/*.js"}, "src/dist/main.js\n")
	f.gives("glob", args{"pattern": "**/i.js", "no_ignore": true}, "node_modules/a/dist/i.js\n")
	f.gives("grep", args{"pattern": "needle", "glob": "*.py", "no_ignore": true}, ".venv/a.py:1:needle\n")
}

func TestIgnoreFilesAboveTheWorkspaceCountOnlyOutsideIt(t *testing.T) {
	home := newFolder(t, map[string]string{".git/HEAD": "", ".gitignore": "*.txt\n", "work/a.txt": "", "other/a.txt": ""})
	f := folder{t, filepath.Join(home.dir, "work")}
	f.gives("glob", args{"pattern": "*.txt"}, "a.txt\n")
	f.says("glob", args{"pattern": "*.txt", "path": "../other"}, "No matches.", "git ignores")
}

// BenchmarkSearch searches the source of the Go toolchain, and about a tenth of it.
func BenchmarkSearch(b *testing.B) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	check(b, err)
	src := filepath.Join(strings.TrimSpace(string(root)), "src")
	for _, dir := range []string{"runtime", "."} {
		f := folder{b, filepath.Join(src, dir)}
		for _, c := range []struct{ tool, pattern string }{
			{"grep", "ErrUnexpectedEOFx"}, {"grep", `func \w+Deadline\(`}, {"grep", "(?i)hurricane|typhoon"},
			{"grep", `\b[A-Z]{40}\b`}, {"glob", "**/*_test.go"},
		} {
			b.Run(dir+" "+c.tool+" "+c.pattern, func(b *testing.B) {
				for b.Loop() {
					f.use(c.tool, args{"pattern": c.pattern})
				}
			})
		}
	}
}
