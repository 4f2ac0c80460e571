package toolschema

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/model"
)

func adapted(schema string, level Level) string {
	return string(Adapt([]model.Tool{{InputSchema: json.RawMessage(schema)}}, level)[0].InputSchema)
}

func withProperty(schema string) string {
	return `{"type":"object","properties":{"p":` + schema + `},"$defs":{"id":{"type":"integer"},"tree":{"properties":{"kid":{"$ref":"#/$defs/tree"}}}}}`
}

var properties = []struct {
	level        Level
	schema, want string
}{
	{Mended, `{"type":"array"}`, `{"type":"array","items":{}}`},
	{Mended, `{"anyOf":[{"type":["array","null"]},true]}`, `{"anyOf":[{"type":["array","null"],"items":{}},{}]}`},
	{Mended, `{"type":"array","items":[{"type":"number"}]}`, `{"type":"array","prefixItems":[{"type":"number"}],"items":{}}`},
	{Mended, `{"minimum":0,"exclusiveMinimum":true,"required":true}`, `{"exclusiveMinimum":0}`},
	{Mended, `{"properties":{"z":{},"type":{},"items":{}},"default":{"type":"array"}}`, `{"properties":{"z":{},"type":{},"items":{}},"default":{"type":"array"}}`},
	{Simplified, `{"type":"array"}`, `{"type":"array","items":{"type":"string"}}`},
	{Simplified, `{"$ref":"#/$defs/id","description":"Whose"}`, `{"type":"integer","description":"Whose"}`},
	{Simplified, `{"$ref":"#/$defs/tree"}`, `{"type":"object","properties":{"kid":{"type":"object"}}}`},
	{Simplified, `{"anyOf":[{"const":"a"},{"type":"null"}],"description":"Which"}`, `{"type":"string","description":"Which","enum":["a"]}`},
	{Simplified, `{"type":["string","integer"]}`, `{"anyOf":[{"type":"string"},{"type":"integer"}]}`},
	{Simplified, `{"enum":[1,2],"title":"Level"}`, `{"type":"number","description":"Also: {\"enum\":[1,2]}"}`},
	{Simplified, `{"properties":{"a":{"type":"string"}},"required":["a","gone"]}`, `{"type":"object","properties":{"a":{"type":"string"}},"required":["a"]}`},
}

func TestPropertiesAreAdapted(t *testing.T) {
	for _, c := range properties {
		if got := gjson.Get(adapted(withProperty(c.schema), c.level), "properties.p").Raw; got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.schema, got, c.want)
		}
	}
}

func TestAlternativesAtTheRootAreOfferedTogether(t *testing.T) {
	got := gjson.Parse(adapted(`{"oneOf":[{"properties":{"id":{}},"required":["id"]},{"$ref":"#/$defs/a"}],"$defs":{"a":{"properties":{"url":{}}}}}`, Mended))
	if got.Get("oneOf").Exists() || got.Get("properties").Raw != `{"id":{},"url":{}}` || !strings.Contains(got.Get("description").Str, "oneOf") {
		t.Errorf("got %s", got.Raw)
	}
}

func anySchema(depth int) *rapid.Generator[string] {
	leaves := rapid.SampledFrom([]string{`true`, `{"type":"array"}`, `{"type":"integer","minimum":1}`, `{"type":["string","null"]}`, `{"$ref":"#/$defs/tree"}`})
	if depth == 0 {
		return leaves
	}
	return rapid.OneOf(leaves, rapid.Custom(func(t *rapid.T) string {
		form := rapid.SampledFrom([]string{`{"type":"array","items":%s}`, `{"properties":{"p":%s},"required":["p"]}`, `{"anyOf":[%s,{"type":"string"}]}`})
		return fmt.Sprintf(form.Draw(t, "form"), anySchema(depth-1).Draw(t, "inner"))
	}))
}

func TestMendingKeepsWhatASchemaAllows(t *testing.T) {
	allows := func(rt *rapid.T, schema, input string) bool {
		compiler := jsonschema.NewCompiler()
		if err := compiler.AddResource("tool.json", gjson.Parse(schema).Value()); err != nil {
			rt.Fatal(err)
		}
		return compiler.MustCompile("tool.json").Validate(gjson.Parse(input).Value()) == nil
	}
	inputs := rapid.SampledFrom([]string{`0`, `2`, `"a"`, `null`, `[]`, `[2]`, `[["a"]]`, `{}`, `{"p":[0]}`, `{"p":{"p":2}}`})
	rapid.Check(t, func(rt *rapid.T) {
		schema := withProperty(anySchema(3).Draw(rt, "schema"))
		input := `{"p":` + inputs.Draw(rt, "input") + `}`
		if mended := adapted(schema, Mended); allows(rt, schema, input) != allows(rt, mended, input) {
			rt.Fatalf("%s became %s", schema, mended)
		}
	})
}

func TestReferencesThatMultiplyStayBounded(t *testing.T) {
	var defs []string
	for i := range 30 {
		defs = append(defs, fmt.Sprintf(`"d%d":{"properties":{"a":{"$ref":"#/$defs/d%[2]d"},"b":{"$ref":"#/$defs/d%[2]d"}}}`, i, i+1))
	}
	if got := adapted(`{"$ref":"#/$defs/d0","$defs":{`+strings.Join(defs, ",")+`}}`, Simplified); len(got) > 4*maxInlined || !gjson.Valid(got) {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestARefusalNamesWhatToDisable(t *testing.T) {
	tools := []model.Tool{{Name: "bash"}, {Name: "mcp__git__log"}, {Name: "weather"}}
	for message, want := range map[string]string{
		"Invalid schema for function 'weather': bad":                                  "the tool weather: disable it",
		"* GenerateContentRequest.tools[0].function_declarations[1].parameters: bad":  "the tool log of the MCP server git",
		"Unable to submit request because `weather` functionDeclaration has no type":  "the tool weather",
		"Invalid 'tools': array too long. Expected an array with maximum length 128.": "does not take 3 tools: disable some of them (of the MCP servers, git has 1)",
		"JSON schema conversion failed":                                               "does not say which",
		"Invalid 'messages[1].content'":                                               "",
	} {
		advice, ok := Explain(message, tools, func(name string) string { return name })
		if ok != (want != "") || !strings.Contains(advice, want) {
			t.Errorf("%s: got %q, %t", message, advice, ok)
		}
	}
}

func FuzzAdapt(f *testing.F) {
	for _, c := range properties {
		f.Add(withProperty(c.schema))
	}
	f.Fuzz(func(t *testing.T, schema string) {
		if !json.Valid([]byte(schema)) {
			return
		}
		for _, level := range []Level{Mended, Simplified} {
			if got := adapted(schema, level); !json.Valid([]byte(got)) {
				t.Errorf("level %d gives %s", level, got)
			}
		}
	})
}

func BenchmarkSimplify(b *testing.B) {
	for _, n := range []int{100, 1000} {
		var members []string
		for i := range n {
			members = append(members, fmt.Sprintf(`"p%d":{"type":["array","null"],"maxItems":3}`, i))
		}
		schema := `{"properties":{` + strings.Join(members, ",") + `}}`
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				adapted(schema, Simplified)
			}
		})
	}
}
