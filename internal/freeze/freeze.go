// Package freeze turns a tree of plain values into bytes and back, unexported
// fields and all, so that no field can be forgotten.
//
// The bytes are for a cache, and no format: they begin with a hash of the type's
// shape, and a program whose type differs refuses them. A field tagged
// `freeze:"-"` is left alone. Two pointers to one value come back as two values.
package freeze

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"
)

// errUnfit means that bytes are damaged, or are of another type.
var errUnfit = errors.New("the bytes are not of this type")

// Encode returns the bytes of what p points to. It panics on a kind that is not
// plain data, such as a function or an interface.
func Encode[T any](p *T) []byte { return encode(shape[T](), reflect.ValueOf(p).Elem()) }

// Decode sets what p points to. After an error it may be set in part.
func Decode[T any](data []byte, p *T) error {
	data, fits := bytes.CutPrefix(data, shape[T]())
	if d := (decoder{data: data}); fits {
		d.decode(reflect.ValueOf(p).Elem(), 0)
		if !d.failed && len(d.data) == 0 {
			return nil
		}
	}
	return errUnfit
}

func shape[T any]() []byte {
	hash, seen := sha256.New(), map[reflect.Type]bool{reflect.TypeFor[time.Time](): true}
	var describe func(t reflect.Type)
	describe = func(t reflect.Type) {
		fmt.Fprintln(hash, t, t.Kind())
		if seen[t] {
			return
		}
		switch seen[t] = true; t.Kind() {
		case reflect.Struct:
			for f := range t.Fields() {
				fmt.Fprintln(hash, f.Name, f.Tag)
				if kept(f) {
					describe(f.Type)
				}
			}
		case reflect.Map:
			describe(t.Key())
			describe(t.Elem())
		case reflect.Pointer, reflect.Slice:
			describe(t.Elem())
		}
	}
	describe(reflect.TypeFor[T]())
	return hash.Sum(nil)[:16]
}

func kept(f reflect.StructField) bool { return f.Tag != `freeze:"-"` }

// fields yields an addressable struct's fields, as if they were exported.
func fields(v reflect.Value, fn func(reflect.Value)) {
	for f, field := range v.Fields() {
		if kept(f) {
			fn(reflect.NewAt(f.Type, field.Addr().UnsafePointer()).Elem())
		}
	}
}

func addressable(v reflect.Value) reflect.Value {
	p := reflect.New(v.Type()).Elem()
	p.Set(v)
	return p
}

// encode appends a value. Every one begins with a number, which is 0 for a zero
// value and then all there is.
func encode(b []byte, v reflect.Value) []byte {
	number := func(n int) []byte { return binary.AppendUvarint(b, uint64(n)) }
	if v.IsZero() {
		return number(0)
	}
	switch v.Kind() {
	case reflect.Bool:
		return number(1)
	case reflect.Int, reflect.Int64:
		return binary.AppendUvarint(b, uint64(v.Int()))
	case reflect.Float64:
		return binary.AppendUvarint(b, math.Float64bits(v.Float()))
	case reflect.String:
		return append(number(v.Len()+1), v.String()...)
	case reflect.Pointer:
		return encode(number(1), v.Elem())
	case reflect.Slice:
		b = number(v.Len() + 1)
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return append(b, v.Bytes()...)
		}
		for i := range v.Len() {
			b = encode(b, v.Index(i))
		}
	case reflect.Map:
		b = number(v.Len() + 1)
		for key, value := range v.Seq2() {
			b = encode(encode(b, addressable(key)), addressable(value))
		}
	case reflect.Struct:
		if t, ok := reflect.TypeAssert[*time.Time](v.Addr()); ok {
			return binary.AppendUvarint(binary.AppendUvarint(number(1), uint64(t.Unix())), uint64(t.Nanosecond()))
		}
		b = number(1)
		fields(v, func(field reflect.Value) { b = encode(b, field) })
	default:
		panic("freeze: a " + v.Type().String() + " is not plain data")
	}
	return b
}

const maxDepth = 1000

type decoder struct {
	data   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.data)
	if size <= 0 {
		d.data = nil
		d.failed = true
		return 0
	}
	d.data = d.data[size:]
	return n
}

// length bounds a count by the bytes left, of which each item takes at least one.
func (d *decoder) length(n uint64) int {
	if n-1 > uint64(len(d.data)) {
		d.data = nil
		d.failed = true
		return 0
	}
	return int(n - 1)
}

func (d *decoder) bytes(n uint64) (taken []byte) {
	size := d.length(n)
	taken = d.data[:size]
	d.data = d.data[size:]
	return taken
}

func (d *decoder) decode(v reflect.Value, depth int) {
	n := d.number()
	d.failed = d.failed || depth > maxDepth
	if d.failed {
		return
	}
	switch {
	case n != 0:
		d.fill(v, n, func(inner reflect.Value) { d.decode(inner, depth+1) })
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		fields(v, reflect.Value.SetZero)
	default:
		v.SetZero()
	}
}

func (d *decoder) fill(v reflect.Value, n uint64, next func(reflect.Value)) {
	switch t := v.Type(); v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(n))
	case reflect.Float64:
		v.SetFloat(math.Float64frombits(n))
	case reflect.String:
		v.SetString(string(d.bytes(n)))
	case reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		next(v.Elem())
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			v.SetBytes(append([]byte{}, d.bytes(n)...))
			return
		}
		size := d.length(n)
		v.Set(reflect.MakeSlice(t, size, size))
		for i := range size {
			next(v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range d.length(n) {
			key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			next(key)
			next(value)
			v.SetMapIndex(key, value)
		}
	case reflect.Struct:
		if at, ok := reflect.TypeAssert[*time.Time](v.Addr()); ok {
			*at = time.Unix(int64(d.number()), int64(d.number())).UTC()
			return
		}
		fields(v, next)
	default:
		d.failed = true
	}
}
