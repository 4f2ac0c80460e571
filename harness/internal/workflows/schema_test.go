package workflows

import (
	"fmt"
	"strings"
	"testing"
)

var checks = []struct{ schema, value, problem string }{
	{`{"type":"array","items":{"type":"integer"}}`, `[1,2]`, ""},
	{`{"type":"array","items":{"type":"integer"}}`, `[1,"2"]`, "integer"},
	{`{"type":"null"}`, `null`, ""},
	{`{"$schema":"http://json-schema.org/draft-04/schema#","required":["a"]}`, `{}`, "required"},
	{`{"properties":{"pattern":{"pattern":"^a+$"},"$ref":{"type":"string"}}}`, `{"pattern":"b"}`, "does not match"},
	{`{"type":"number"}`, `1e999999`, "1e999999"},
	{`{"properties":{"a":null},"anyOf":[null]}`, `{"a":1}`, "nil"},
	{`{"multipleOf":0}`, `1`, "multiple"},
	{`{"uniqueItems":true,"contains":{"const":null}}`, `[null,{"a":[1]},{"a":[1]}]`, "uniqueItems"},
	{`{"type":"strings"}`, `"a"`, "strings"},
	{`true`, `1`, "JSON object"},
	{`{"$ref":"https://example.com/schema"}`, `1`, "no $ref"},
	{`{"allOf":[{"$REF":"#"}]}`, `1`, "no $ref"},
	{`{"pattern":"(a?){1000}"}`, `"a"`, "patterns"},
	{`{"patternProperties":{"(":{}}}`, `{}`, "missing closing"},
	{`{"enum":[` + strings.Repeat("1,", 500) + `1]}`, `1`, "500 values"},
	{`{"items":{"enum":[` + strings.Repeat("1,", 400) + `1]}}`, `[` + strings.Repeat("1,", 2000) + `1]`, "in a file"},
}

func TestCheck(t *testing.T) {
	for _, c := range checks {
		err := Check([]byte(c.schema), []byte(c.value))
		if (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%.80s against %.80s: got %v, want %q", c.value, c.schema, err, c.problem)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for _, c := range checks {
		f.Add(c.schema, c.value)
	}
	f.Fuzz(func(t *testing.T, schema, value string) {
		if err := Check([]byte(schema), []byte(value)); err != nil && len(err.Error()) > 2*maxError {
			t.Errorf("an error of %d bytes", len(err.Error()))
		}
	})
}
