package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Opt is a field of an update, which may be absent, null or a value.
type Opt[T any] struct {
	Set, Null bool
	Value     T
}

func (o *Opt[T]) mark(null bool) reflect.Value {
	o.Set = true
	o.Null = null
	return reflect.ValueOf(&o.Value).Elem()
}

// assign stores the value, or the zero value for null, unless it is absent.
func (o Opt[T]) assign(to *T) {
	if o.Set {
		*to = o.Value
	}
}

type optional interface{ mark(null bool) reflect.Value }

// A decoder fills Go values from JSON, by the rules in their tags. The zero decoder
// is the one for requests.
type decoder struct {
	// stored is for JSON that a server wrote, perhaps of another version. Unknown
	// fields are dropped, and not refused.
	stored bool

	// unbounded lifts the upper limits on sizes.
	unbounded bool
}

// quotedChar finds the character that a syntax error quotes. It may be part of a secret.
var quotedChar = regexp.MustCompile(`^(invalid character) '(\\'|[^']+)'`)

// Decode parses a request body into the struct that v points to. It refuses
// whatever the struct's tags do not allow (see [rule]), with a [FieldError].
func Decode(data []byte, v any) error {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if len(bytes.TrimSpace(data)) == 0 {
		data = []byte("{}")
	}
	if TooDeep(data) {
		return Invalid("", "the body nests deeper than the limit of %d levels", MaxDepth)
	}
	if !json.Valid(data) {
		syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage)))
		return Invalid("", "the body is not valid JSON: %s, at byte %d", quotedChar.ReplaceAllString(syntax.Error(), "$1"), syntax.Offset)
	}
	body := gjson.ParseBytes(Clean(data))
	if !body.IsObject() {
		return Invalid("", "the body must be a JSON object, not %s", kindOf(body))
	}
	return decoder{}.decodeValue(body, reflect.ValueOf(v).Elem(), rule{})
}

func (d decoder) decodeValue(in gjson.Result, out reflect.Value, r rule) error {
	if d.unbounded {
		r.max = 0
	}
	null := in.Type == gjson.Null
	switch target := out.Addr().Interface().(type) {
	case optional:
		if null && r.notNull {
			return Invalid("", "cannot be null; leave it out to keep the present value")
		}
		out = target.mark(null)
		if null {
			return nil
		}
		return d.decodeValue(in, out, r)
	case *json.RawMessage:
		if !in.IsObject() {
			return mismatch("an object", in)
		}
		*target = JSON(json.RawMessage(in.Raw))
		return nil
	case *AnyJSON:
		*target = AnyJSON(JSON(json.RawMessage(in.Raw)))
		return nil
	case *Time:
		t, err := time.Parse(time.RFC3339, in.Str)
		if err != nil || t.UTC().Year() > 9999 {
			return Invalid("", "must be a time such as 2030-01-31T09:00:00Z")
		}
		target.Time = t
		return nil
	case *[]model.Block:
		return d.decodeBlocks(in, target)
	case *session.Agent, *Surroundings:
		// No request has these shapes. The type that holds an agent checks it.
		if err := json.Unmarshal([]byte(in.Raw), target); err != nil {
			return Invalid("", "%.200s", err)
		}
		return nil
	}
	if in.Type == gjson.String && out.Kind() == reflect.Struct {
		if object := longhand(out.Addr().Interface(), in.Str); object != nil {
			in = gjson.ParseBytes(JSON(object))
		}
	}

	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		return d.decodeValue(in, out.Elem(), r)
	case reflect.Struct:
		return d.decodeStruct(in, out)
	case reflect.Slice:
		return d.decodeList(in, out, r)
	case reflect.Map:
		return d.decodeMap(in, out, r)
	case reflect.String:
		if in.Type == gjson.Number && r.secret {
			return Invalid("", "must be a string, not a number")
		}
		if in.Type != gjson.String {
			return mismatch("a string", in)
		}
		text := in.Str
		if r.alias != nil && text == r.alias[0] {
			text = r.alias[1]
		}
		out.SetString(text)
		return r.checkText(text)
	case reflect.Bool:
		if !in.IsBool() {
			return mismatch("true or false", in)
		}
		out.SetBool(in.Bool())
		return nil
	case reflect.Float64:
		if in.Type != gjson.Number || math.IsInf(in.Num, 0) {
			return mismatch("a number", in)
		}
		out.SetFloat(in.Num)
		return nil
	default:
		bits := 32
		if out.Kind() == reflect.Int64 {
			bits = 64
		}
		n, err := strconv.ParseInt(in.Raw, 10, bits)
		if err != nil {
			return mismatch(fmt.Sprintf("a whole number that fits %d bits", bits), in)
		}
		out.SetInt(n)
		return r.checkSize(int(n), "")
	}
}

func (d decoder) decodeList(in gjson.Result, out reflect.Value, r rule) error {
	if !in.IsArray() {
		return mismatch("an array", in)
	}
	// Counting first refuses a huge list before it costs memory.
	n := int(in.Get("#").Int())
	if err := r.checkSize(n, " items"); err != nil {
		return err
	}
	out.Set(reflect.MakeSlice(out.Type(), n, n))
	for i, item := range in.Array() {
		if err := d.decodeValue(item, out.Index(i), rule{}); err != nil {
			return Within(fmt.Sprintf("[%d]", i), err)
		}
	}
	return nil
}

// decodeBlocks checks the content of a stored event by the rules for content that a client
// sends. It lifts a request's size limits, because tools write content too.
func (d decoder) decodeBlocks(in gjson.Result, out *[]model.Block) error {
	var blocks []InputBlock
	d.unbounded = true
	err := d.decodeValue(in, reflect.ValueOf(&blocks).Elem(), rule{})
	*out = Blocks(blocks)
	return err
}

func (d decoder) decodeMap(in gjson.Result, out reflect.Value, r rule) error {
	if !in.IsObject() {
		return mismatch("an object", in)
	}
	out.Set(reflect.MakeMap(out.Type()))
	for key, item := range in.ForEach {
		value := reflect.New(out.Type().Elem()).Elem()
		if err := d.decodeValue(item, value, rule{}); err != nil {
			return Within("["+Quote(key.Str)+"]", err)
		}
		out.SetMapIndex(reflect.ValueOf(key.Str), value)
		if err := r.checkSize(out.Len(), " keys"); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) decodeStruct(in gjson.Result, out reflect.Value) error {
	if !in.IsObject() {
		return mismatch("an object", in)
	}
	fields := fieldsOf(out.Type())

	// A union's first field says which of the others apply.
	variant := ""
	if len(fields) > 0 && fields[0].required && fields[0].oneOf != nil {
		first := fields[0]
		if err := d.decodeField(first, in.Get(first.name), out); err != nil {
			return err
		}
		variant = out.FieldByIndex(first.index).String()
	}
	fields = slices.DeleteFunc(slices.Clone(fields), func(f field) bool {
		return f.only != nil && !slices.Contains(f.only, variant)
	})

	given := make([]gjson.Result, len(fields))
	for key, value := range in.ForEach {
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == key.Str })
		if i < 0 && d.stored {
			continue
		}
		if i < 0 {
			return Invalid("", "unknown field %s; known fields: %s", Quote(key.Str), names(fields))
		}
		if given[i].Exists() {
			return Invalid(key.Str, "appears twice")
		}
		given[i] = value
	}
	for i, f := range fields {
		if err := d.decodeField(f, given[i], out); err != nil {
			return err
		}
	}
	return finish(out.Addr().Interface())
}

func (d decoder) decodeField(f field, in gjson.Result, parent reflect.Value) error {
	out := parent.FieldByIndex(f.index)
	_, keepsNull := reflect.TypeAssert[optional](out.Addr())
	switch null := in.Type == gjson.Null; {
	case null && (f.required || f.sent && !d.stored):
		return Invalid(f.name, "is required")
	case !in.Exists(), null && !keepsNull:
		return nil
	}
	return Within(f.name, d.decodeValue(in, out, f.rule))
}

func names(fields []field) string {
	var list []string
	for _, f := range fields {
		list = append(list, f.name)
	}
	return cmp.Or(strings.Join(list, ", "), "none")
}

func mismatch(want string, got gjson.Result) error {
	return Invalid("", "must be %s, not %s", want, kindOf(got))
}

func kindOf(v gjson.Result) string {
	switch {
	case v.IsObject():
		return "an object"
	case v.IsArray():
		return "an array"
	case v.Type == gjson.String:
		return "a string"
	}
	return fmt.Sprintf("%.30s", v.Raw)
}
