package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

const maxGlobbed = 1000

type globMatch struct {
	path     string
	modified time.Time
}

func glob(ctx context.Context, s *Set, _ Caller, in toolspec.Input) (sandbox.Result, error) {
	if err := checkPattern(in.String("pattern")); err != nil {
		return sandbox.Result{}, fmt.Errorf(`invalid input for glob: "pattern" %w`, err)
	}
	dir, err := s.resolve(cmp.Or(in.String("path"), "."))
	if err != nil {
		return sandbox.Result{}, err
	}
	if err := checkDir(dir); err != nil {
		return sandbox.Result{}, err
	}
	dirsOnly := strings.HasSuffix(in.String("pattern"), "/")
	base, pattern := doublestar.SplitPattern(path.Clean(in.String("pattern")))
	if startsAtHome(in.String("pattern")) {
		base = s.expandHome(base)
	}
	if !path.IsAbs(base) {
		base = dir + "/" + base
	}

	out, err := s.search(ctx, base, func(ctx context.Context, at *search) (string, error) {
		at.noIgnore = in.Bool("no_ignore")
		at.globs = []string{pattern}
		return listMatches(ctx, at, pattern, dirsOnly)
	})
	return text(out), err
}

func listMatches(ctx context.Context, at *search, pattern string, dirsOnly bool) (string, error) {
	matches := func(relative string, isDir bool) bool {
		return (isDir || !dirsOnly) && doublestar.MatchUnvalidated(pattern, relative)
	}
	anyDepth := strings.Contains(pattern, "**")
	depth := strings.Count(pattern, "/")
	leadsDeeper := func(dir string) bool { return anyDepth || strings.Count(dir, "/") < depth }
	hasDirs := false
	at.wants = func(relative string, isDir bool) bool {
		hasDirs = hasDirs || isDir
		return isDir && leadsDeeper(relative) || matches(relative, isDir)
	}

	var newest []globMatch
	total := 0
	at.visit = func(path string, e fs.DirEntry) error {
		if e.IsDir() && !matches(at.relative(path), true) {
			return nil
		}
		if info, err := e.Info(); err == nil {
			total++
			newest = append(newest, globMatch{at.display(path, e.IsDir()), info.ModTime()})
		}
		if len(newest) == 2*maxGlobbed {
			newest = keepNewest(newest)
		}
		if e.IsDir() && !leadsDeeper(at.relative(path)) {
			return fs.SkipDir
		}
		return nil
	}
	err := at.walk(ctx)
	if total > 0 {
		return listFound(keepNewest(newest), total), err
	}
	return noMatches(at.root, pattern, hasDirs && !anyDepth && depth == 0), err
}

// noMatches returns the message for an empty result, with a hint at what was probably meant.
func noMatches(root, pattern string, skippedDirs bool) string {
	const out = "No matches."
	named := root
	if !strings.ContainsAny(pattern, `*?[{\`) {
		named = path.Join(root, pattern)
	}
	if hint := nearestPath(named); hint != "" {
		return withNote(out, "%s", hint)
	}
	if skippedDirs {
		return withNote(out, "Subdirectories were not searched. To search them, put **/ before %s", pattern)
	}
	return out
}

// checkPattern validates a glob. It also bounds the number of alternatives, which multiply
// the cost of a match that cannot be interrupted.
func checkPattern(pattern string) error {
	choices := 1
	for group := range strings.SplitSeq(pattern, "{") {
		choices = min(choices*(1+strings.Count(group, ",")), 1<<20)
	}
	switch {
	case len(pattern) > 1024 || choices > 4096:
		return errors.New("is too long or has too many choices; split it over several calls")
	case pattern == "" || !doublestar.ValidatePattern(pattern):
		return errors.New(`is not a glob; check its brackets and braces, or escape them with \`)
	}
	return nil
}

func keepNewest(all []globMatch) []globMatch {
	slices.SortFunc(all, func(a, b globMatch) int {
		return cmp.Or(b.modified.Compare(a.modified), strings.Compare(a.path, b.path))
	})
	return all[:min(len(all), maxGlobbed)]
}

func listFound(newest []globMatch, total int) string {
	var out strings.Builder
	shown := 0
	for ; shown < len(newest) && out.Len()+len(newest[shown].path) < maxListing; shown++ {
		out.WriteString(newest[shown].path + "\n")
	}
	if shown < total {
		return withNote(out.String(), "These are the newest %d of %d matches. Narrow the pattern for the rest.", shown, total)
	}
	return out.String()
}
