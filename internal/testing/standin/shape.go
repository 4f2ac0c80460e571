package standin

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A shape lists the fields that an object may have, as "name:type". A "!" after
// the type makes the field required, and "|" separates alternatives.
type shape map[string]field

type field struct {
	types    []string
	required bool
}

func shapeOf(spec string) shape {
	s := shape{}
	for entry := range strings.FieldsSeq(spec) {
		name, types, _ := strings.Cut(entry, ":")
		types, required := strings.CutSuffix(types, "!")
		s[name] = field{strings.Split(types, "|"), required}
	}
	return s
}

// fields holds an object's values by name.
type fields map[string]gjson.Result

// read returns the fields of v, if it has this shape.
func (s shape) read(path string, v gjson.Result) (f fields, err error) {
	if !v.IsObject() {
		return nil, invalid(path, "must be an object")
	}
	f = fields{}
	v.ForEach(func(key, value gjson.Result) bool {
		if want, ok := s[key.Str]; !ok {
			err = invalid(path+"."+key.Str, "extra fields are not permitted")
		} else if !slices.Contains(want.types, typeOf(value)) {
			err = invalid(path+"."+key.Str, "must be of type %s", strings.Join(want.types, " or "))
		} else if f[key.Str].Exists() {
			err = invalid(path+"."+key.Str, "appears twice")
		}
		f[key.Str] = value
		return err == nil
	})
	if err != nil {
		return nil, err
	}
	for name, want := range s {
		if want.required && !f[name].Exists() {
			return nil, invalid(path+"."+name, "field required")
		}
	}
	return f, nil
}

func typeOf(v gjson.Result) string {
	switch {
	case v.IsObject():
		return "object"
	case v.IsArray():
		return "array"
	case v.IsBool():
		return "bool"
	case v.Type == gjson.String:
		return "string"
	case v.Type == gjson.Number:
		return "number"
	}
	return "null"
}

// among reports whether word is in a list separated by spaces.
func among(word, list string) bool {
	for w := range strings.FieldsSeq(list) {
		if w == word {
			return true
		}
	}
	return false
}
