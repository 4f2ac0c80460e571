package tools

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A fileFilter picks the files that grep searches. The zero value picks all.
type fileFilter struct {
	source           string
	include, exclude []string
}

// newFileFilter parses a comma-separated list of globs. A glob that begins with ! excludes.
func newFileFilter(list string) (fileFilter, error) {
	f := fileFilter{source: list}
	if list == "" {
		return f, nil
	}
	if err := checkPattern(list); err != nil {
		return f, err
	}
	for _, pattern := range splitGlobs(list) {
		pattern, excludes := strings.CutPrefix(strings.TrimSpace(pattern), "!")
		if name, isDir := strings.CutSuffix(pattern, "/"); isDir {
			pattern += "**"
			if !strings.Contains(name, "/") {
				pattern = "**/" + pattern // a bare name counts at any depth
			}
		}
		pattern = strings.TrimPrefix(pattern, "./")
		if excludes {
			f.exclude = append(f.exclude, pattern)
		} else {
			f.include = append(f.include, pattern)
		}
	}
	return f, nil
}

// splitGlobs splits at the commas that are neither escaped nor in braces or brackets.
func splitGlobs(list string) []string {
	var globs []string
	start, depth := 0, 0
	for i := 0; i < len(list); i++ {
		switch list[i] {
		case '\\':
			i++
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',':
			if depth == 0 {
				globs = append(globs, list[start:i])
				start = i + 1
			}
		}
	}
	return append(globs, list[start:])
}

// passes reports whether the filter accepts a file, given the several ways to write its
// path.
func (f fileFilter) passes(names []string) bool {
	return (f.include == nil || matchesAny(f.include, names)) && !matchesAny(f.exclude, names)
}

func matchesAny(patterns, names []string) bool {
	for _, pattern := range patterns {
		for _, name := range names {
			// Otherwise **/test/** would match every file of a workdir below /test.
			if path.IsAbs(name) != path.IsAbs(pattern) {
				continue
			}
			if doublestar.MatchUnvalidated(pattern, name) {
				return true
			}
		}
	}
	return false
}
