// Package docs holds the manual, and the tests that keep its links working.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var repository = os.DirFS("..")

var (
	codeBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan     = regexp.MustCompile("`[^`\n]*`")
	link         = regexp.MustCompile(`\[([^\]]*)\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN_ -]`)
	pageInSource = regexp.MustCompile(`(?:^|[^\w/.-])(docs/[\w/-]+\.md(?:#[\w-]+)?)`)
)

func TestLinksInMarkdownResolve(t *testing.T) {
	for _, page := range files(t, isMarkdown) {
		for _, target := range links(t, page) {
			checkTarget(t, page, target)
		}
	}
}

func TestPagesNamedInSourceExist(t *testing.T) {
	for _, file := range files(t, isSource) {
		for _, match := range pageInSource.FindAllStringSubmatch(read(t, file), -1) {
			checkTarget(t, file, match[1])
		}
	}
}

func TestIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	listed := links(t, index)
	for _, page := range files(t, isMarkdown) {
		if strings.HasPrefix(page, "docs/") && page != index && !slices.Contains(listed, page) {
			t.Errorf("%s does not link to %s", index, page)
		}
	}
}

// checkTarget reports a target whose file or heading does not exist. The
// target is a path from the repository's root, with an optional #anchor.
func checkTarget(t *testing.T, source, target string) {
	t.Helper()
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if _, err := fs.Stat(repository, file); err != nil {
		t.Errorf("%s: %s does not exist", source, file)
		return
	}
	if hasAnchor && isMarkdown(file) && !slices.Contains(anchors(t, file), anchor) {
		t.Errorf("%s: %s has no heading #%s", source, file, anchor)
	}
}

// links returns the targets of a page's relative links, as paths from the
// repository's root.
func links(t *testing.T, page string) []string {
	t.Helper()
	text := codeBlock.ReplaceAllString(read(t, page), "")
	text = codeSpan.ReplaceAllString(text, "")

	var targets []string
	for _, match := range link.FindAllStringSubmatch(text, -1) {
		target := match[2]
		switch {
		case strings.Contains(target, ":"):
			// An absolute URL leads outside the repository.
		case strings.HasPrefix(target, "#"):
			targets = append(targets, page+target)
		default:
			targets = append(targets, path.Join(path.Dir(page), target))
		}
	}
	return targets
}

// anchors returns the anchors that GitHub gives a page's headings.
func anchors(t *testing.T, page string) []string {
	t.Helper()
	text := codeBlock.ReplaceAllString(read(t, page), "")

	var all []string
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		title := strings.ToLower(link.ReplaceAllString(match[1], "$1"))
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(title, ""), " ", "-")
		repeats := seen[anchor]
		seen[anchor]++
		if repeats > 0 {
			anchor += "-" + strconv.Itoa(repeats)
		}
		all = append(all, anchor)
	}
	return all
}

func isMarkdown(file string) bool {
	return path.Ext(file) == ".md"
}

func isSource(file string) bool {
	if strings.HasPrefix(file, "deploy/") || strings.HasPrefix(file, ".ci/") {
		return true
	}
	return slices.Contains([]string{".go", ".html", ".js", ".py", ".sh", ".sql", ".ts", ".yaml", ".yml"}, path.Ext(file))
}

// files returns the repository's files that match, apart from test data,
// installed dependencies and hidden folders other than .ci.
func files(t *testing.T, match func(string) bool) []string {
	t.Helper()
	var found []string
	err := fs.WalkDir(repository, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		hidden := strings.HasPrefix(name, ".") && file != "." && file != ".ci"
		if entry.IsDir() && (hidden || name == "testdata" || name == "node_modules") {
			return fs.SkipDir
		}
		if entry.Type().IsRegular() && match(file) {
			found = append(found, file)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if len(found) == 0 {
		t.Fatal("no files match")
	}
	return found
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := fs.ReadFile(repository, file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
