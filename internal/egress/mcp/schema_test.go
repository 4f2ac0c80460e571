package mcp

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress/redact"
	"github.com/wakeful/wakeful/internal/wire"
)

var schemas = []struct{ name, schema, want string }{
	{"missing", ``, `{"type":"object","properties":{}}`},
	{"no type", `{"properties":{"z":{},"a":true},"required":["z"]}`, `{"type":"object","properties":{"z":{},"a":true},"required":["z"]}`},
	{"nulls", `{"type":["null","object"],"properties":null,"required":null}`, `{"type":"object","properties":{}}`},
	{
		"$ref",
		`{"$ref":"#/definitions/a~1b","definitions":{"a/b":{"properties":{"next":{"$ref":"#/definitions/a~1b"}}}}}`,
		`{"type":"object","definitions":{"a/b":{"properties":{"next":{"$ref":"#/definitions/a~1b"}}}},"properties":{"next":{"$ref":"#/definitions/a~1b"}}}`,
	},
	{
		"allOf",
		`{"allOf":[{"properties":{"a":{"minimum":1}},"required":["a"]},{"properties":{"b":{},"a":{"maximum":2}},"required":["b","a"]}]}`,
		`{"type":"object","properties":{"a":{"allOf":[{"minimum":1},{"maximum":2}]},"b":{}},"required":["a","b"]}`,
	},
	{
		"oneOf",
		`{"description":"Opens","oneOf":[
			{"description":"A file","properties":{"kind":{"const":"file"},"path":{}},"required":["kind","path"],"additionalProperties":false},
			{"properties":{"kind":{"enum":["url"]},"url":{}},"required":["kind"]}]}`,
		`{"type":"object","description":"Opens\nThe input takes one of these forms:\n- kind = \"file\", path: A file\n- kind = \"url\", url (optional)",` +
			`"properties":{"kind":{"anyOf":[{"const":"file"},{"enum":["url"]}]},"path":{},"url":{}},"required":["kind"]}`,
	},
	{
		"anyOf of requirements",
		`{"type":"object","properties":{"id":{},"name":{}},"anyOf":[{"required":["id"]},{"required":["name"]}]}`,
		`{"type":"object","properties":{"id":{},"name":{}},"description":"The input takes one of these forms:\n- id\n- name"}`,
	},
	{"optional", `{"anyOf":[{"type":"null"},{"properties":{"a":{}},"required":["a"]}]}`, `{"type":"object","properties":{"a":{}},"required":["a"]}`},
	{
		"$ref to a part that moves",
		`{"allOf":[{"properties":{"a":{"type":"string"},"b":{"$ref":"#/allOf/0/properties/a"}}}]}`,
		`{"type":"object","properties":{"a":{"type":"string"},"b":{"$ref":"#/$defs/part1"}},"$defs":{"part1":{"type":"string"}}}`,
	},
	{
		"$ref as data",
		`{"allOf":[{"properties":{"a":{"const":{"$ref":"#/allOf/0"}}}}]}`,
		`{"type":"object","properties":{"a":{"const":{"$ref":"#/allOf/0"}}}}`,
	},
	{
		"older drafts",
		`{"$schema":"http://json-schema.org/draft-04/schema#","properties":{
			"a":{"minimum":0,"exclusiveMinimum":true,"required":true},"b":{"items":[{}],"additionalItems":false}}}`,
		`{"type":"object","properties":{"a":{"exclusiveMinimum":0},"b":{"items":false,"prefixItems":[{}]}},"required":["a"]}`,
	},
	{
		"bad values",
		`{"properties":{"a":{"type":"any","title":null,"maxLength":-1,"anyOf":[],"$id":"#a","dependencies":{"a":1}},"b":"string"},"required":["a","a",1]}`,
		`{"type":"object","properties":{"a":{"dependencies":{}},"b":{}},"required":["a"]}`,
	},
	{
		"odd names",
		`{"properties":{"$top":{"type":"integer"},"q":{}},"required":["$top"]}`,
		`{"type":"object","properties":{"q":{}},"required":["$top"],"patternProperties":{"^\\$top$":{"type":"integer"}}}`,
	},
	{"not a schema", `"object"`, errNotObject.Error()},
	{"no object", `{"oneOf":[{"type":"string"},false]}`, errNotObject.Error()},
	{"remote $ref", `{"$ref":"https://example.com/schema"}`, errBadRef.Error()},
	{"cycle", `{"$ref":"#"}`, errTangled.Error()},
	{"doubling", doubling(40), errTangled.Error()},
	{"deep", strings.Repeat(`{"not":`, 100) + "{}" + strings.Repeat("}", 100), errDeepSchema.Error()},
}

func doubling(levels int) string {
	var defs strings.Builder
	for i := range levels {
		fmt.Fprintf(&defs, `"%d":{"allOf":[{"$ref":"#/$defs/%d"},{"$ref":"#/$defs/%[2]d"}]},`, i, i+1)
	}
	return fmt.Sprintf(`{"$ref":"#/$defs/0","$defs":{%s"%d":{}}}`, &defs, levels)
}

var noSecrets = scrubber{redact.New(nil)}

func TestAdaptSchema(t *testing.T) {
	for _, c := range schemas {
		t.Run(c.name, func(t *testing.T) {
			got, err := adaptSchema(noSecrets.json([]byte(c.schema)))
			if err != nil {
				got = []byte(err.Error())
			}
			equal(t, string(got), c.want)
		})
	}
}

// The library embeds this schema; nothing is fetched.
var metaSchema = sync.OnceValue(func() *jsonschema.Schema {
	return jsonschema.NewCompiler().MustCompile("https://json-schema.org/draft/2020-12/schema")
})

// checkAdapted checks that a schema, if it can be adapted, passes the checks
// for a custom tool and is left alone the next time.
func checkAdapted(raw []byte) error {
	adapted, err := adaptSchema(noSecrets.json(raw))
	if err != nil {
		return nil //nolint:nilerr // dropping a tool is allowed
	}
	if err := metaSchema().Validate(gjson.ParseBytes(adapted).Value()); err != nil {
		return err
	}
	agent := fmt.Appendf(nil, `{"name":"a","model":"m","tools":[{"type":"custom","name":"t","description":"d","input_schema":%s}]}`, adapted)
	if err := wire.Decode(agent, &wire.CreateAgent{}); err != nil && !wire.TooDeep(agent) {
		return err
	}
	if bytes.Contains(adapted, []byte(`"$ref"`)) {
		return nil // one that led nowhere may now lead to something
	}
	if again, err := adaptSchema(adapted); err == nil && !bytes.Equal(again, adapted) {
		return fmt.Errorf("adapted again:\n%s\n%s", adapted, again)
	}
	return nil
}

func FuzzAdaptSchema(f *testing.F) {
	for _, c := range schemas {
		f.Add([]byte(c.schema))
	}
	f.Add([]byte(`{"$ref":"#/properties/a/properties","properties":{"a":{"properties":{"properties":{"b":{"required":true}}}}}}`))
	f.Fuzz(func(t *testing.T, raw []byte) { equal(t, checkAdapted(raw), nil) })
}

func TestAnyMixOfKeywords(t *testing.T) {
	keywords := strings.Fields(`properties oneOf allOf $ref required anyOf type $defs a b[] items additionalItems patternProperties
		description enum const exclusiveMinimum minimum dependencies dependentRequired $id $anchor minLength not`)
	leaves := strings.Fields(`{} "a" true "object" "#/$defs/a" "#/properties/a" "#/oneOf/0" "#/properties" "#" false null -1.5 1e999 ["a","a"]`)
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words []string) string { return words[random.IntN(1+random.IntN(len(words)))] }
	var object func(depth int) string
	object = func(depth int) string {
		var fields []string
		for range random.IntN(5) {
			keyword, value := pick(keywords), pick(leaves)
			if depth > 0 && random.IntN(3) > 0 {
				value = pick([]string{`{"a":%s,"b[]":%s}`, `[%s,%s]`, `%s%.0s`})
				value = fmt.Sprintf(value, object(depth-1), object(depth-1))
			}
			fields = append(fields, fmt.Sprintf("%q:%s", keyword, value))
		}
		return "{" + strings.Join(fields, ",") + "}"
	}
	for range 2000 {
		schema := object(1 + random.IntN(3))
		if err := checkAdapted([]byte(schema)); err != nil {
			t.Fatalf("%s: %v", schema, err)
		}
	}
}
