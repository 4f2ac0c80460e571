package wire

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// A rule is what a field's `is` tag demands, as in `is:"required,max=256"`.
type rule struct {
	required bool
	sent     bool     // required in a request, and optional in stored JSON
	notNull  bool     // for an Opt that cannot be cleared
	secret   bool     // no error may repeat any part of the text
	min, max int      // of characters, items, keys or a number; 0 for none
	oneOf    []string // the values allowed, as a|b
	alias    []string // another spelling of a value and then that value, as other>value
	only     []string // the variants of a union that have this field
}

type field struct {
	name  string
	index []int
	rule
}

var fieldCache sync.Map // reflect.Type to []field

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields = append(fields, field{name, f.Index, parseRule(f.Tag.Get("is"))})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func parseRule(tag string) rule {
	var r rule
	for part := range strings.SplitSeq(tag, ",") {
		key, value, _ := strings.Cut(part, "=")
		switch key {
		case "":
		case "required":
			r.required = true
		case "sent":
			r.sent = true
		case "notnull":
			r.notNull = true
		case "secret":
			r.secret = true
		case "min":
			r.min, _ = strconv.Atoi(value)
		case "max":
			r.max, _ = strconv.Atoi(value)
		case "oneof":
			r.oneOf = strings.Split(value, "|")
		case "alias":
			r.alias = strings.Split(value, ">")
		case "only":
			r.only = strings.Split(value, "|")
		default:
			panic("unknown rule in the tag " + tag)
		}
	}
	return r
}

func (r rule) checkText(s string) error {
	switch {
	case r.secret && strings.ContainsFunc(s, func(c rune) bool { return c < ' ' || c == 0x7f }):
		return Invalid("", "must not hold a line break or another control character")
	case r.oneOf != nil && !slices.Contains(r.oneOf, s):
		return Invalid("", "must be %s, not %s", strings.Join(r.oneOf, " or "), Quote(s))
	}
	return r.checkSize(utf8.RuneCountInString(s), " characters")
}

func (r rule) checkSize(n int, unit string) error {
	switch {
	case r.min == 1 && n == 0 && unit != "":
		return Invalid("", "must not be empty")
	case r.min > 0 && n < r.min:
		return Invalid("", "must be at least %d%s", r.min, unit)
	case r.max > 0 && n > r.max:
		return Invalid("", "exceeds the limit of %d%s", r.max, unit)
	}
	return nil
}

// HoldsSecret reports whether a decoded body has a value in a secret field.
func HoldsSecret(body any) bool { return holdsSecret(reflect.ValueOf(body)) }

func holdsSecret(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer:
		return holdsSecret(v.Elem())
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			if holdsSecret(v.Index(i)) {
				return true
			}
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if parseRule(f.Tag.Get("is")).secret && !value.IsZero() || holdsSecret(value) {
				return true
			}
		}
	}
	return false
}
