package apispec

import (
	"slices"
	"strings"
)

// A template is one of a file's paths, taken apart once.
type template struct {
	path, query string
	segments    []string
}

func (t template) matches(segments []string) bool {
	return slices.EqualFunc(t.segments, segments, func(want, got string) bool {
		return want == got || strings.HasPrefix(want, "{")
	})
}

type templates []template

func templatesOf(paths object) (all templates) {
	for path := range paths {
		route, query, _ := strings.Cut(path, "?")
		all = append(all, template{path: path, query: query, segments: strings.Split(route, "/")})
	}
	return all
}

// find returns the path with this query that matches with the fewest parameters.
func (all templates) find(segments []string, query string) (best string) {
	for _, t := range all {
		if t.query == query && t.matches(segments) && (best == "" || strings.Count(t.path, "{") < strings.Count(best, "{")) {
			best = t.path
		}
	}
	return best
}
