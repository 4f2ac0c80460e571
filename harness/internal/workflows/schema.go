package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
)

// A script writes the schema and a model the result, so both may be hostile. Without references, each
// part of a schema meets each part of a result at most once, and these limits bound that work.
const (
	maxSchemaBytes  = 16 << 10
	maxSchemaDepth  = 24
	maxSchemaValues = 500

	maxPatternBytes = 200
	maxPatternSteps = 500 // of all a schema's regular expressions together, once compiled

	maxResultBytes = 128 << 10
	maxComparisons = 500_000 // the schema's values times the result's
)

const maxError = 2000 // bytes

// A checker is a compiled schema.
type checker struct {
	resolved     *jsonschema.Resolved
	values       int
	patternSteps int
}

// Check says what keeps a value from fitting a schema.
func Check(schema, value json.RawMessage) error {
	c, err := compile(schema)
	if err != nil {
		return err
	}
	maxValues := maxComparisons / c.values
	if len(value) > maxResultBytes || wire.Exceeds(value, wire.MaxDepth, maxValues) {
		return fmt.Errorf("it may have at most %d KiB and %d values, so put long parts in a file", maxResultBytes>>10, maxValues)
	}
	var instance any
	if err := json.Unmarshal(value, &instance); err != nil {
		return shortened(err)
	}
	return shortened(c.resolved.Validate(instance))
}

func compile(raw json.RawMessage) (*checker, error) {
	if len(raw) > maxSchemaBytes || wire.Exceeds(raw, maxSchemaDepth, maxSchemaValues) {
		return nil, fmt.Errorf("it may have at most %d KiB, %d values and %d levels", maxSchemaBytes>>10, maxSchemaValues, maxSchemaDepth)
	}
	var tree map[string]any
	if json.Unmarshal(raw, &tree) != nil || tree == nil {
		return nil, errors.New("it must be a JSON object")
	}
	delete(tree, "$schema") // every draft is read as 2020-12
	c := new(checker)
	if err := c.inspect(tree); err != nil {
		return nil, err
	}
	// The library is given the tree, so that a repeated key hides nothing from inspect.
	var schema jsonschema.Schema
	if err := json.Unmarshal(wire.JSON(tree), &schema); err != nil {
		return nil, shortened(err)
	}
	var err error
	c.resolved, err = schema.Resolve(nil)
	return c, shortened(err)
}

// inspect counts a schema's values, and refuses what would make checking slow.
func (c *checker) inspect(node any) error {
	c.values++
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			if err := c.inspect(item); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			if err := c.inspectKeyword(key, node[key]); err != nil {
				return err
			}
			if err := c.inspect(node[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *checker) inspectKeyword(key string, value any) error {
	is := func(keyword string) bool { return strings.EqualFold(key, keyword) } // as encoding/json matches names
	text, isText := value.(string)
	switch {
	case isText && (is("$ref") || is("$dynamicRef")):
		return errors.New("it may have no $ref; share its parts through the script's variables instead")
	case isText && is("pattern"):
		return c.inspectPattern(text)
	case is("patternProperties"):
		patterns, _ := value.(map[string]any)
		for _, pattern := range slices.Sorted(maps.Keys(patterns)) {
			if err := c.inspectPattern(pattern); err != nil {
				return err
			}
		}
	}
	return nil
}

var errPatterns = errors.New("its patterns are too long, or repeat too often; use minLength and maxLength for lengths")

func (c *checker) inspectPattern(pattern string) error {
	if len(pattern) > maxPatternBytes {
		return errPatterns
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return err
	}
	c.patternSteps += len(program.Inst)
	if c.patternSteps > maxPatternSteps {
		return errPatterns
	}
	return nil
}

func shortened(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(modeltext.Shorten(strings.TrimPrefix(err.Error(), "validating root: "), maxError))
}
