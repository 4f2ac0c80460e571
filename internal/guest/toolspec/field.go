package toolspec

import (
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A field is a part of a tool's input. The schema that a model sees and the
// check of what it sends both come from it, so they cannot disagree.
type field struct {
	name     string
	aliases  []string // its names in other agents' tools
	kind     kind
	required bool

	// description is empty for a field that is accepted but left out of the schema. Models use
	// such fields out of habit from other agents, and they are not worth any tokens.
	description string

	// extension marks a field that the Managed Agents API does not define.
	extension bool
}

// A kind is the type of a field.
type kind struct {
	name   string
	schema gjson.Result
	fits   func(any) bool
}

var (
	aString  = kind{"a string", gjson.Parse(`{"type":"string"}`), is[string]}
	aBoolean = kind{"true or false", gjson.Parse(`{"type":"boolean"}`), is[bool]}
	aCount   = kind{"a whole number, 0 or more", gjson.Parse(`{"type":"integer","minimum":0}`), isCount}
	aRange   = kind{
		"a list of two whole numbers",
		gjson.Parse(`{"type":"array","items":{"type":"integer"},"minItems":2,"maxItems":2}`),
		isRange,
	}
)

func oneOf(choices ...string) kind {
	list := `"` + strings.Join(choices, `", "`) + `"`
	return kind{
		name:   "one of " + list,
		schema: gjson.Parse(`{"type":"string","enum":[` + list + `]}`),
		fits: func(v any) bool {
			choice, _ := v.(string)
			return slices.Contains(choices, choice)
		},
	}
}

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}

func isInteger(v any) bool {
	f, ok := v.(float64)
	return ok && f == math.Trunc(f) && math.Abs(f) <= 1<<53
}

func isCount(v any) bool { return isInteger(v) && v.(float64) >= 0 }

func isRange(v any) bool {
	pair, _ := v.([]any)
	return len(pair) == 2 && isInteger(pair[0]) && isInteger(pair[1])
}

// isAbsent reports whether a value is only a placeholder, and counts as leaving the field
// out.
func (k kind) isAbsent(v any) bool {
	switch v := v.(type) {
	case string:
		return v == "" && !k.fits(v)
	case []any:
		return len(v) == 0
	}
	return v == nil
}
