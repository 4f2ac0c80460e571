package standin

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

var (
	toolShape = shapeOf(`name:string! input_schema:object! description:string type:string|null
		cache_control:object|null strict:bool eager_input_streaming:bool|null allowed_callers:array
		defer_loading:bool input_examples:array`)
	toolName     = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)
	propertyName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

	// The library embeds this schema; nothing is fetched.
	metaSchema = sync.OnceValue(func() *jsonschema.Schema {
		return jsonschema.NewCompiler().MustCompile("https://json-schema.org/draft/2020-12/schema")
	})
	// validSchemas spares each request the cost of validating the same tools.
	validSchemas sync.Map
)

func (c *checker) tools(f fields) error {
	for i, v := range f["tools"].Array() {
		path := fmt.Sprintf("tools.%d", i)
		tool, err := toolShape.read(path, v)
		if err != nil {
			return err
		}
		name := tool["name"].Str
		if !toolName.MatchString(name) {
			return invalid(path+".name", "must match %s", toolName)
		}
		if slices.Contains(c.Tools, name) {
			return invalid(path+".name", "tool names must be unique")
		}
		if err := checkSchema(path+".input_schema", tool["input_schema"]); err != nil {
			return err
		}
		c.Tools = append(c.Tools, name)
		c.Tokens += tokens(len(name) + len(tool["description"].Str) + len(tool["input_schema"].Raw))
		if err := c.extend(path, "tool", tool); err != nil {
			return err
		}
	}
	return nil
}

func checkSchema(path string, schema gjson.Result) error {
	if _, ok := validSchemas.Load(schema.Raw); ok {
		return nil
	}
	if schema.Get("type").Str != "object" {
		return invalid(path+".type", `must be "object"`)
	}
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		if schema.Get(keyword).Exists() {
			return invalid(path, "%s is not supported at the top level", keyword)
		}
	}
	for name := range schema.Get("properties").Map() {
		if !propertyName.MatchString(name) {
			return invalid(path+".properties", "keys must match %s", propertyName)
		}
	}
	// The API's own schema lets these two be null.
	value, _ := schema.Value().(map[string]any)
	maps.DeleteFunc(value, func(key string, v any) bool { return v == nil && among(key, "properties required") })
	if err := metaSchema().Validate(value); err != nil {
		return invalid(path, "not a valid draft 2020-12 schema: %v", err)
	}
	validSchemas.Store(strings.Clone(schema.Raw), true)
	return nil
}
