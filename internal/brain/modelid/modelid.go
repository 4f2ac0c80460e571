// Package modelid matches model ids against the patterns that aliases and
// prices are keyed by. A pattern is an id, or the start of one followed by *.
package modelid

import (
	"fmt"
	"strings"
)

const maxLength = 256 // as in the API

// Check reports what is wrong with a pattern, if anything.
func Check(pattern string) error {
	switch {
	case pattern == "" || len(pattern) > maxLength || strings.ContainsFunc(pattern, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("%.100q is not a model id, which is 1 to %d ASCII characters with no spaces", pattern, maxLength)
	case strings.Contains(strings.TrimSuffix(pattern, "*"), "*"):
		return fmt.Errorf("%q may have a * only at its end", pattern)
	}
	return nil
}

// Match returns the key that fits id best: id itself, or else the longest pattern.
func Match[V any](patterns map[string]V, id string) (key string, ok bool) {
	if _, ok := patterns[id]; ok {
		return id, true
	}
	for pattern := range patterns {
		if start, isWildcard := strings.CutSuffix(pattern, "*"); isWildcard && strings.HasPrefix(id, start) && len(pattern) > len(key) {
			key = pattern
		}
	}
	return key, key != ""
}
