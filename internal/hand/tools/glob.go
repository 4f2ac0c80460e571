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

	"github.com/wakeful/wakeful/internal/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

const maxGlobbed = 1000

type found struct {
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

	out, err := s.search(ctx, base, func(ctx context.Context, at search) (string, error) {
		var newest []found
		total := 0
		err := walk(ctx, at.root, func(path string, e fs.DirEntry) (bool, error) {
			rel := strings.TrimPrefix(path[len(at.root):], "/")
			deeper := strings.Contains(pattern, "**") || strings.Count(rel, "/") < strings.Count(pattern, "/")
			if dirsOnly && !e.IsDir() || !doublestar.MatchUnvalidated(pattern, rel) {
				return deeper, nil
			}
			if info, err := e.Info(); err == nil {
				if e.IsDir() {
					path += "/"
				}
				total++
				if newest = append(newest, found{cmp.Or(display(at.workdir, path), "./"), info.ModTime()}); len(newest) == 2*maxGlobbed {
					newest = keepNewest(newest)
				}
			}
			return deeper, nil
		})
		return listFound(keepNewest(newest), total), err
	})
	return text(out), err
}

// checkPattern also bounds the choices in a pattern, which multiply the cost
// of a match that cannot be interrupted.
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

func keepNewest(all []found) []found {
	slices.SortFunc(all, func(a, b found) int {
		return cmp.Or(b.modified.Compare(a.modified), strings.Compare(a.path, b.path))
	})
	return all[:min(len(all), maxGlobbed)]
}

func listFound(newest []found, total int) string {
	if total == 0 {
		return "No matches."
	}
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
