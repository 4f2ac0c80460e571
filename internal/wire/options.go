package wire

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Options are what an agent asks of Wakeful through its metadata, since the API
// has no fields for them. A zero field leaves the choice to the server.
type Options struct {
	Harness string
	Policy  string
	Window  int // tokens; only ever lowers the model's own
}

// Policies names the context policies.
var Policies = []string{"mask", "summarize", "keep"}

// LeastWindow is the smallest context window that can be asked for, in tokens.
const LeastWindow = 1000

// Options returns the valid options in the metadata, and an error if any is invalid.
func (m Metadata) Options() (o Options, err error) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		name, ours := strings.CutPrefix(key, "wakeful.")
		value := m[key]
		path := "metadata[" + Quote(key) + "]"
		n, _ := strconv.Atoi(value)
		switch {
		case !ours:
		case name == "harness":
			o.Harness = value
		case name == "context" && slices.Contains(Policies, value):
			o.Policy = value
		case name == "context":
			err = Invalid(path, "must be %s, not %s", strings.Join(Policies, " or "), Quote(value))
		case name == "context_window" && n >= LeastWindow && n < 1<<30:
			o.Window = n
		case name == "context_window":
			err = Invalid(path, "must be a number of tokens from %d up, such as \"200000\", not %s", LeastWindow, Quote(value))
		default:
			err = Invalid(path, "is not one of wakeful.harness, wakeful.context and wakeful.context_window")
		}
	}
	return o, err
}
