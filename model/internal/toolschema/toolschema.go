// Package toolschema adapts tools' input schemas to services that refuse them.
//
// A schema is first sent as its author wrote it. Each service accepts a different subset of
// JSON Schema, and the subsets change often, so a refusal raises the [Level], and the request
// is sent again. If the last level is refused too, [Explain] says which tool to disable.
package toolschema

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
)

// A Level says how far schemas are adapted.
type Level int

// The levels, from the least change.
const (
	// AsWritten changes nothing.
	AsWritten Level = iota
	// Mended rewrites forms that OpenAI, Anthropic or Ollama refuse, and still
	// allows every input that the schema did.
	Mended
	// Simplified keeps to the few keywords that Gemini and every local server take.
	// Other constraints move into descriptions.
	Simplified
)

// These are far beyond any real schema, and bound the work on a hostile schema.
const (
	maxSchemaBytes = 1 << 20 // a larger schema is left as it is
	maxDepth       = 64      // deeper parts allow anything
	maxMerged      = 128     // later members of a list are not merged into its schema
)

// toMerge returns the members of a list of schemas that are to become one.
func toMerge(list gjson.Result) []gjson.Result {
	members := list.Array()
	return members[:min(len(members), maxMerged)]
}

// Adapt returns tools with their schemas adapted. It does not change its argument.
func Adapt(tools []model.Tool, level Level) []model.Tool {
	if level == AsWritten {
		return tools
	}
	tools = slices.Clone(tools)
	for i, t := range tools {
		root := gjson.ParseBytes(t.InputSchema)
		if len(t.InputSchema) > maxSchemaBytes || !gjson.ValidBytes(t.InputSchema) || !root.IsObject() {
			continue
		}
		schema := mend(flattenRoot(root), 0).String()
		if level == Simplified {
			s := simplifier{root: gjson.Parse(schema), inlining: map[string]bool{}}
			schema = s.simplify(objectOf(s.root), 0).String()
		}
		tools[i].InputSchema = json.RawMessage(schema)
	}
	return tools
}
