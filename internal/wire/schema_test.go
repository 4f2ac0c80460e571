package wire_test

import (
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func TestASchemaIsRefusedIfAModelWouldRefuseIt(t *testing.T) {
	for fields, path := range map[string]string{
		`"properties":null,"required":null`:                                      "",
		`"properties":{"a.b":{"anyOf":[{"type":["string","null"]},true],"x":1}}`: "",
		`"properties":{"type":{"properties":{"a b":{"default":{"type":1}}}}}`:    "",
		`"oneOf":[{}]`:                                        "oneOf",
		`"properties":{"a b":{}}`:                             "properties",
		`"properties":{"a":{"type":"strng"}}`:                 "properties.a.type",
		`"properties":{"a":"string"}`:                         "properties.a",
		`"properties":{"a":{"required":true}}`:                "properties.a.required",
		`"properties":{"a":{"items":[{}]}}`:                   "properties.a.items",
		`"$defs":{"a":{"allOf":[{"exclusiveMinimum":true}]}}`: "$defs.a.allOf[0].exclusiveMinimum",
		`"required":["a","a"]`:                                "required",
	} {
		schema := `{"type":"object",` + fields + `}`
		err := wire.Decode([]byte(`{"type":"custom","name":"t","description":"d","input_schema":`+schema+`}`), new(session.Tool))
		if (err == nil) != (path == "") || err != nil && !strings.HasPrefix(err.Error(), "input_schema."+path+": ") {
			t.Errorf("%s: got %v, want the path %q", fields, err, path)
		}
		request := &model.Request{Tools: []model.Tool{{Name: "t", InputSchema: []byte(schema)}}, Messages: []model.Message{{Role: model.User}}}
		request.Messages[0].Content = append(request.Messages[0].Content, wire.JSON(model.TextBlock("hi")))
		if _, verdict := (standin.Rules{}).CheckRequest(request); (verdict == nil) != (err == nil) {
			t.Errorf("%s: the stand-in says %v", fields, verdict)
		}
	}
}
