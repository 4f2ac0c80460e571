package apispec

// tighten rewrites every schema under node so that it allows no unlisted field.
func tighten(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			tighten(item)
		}
	case object:
		for key, value := range node {
			if key != "properties" {
				tighten(value)
				continue
			}
			// These keys are the names of fields, whatever keyword they look like.
			for _, schema := range child(node, key) {
				tighten(schema)
			}
		}
		if node["properties"] != nil && node["additionalProperties"] == nil {
			node["additionalProperties"] = false
		}
		discriminate(node)
	}
}

// discriminate makes a tagged union try only the variant that its tag names, so
// that a failure gives one reason and not one for each of forty event types.
func discriminate(schema object) {
	variants, _ := schema["oneOf"].([]any)
	tag, _ := child(schema, "discriminator")["propertyName"].(string)
	mapping := child(schema["discriminator"], "mapping")
	if len(mapping) == 0 || len(mapping) != len(variants) || schema["properties"] != nil || schema["allOf"] != nil {
		return
	}
	var names, cases []any
	for name, ref := range mapping {
		names = append(names, name)
		cases = append(cases, object{
			"if":   object{"properties": object{tag: object{"const": name}}},
			"then": object{"$ref": ref},
		})
	}
	delete(schema, "oneOf")
	schema["type"] = "object"
	schema["required"] = []any{tag}
	schema["properties"] = object{tag: object{"enum": names}}
	schema["allOf"] = cases
}
