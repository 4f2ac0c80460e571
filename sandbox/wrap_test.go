package sandbox_test

import (
	"fmt"
	"testing"

	"github.com/wakeful/wakeful/sandbox"
)

type roaming struct{ sandbox.Provider }

func (roaming) Roams() {}

type embedding struct {
	fmt.Stringer
	sandbox.Provider
}

type nested struct{ *embedding }

// unwrapping embeds a Provider only to have its methods.
type unwrapping struct {
	sandbox.Provider
	inner sandbox.Provider
}

func (u unwrapping) Unwrap() sandbox.Provider { return u.inner }

func TestAsSeesThroughWrappers(t *testing.T) {
	cycle := new(embedding)
	cycle.Provider = cycle
	for name, tc := range map[string]struct {
		provider any
		want     bool
	}{
		"the value itself":             {roaming{}, true},
		"an embedded interface":        {embedding{Provider: roaming{}}, true},
		"two layers, one a pointer":    {&embedding{Provider: embedding{Provider: roaming{}}}, true},
		"a promoted field":             {nested{&embedding{Provider: roaming{}}}, true},
		"Unwrap":                       {unwrapping{inner: roaming{}}, true},
		"a named field":                {struct{ inner sandbox.Provider }{roaming{}}, false},
		"a wrapper of nothing":         {embedding{}, false},
		"a field behind a nil pointer": {nested{}, false},
		"a nil pointer":                {(*embedding)(nil), false},
		"nil":                          {nil, false},
		"a wrapper that wraps itself":  {cycle, false},
	} {
		if _, got := sandbox.As[sandbox.Roamer](tc.provider); got != tc.want {
			t.Errorf("%s: found %v, want %v", name, got, tc.want)
		}
	}
}
