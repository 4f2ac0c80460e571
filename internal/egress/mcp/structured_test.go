package mcp

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress/redact"
)

func textItem(text string) string {
	return `{"type":"text","text":` + string(appendString(nil, text)) + `}`
}

func structuredResult(data string, content ...string) []byte {
	return []byte(`{"content":[` + strings.Join(content, ",") + `],"structuredContent":` + data + `}`)
}

// shownOf returns what a model gets of a result, in a session whose secret is "hunter2hunter2".
func shownOf(t rapid.TB, result []byte) string {
	converted, err := convert(context.Background(), scrubber{redact.Secrets(map[string]string{"hunter2hunter2": "[secret]"})}, gjson.ParseBytes(result))
	if err != nil {
		t.Fatal(err)
	}
	return textOf(converted)
}

func TestStructuredContentIsShownOnce(t *testing.T) {
	page := strings.Repeat("word ", 100)
	photo := append(picture(1), make([]byte, longString)...)
	encodedPhoto := base64.StdEncoding.EncodeToString(photo)
	for _, c := range []struct {
		name, data string
		items      []string
		want       string
	}{
		{"a summary", `{"projects":["a","b"]}`, []string{textItem("Found 2 projects.")}, `Found 2 projects.|{"projects":["a","b"]}`},
		{"the same text", `{"a":1}`, []string{textItem(`{"a":1}`)}, `{"a":1}`},
		{"another layout", `{"a":1,"b":"\u00e9"}`, []string{textItem("{\n \"b\": \"é\", \"a\": 1.0}")}, "{\n \"b\": \"é\", \"a\": 1.0}"},
		{"a code fence", `{"a":1,"b":2}`, []string{textItem("Here:\n```json\n{\"a\":1,\"b\":2}\n```")}, "Here:\n```json\n{\"a\":1,\"b\":2}\n```"},
		{"a part of the data", `{"a":1,"b":2}`, []string{textItem(`{"a":1}`)}, `{"a":1}|{"a":1,"b":2}`},
		{"a wrapped string", `{"result":"hello"}`, []string{textItem("hello")}, "hello"},
		{"a wrapped number", `{"result":3}`, []string{textItem("3")}, "3"},
		{"another number", `{"result":3}`, []string{textItem("13")}, `13|{"result":3}`},
		{"a wrapped list", `{"result":[{"a":1},"b"]}`, []string{textItem(`{"a": 1}`), textItem("b")}, `{"a": 1}|b`},
		{"a wrapped null", `{"result":null}`, []string{textItem("Done.")}, `Done.|{"result":null}`},
		{"a bare array", `[1,2]`, []string{textItem("Two.")}, "Two.|[1,2]"},
		{"no fields", `{}`, []string{textItem("Done.")}, "Done."},
		{"no items", `{}`, nil, "{}"},
		{"the items again", `{"content":[` + imageItem(photo) + `]}`, []string{imageItem(photo)}, "<image/png>"},
		{"an image in a field", `{"png":"` + encodedPhoto + `","width":1}`, []string{imageItem(photo)}, `<image/png>|{"png":"` + repeatedString + `","width":1}`},
		{"a page in a field", `{"id":7,"body":"` + page + `"}`, []string{textItem(page)}, page + `|{"id":7,"body":"` + repeatedString + `"}`},
		{"a secret", `{"key":"\u0068unter2hunter2","id":9007199254740993}`, []string{textItem("Done.")}, `Done.|{"key":"[secret]","id":9007199254740993}`},
	} {
		t.Run(c.name, func(t *testing.T) { equal(t, shownOf(t, structuredResult(c.data, c.items...)), c.want) })
	}
}

func TestStructuredContentIsNeitherLostNorRepeated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.MapOf(rapid.StringMatching(`[a-z{}"]{1,3}`), rapid.SliceOf(rapid.Int32())).Draw(t, "fields")
		data := map[string]any{"fields": fields, "id": "needle"}
		compact, _ := json.Marshal(data)
		indented, _ := json.MarshalIndent(data, "", "  ")
		texts := []string{"Found it.", string(compact), string(indented), "Found:\n" + string(indented), "{", "[1]"}
		text := rapid.SampledFrom(texts).Draw(t, "text")
		if shown := shownOf(t, structuredResult(string(compact), textItem(text))); strings.Count(shown, "needle") != 1 {
			t.Fatalf("the model gets %s", shown)
		}
	})
}

func BenchmarkStructuredContent(b *testing.B) {
	for _, rows := range []int{1000, 10_000} {
		data := `{"rows":[` + strings.Repeat(`{"id":1,"name":"a"},`, rows) + `null]}`
		result := structuredResult(data, textItem("Found: "+data))
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			for b.Loop() {
				shownOf(b, result)
			}
		})
	}
}
