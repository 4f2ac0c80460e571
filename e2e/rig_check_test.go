//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// patience bounds every wait. Only a failing test reaches it.
const patience = 2 * time.Minute

type (
	obj  = map[string]any
	list = []any
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.3000s\nwant %.3000s", what, encode(got), encode(want))
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in %.3000q", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q is in %.3000q", part, text)
		}
	}
}

// has checks the values at gjson paths. A nil asks for a null, not an absence.
func has(t *testing.T, got gjson.Result, want obj) {
	t.Helper()
	for path, value := range want {
		field := got.Get(path)
		if !field.Exists() || !reflect.DeepEqual(field.Value(), gjson.Parse(encode(value)).Value()) {
			t.Fatalf("%s is %.1000s, want %.1000s, in %.3000s", path, field.Raw, encode(value), got.Raw)
		}
	}
}

// eventually waits for something that sends no event, such as a file.
func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for began := time.Now(); !happened(); pauseSince(began) {
		if time.Since(began) > patience {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// pauseSince pauses longer as a wait goes on, so that a long wait costs little processor time.
func pauseSince(began time.Time) {
	time.Sleep(min(5*time.Millisecond+time.Since(began)/10, 100*time.Millisecond))
}

func encode(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
