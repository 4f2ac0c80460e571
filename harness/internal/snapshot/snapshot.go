// Package snapshot encodes a harness's state as CBOR, so that a wake need not fold
// the whole log.
//
// A snapshot is a cache and not a format. It begins with a hash of the Go types that
// it holds, and a program whose types differ refuses it and folds the log instead.
//
// CBOR sees only exported fields. A type that hides its fields implements
// MarshalBinary by passing them to [Marshal]. A field that is left out
// on purpose is tagged `snapshot:"-"`. A test of package harness fills every other
// field of the state, and fails if one does not come back.
package snapshot

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// ErrStale means that a snapshot was taken by a program with other types.
var ErrStale = errors.New("the snapshot is of another version")

// The options are constant and valid, so neither call fails.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	decoding, _ = cbor.DecOptions{
		MaxNestedLevels:   1000,
		MaxArrayElements:  math.MaxInt32,
		MaxMapPairs:       math.MaxInt32,
		UTF8:              cbor.UTF8DecodeInvalid, // a string may have been cut inside a character
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
	}.DecMode()
)

// Marshal encodes the values that the pointers point to.
func Marshal(pointers ...any) ([]byte, error) {
	out := bytes.NewBuffer(fingerprint(pointers))
	encoder := encoding.NewEncoder(out)
	for _, p := range pointers {
		if err := encoder.Encode(p); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

// Unmarshal replaces the values that the pointers point to. After an error, some
// of them may have been replaced.
func Unmarshal(data []byte, pointers ...any) error {
	data, fits := bytes.CutPrefix(data, fingerprint(pointers))
	if !fits {
		return ErrStale
	}
	for _, p := range pointers {
		reflect.ValueOf(p).Elem().SetZero() // CBOR would merge into what is there
		rest, err := decoding.UnmarshalFirst(data, p)
		if err != nil {
			return err
		}
		data = rest
	}
	if len(data) > 0 {
		return errors.New("the snapshot has bytes past its end")
	}
	return nil
}

var descriptions sync.Map // reflect.Type to the hash of its description

// fingerprint hashes the names, tags and types of all fields under the pointers.
func fingerprint(pointers []any) []byte {
	all := sha256.New()
	for _, p := range pointers {
		t := reflect.TypeOf(p)
		sum, known := descriptions.Load(t)
		if !known {
			one := sha256.New()
			describe(one, t, map[reflect.Type]bool{reflect.TypeFor[time.Time](): true})
			sum = one.Sum(nil)
			descriptions.Store(t, sum)
		}
		all.Write(sum.([]byte))
	}
	return all.Sum(nil)[:16]
}

func describe(w io.Writer, t reflect.Type, seen map[reflect.Type]bool) {
	fmt.Fprintln(w, t, t.Kind())
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			fmt.Fprintln(w, f.Name, f.Tag)
			if f.Tag.Get("snapshot") != "-" {
				describe(w, f.Type, seen)
			}
		}
	case reflect.Map:
		describe(w, t.Key(), seen)
		describe(w, t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		describe(w, t.Elem(), seen)
	}
}
