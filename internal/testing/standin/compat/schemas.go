package compat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	maxTools            = 128
	maxAzureDescription = 1024
)

// geminiKeywords holds the fields of Gemini's Schema, a part of OpenAPI 3.0's.
var geminiKeywords = strings.Fields(`type format title description nullable enum maxItems minItems properties required
	minProperties maxProperties minLength maxLength pattern example anyOf propertyOrdering default items minimum maximum`)

func (s Service) checkTools(tools []gjson.Result) error {
	if len(tools) > maxTools && (s == OpenAI || s == Azure) {
		return refuse("Invalid 'tools': array too long. Expected an array with maximum length %d, but got an array with length %d instead.", maxTools, len(tools))
	}
	for i, tool := range tools {
		if function := tool.Get("function"); function.Exists() {
			tool = function
		}
		schema := tool.Get("parameters")
		var err error
		switch s {
		case OpenAI:
			err = checkOpenAISchema(tool.Get("name").Str, schema)
		case Azure:
			if utf8.RuneCountInString(tool.Get("description").Str) > maxAzureDescription {
				err = refuse("Invalid 'tools[%d].function.description': string too long. Expected a string with maximum length %d.", i, maxAzureDescription)
			}
			err = cmp.Or(err, checkOpenAISchema(tool.Get("name").Str, schema))
		case Gemini:
			err = walk(schema, fmt.Sprintf("GenerateContentRequest.tools[0].function_declarations[%d].parameters", i), checkGeminiSchema)
		case Ollama:
			err = walk(schema, "", checkOllamaSchema)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// walk checks a schema and each one within it.
func walk(schema gjson.Result, path string, check func(schema gjson.Result, path string) error) error {
	err := check(schema, path)
	for name, inner := range schema.Get("properties").ForEach {
		err = cmp.Or(err, walk(inner, path+".properties["+name.Str+"]", check))
	}
	for i, inner := range schema.Get("anyOf").Array() {
		err = cmp.Or(err, walk(inner, fmt.Sprintf("%s.any_of[%d]", path, i), check))
	}
	if items := schema.Get("items"); items.IsObject() {
		err = cmp.Or(err, walk(items, path+".items", check))
	}
	return err
}

func checkOpenAISchema(name string, root gjson.Result) error {
	for _, keyword := range []string{"oneOf", "anyOf", "allOf", "enum", "not"} {
		if root.Get(keyword).Exists() {
			return refuse("Invalid schema for function '%s': schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.", name)
		}
	}
	return walk(root, "", func(schema gjson.Result, path string) error {
		if strings.Contains(schema.Get("type").Raw, "array") && !schema.Get("items").IsObject() {
			return refuse("Invalid schema for function '%s': In context=(%s), array schema missing items.", name, path)
		}
		return nil
	})
}

func checkGeminiSchema(schema gjson.Result, path string) error {
	for keyword := range schema.ForEach {
		if !slices.Contains(geminiKeywords, keyword.Str) {
			return refuse("Invalid JSON payload received. Unknown name %q at '%s': Cannot find field.", keyword.Str, path)
		}
	}
	kind := schema.Get("type").Str
	switch {
	case kind == "" && !schema.Get("anyOf").Exists():
		return refuse("* %s: schema didn't specify the schema type field.", path)
	case kind == "array" && !schema.Get("items").IsObject():
		return refuse("* %s.items: missing field.", path)
	case kind != "string" && schema.Get("enum").Exists():
		return refuse("* %s.enum: only allowed for STRING type", path)
	case kind != "object" && schema.Get("properties").Exists():
		return refuse("* %s.properties: only allowed for OBJECT type", path)
	}
	return nil
}

// checkOllamaSchema refuses what does not fit the structs that Ollama decodes into.
func checkOllamaSchema(schema gjson.Result, _ string) error {
	if schema.IsBool() || schema.Get("required").IsBool() {
		return refuse("json: cannot unmarshal bool into Go struct field ToolFunctionParameters.tools.function.parameters.properties of type api.ToolProperty")
	}
	return nil
}
