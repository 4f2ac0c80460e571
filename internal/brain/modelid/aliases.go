package modelid

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Aliases map patterns to the ids that serve them. A * at the end of such an id
// stands for what the pattern's * matched.
type Aliases map[string]string

// Resolve returns the model that serves id, and the alias that matched, if any.
func (a Aliases) Resolve(id string) (target, alias string) {
	alias, ok := Match(a, id)
	if !ok {
		return id, ""
	}
	if start, isWildcard := strings.CutSuffix(a[alias], "*"); isWildcard {
		return start + id[len(alias)-1:], alias
	}
	return a[alias], alias
}

// Check reports what is wrong with one of the aliases, if anything.
func (a Aliases) Check(alias string) error {
	target := a[alias]
	if err := cmp.Or(Check(alias), Check(target)); err != nil {
		return err
	}
	switch next, chained := Match(a, target); {
	case alias == "*":
		return errors.New("a lone * would hide every model; write the start of the ids too, as in claude-*")
	case alias == target:
		return errors.New("it stands for itself; name the model that is to serve it")
	case strings.HasSuffix(target, "*") && !strings.HasSuffix(alias, "*"):
		return fmt.Errorf("%q ends in *, so the alias must too", target)
	case chained && next != alias:
		return fmt.Errorf("%q comes under the alias %q, and aliases do not chain; name the model that is to serve it", target, next)
	}
	return nil
}
