package toolschema

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// An object is a JSON object that keeps its order, since models write a tool's
// parameters in the order of its schema.
type object struct {
	keys   []string
	values map[string]string // encoded
}

// objectOf returns an empty object for any other kind of value.
func objectOf(value gjson.Result) *object {
	o := &object{values: map[string]string{}}
	if value.IsObject() {
		for key, member := range value.ForEach {
			o.set(key.Str, member.Raw)
		}
	}
	return o
}

func newObject() *object { return objectOf(gjson.Result{}) }

func (o *object) has(key string) bool { return o.values[key] != "" }

func (o *object) get(key string) gjson.Result { return gjson.Parse(o.values[key]) }

func (o *object) set(key, encoded string) {
	if !o.has(key) {
		o.keys = append(o.keys, key)
	}
	o.values[key] = encoded
}

// take removes a member and returns its value.
func (o *object) take(key string) gjson.Result {
	value := o.get(key)
	if o.has(key) {
		o.keys = slices.DeleteFunc(o.keys, func(k string) bool { return k == key })
		delete(o.values, key)
	}
	return value
}

// merge adds the members of other that o lacks, and joins their properties.
func (o *object) merge(other *object) {
	for _, key := range other.keys {
		if !o.has(key) {
			o.set(key, other.values[key])
		} else if key == "properties" {
			properties := objectOf(o.get(key))
			for name, schema := range other.get(key).ForEach {
				if !properties.has(name.Str) {
					properties.set(name.Str, schema.Raw)
				}
			}
			o.set(key, properties.String())
		}
	}
}

// note adds to a schema's description the keywords that were taken out of it.
func (o *object) note(removed *object) {
	if len(removed.keys) > 0 {
		o.set("description", quote(strings.TrimSpace(o.get("description").Str+" Also: "+removed.String())))
	}
}

// String encodes the object.
func (o *object) String() string {
	members := make([]string, len(o.keys))
	for i, key := range o.keys {
		members[i] = quote(key) + ":" + o.values[key]
	}
	return "{" + strings.Join(members, ",") + "}"
}

func list(encoded []string) string { return "[" + strings.Join(encoded, ",") + "]" }

func quote(text string) string {
	data, _ := json.Marshal(text) // any string can be encoded
	return string(data)
}
