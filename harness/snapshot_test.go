package harness

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"
)

// CBOR skips a field that is unexported or tagged `json:"-"` without a word, and a
// transcript notices only the fields that it happens to set.
func TestASnapshotHoldsEveryField(t *testing.T) {
	var full state
	fill(reflect.ValueOf(&full).Elem(), map[reflect.Type]int{})
	full.link()

	restored := Program(Recipe{})(Setup{}).(*state) // which has every part
	if err := restored.Restore(full.Snapshot()); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(&full, restored, cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		t.Errorf("a snapshot loses these fields:\n%s", diff)
	}
}

// fill gives everything under v a value that is not zero. A type that contains itself is filled once.
func fill(v reflect.Value, open map[reflect.Type]int) {
	open[v.Type()]++
	defer func() { open[v.Type()]-- }()
	switch {
	case open[v.Type()] > 1:
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1, 2).UTC()))
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		v.SetBytes([]byte("{}"))
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			onlyInRequests := field.Name == "mcpConfigs" // no entry holds it
			if field.Tag.Get("snapshot") != "-" && !onlyInRequests {
				fill(reflect.NewAt(field.Type, unsafe.Pointer(value.UnsafeAddr())).Elem(), open)
			}
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), open)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), open)
	case v.Kind() == reflect.Map:
		key := reflect.New(v.Type().Key()).Elem()
		value := reflect.New(v.Type().Elem()).Elem()
		fill(key, open)
		fill(value, open)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default: // a number, or a kind that this test has yet to learn, at which it panics
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

func TestADamagedSnapshotIsRefused(t *testing.T) {
	whole := Default(Setup{}).(*state).Snapshot()
	otherVersion := append([]byte{whole[0] + 1}, whole[1:]...)
	for name, data := range map[string][]byte{
		"empty":              nil,
		"cut short":          whole[:len(whole)-1],
		"too long":           append(whole[:len(whole):len(whole)], 0),
		"of another version": otherVersion,
	} {
		if Default(Setup{}).(*state).Restore(data) == nil {
			t.Errorf("a snapshot that is %s was restored", name)
		}
	}
}
