package toolspec

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/tidwall/gjson"
)

func TestWhatHasOneMeaningIsTaken(t *testing.T) {
	for _, c := range []struct {
		tool        Tool
		given, want string
	}{
		{Bash, `{"command": "ls", "timeout_ms": "5000"}`, `{"command": "ls", "timeout_ms": 5000}`},
		{Bash, `{"cmd": "ls", "restart": "False", "timeout_ms": ""}`, `{"command": "ls", "restart": false}`},
		{Bash, `{"command": "ls", "description": "List"}`, `{"command": "ls", "description": "List"}`},
		{Read, `{"file_path": "a", "view_range": "[2, 2]"}`, `{"file_path": "a", "view_range": [2, 2]}`},
		{Read, `{"path": "a", "view_range": ["2", "-1"]}`, `{"file_path": "a", "view_range": [2, -1]}`},
		{Read, `{"file_path": "a", "offset": 10, "limit": "5"}`, `{"file_path": "a", "view_range": [10, 14]}`},
		{Read, `{"file_path": "a", "offset": 0, "limit": 5}`, `{"file_path": "a", "view_range": [1, 5]}`},
		{Read, `{"file_path": "a", "offset": 3}`, `{"file_path": "a", "view_range": [3, 0]}`},
		{Read, `{"file_path": "a", "start_line": 3, "end_line": 4}`, `{"file_path": "a", "view_range": [3, 4]}`},
		{Read, `{"file_path": "a", "offset": 0, "limit": null, "view_range": []}`, `{"file_path": "a"}`},
		{Write, `{"file_path": "a", "content": 1.50}`, `{"file_path": "a", "content": "1.50"}`},
		{Write, `{"file_path": "a", "content": "null"}`, `{"file_path": "a", "content": "null"}`},
		{
			Edit, `{"path": "a", "old_str": "[1]", "new_str": "", "replace_all": "true"}`,
			`{"file_path": "a", "old_string": "[1]", "new_string": "", "replace_all": true}`,
		},
		{
			Grep, `{"pattern": "a", "-i": true, "-C": 2, "-n": true, "include": "*.go"}`,
			`{"pattern": "a", "ignore_case": true, "context": 2, "glob": "*.go"}`,
		},
		{
			Grep, `{"pattern": "a", "case_sensitive": false, "-l": true}`,
			`{"pattern": "a", "ignore_case": true, "output_mode": "files_with_matches"}`,
		},
		{Bash.ForWorker(), `{"command": "ls", "description": "List"}`, `{"command": "ls"}`},
		{Grep.ForWorker(), `{"pattern": "a", "-i": false, "glob": "", "context": 0, "output_mode": "content"}`, `{"pattern": "a"}`},
	} {
		got, err := c.tool.Parse([]byte(c.given))
		if err != nil || !got.Equals([]byte(c.want)) {
			t.Errorf("%s gave %v, %v; want %s", c.given, got, err, c.want)
		}
	}
}

func TestTheRestIsRefused(t *testing.T) {
	for _, c := range []struct {
		tool        Tool
		given, want string
	}{
		{Bash, `{"command": "ls", "timeout": 30}`, `unknown field "timeout"; the fields are command, restart, timeout_ms`},
		{Bash, `{"command": "ls", "timeout_ms": "5s"}`, `"timeout_ms" must be a whole number`},
		{Bash, `{"command": "ls", "timeout_ms": 1e999}`, `"timeout_ms" must be a whole number`},
		{Bash, `{"command": "ls", "cmd": "rm"}`, `two fields stand for "command"`},
		{Read, `{"file_path": "a", "view_range": [1, 2], "limit": 9}`, `two fields stand for "view_range"`},
		{Read, `{"file_path": "a", "end_line": 2, "limit": 9}`, `disagree`},
		{Read, `{"file_path": "a", "offset": -5}`, `"offset" must be`},
		{Write, `{"file_path": "a", "content": {"b": 1}}`, `"content" must be a string`},
		{Edit, `{"file_path": "a", "old_string": "b", "new_string": []}`, `"new_string" is required`},
		{Grep, `{"pattern": "a", "output_mode": "all"}`, `one of "content", `},
		{Grep, `{"pattern": "a", "-n": false}`, `line numbers`},
		{Grep.ForWorker(), `{"pattern": "a", "-i": true}`, `does not take "ignore_case"; the fields are pattern, path`},
		{Grep.ForWorker(), `{"pattern": "a", "-A": 2}`, `does not take "after_context"`},
		{Glob.ForWorker(), `{"pattern": "a", "no_ignore": true}`, `does not take "no_ignore"`},
	} {
		if _, err := c.tool.Parse([]byte(c.given)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, want %s", c.given, err, c.want)
		}
	}
}

func TestAFieldWrittenTwiceMustAgree(t *testing.T) {
	for _, raw := range []string{`{"command":"ls","command":"rm a"}`, `{"command":"ls","comm\u0061nd":"rm a"}`} {
		if in, err := Bash.Parse([]byte(raw)); err == nil || !strings.Contains(err.Error(), "disagree") {
			t.Errorf("%s gave %v, %v", raw, in, err)
		}
	}
	if in, err := Bash.Parse([]byte(`{"command":"ls","command":"ls"}`)); err != nil || in.String("command") != "ls" {
		t.Errorf("got %v, %v", in, err)
	}
}

func TestAWorkerIsOfferedTheFieldsOfTheSDK(t *testing.T) {
	for name, input := range map[string]any{
		"bash":  anthropic.BetaManagedAgentsAgentToolset20260401BashInput{},
		"read":  anthropic.BetaManagedAgentsAgentToolset20260401ReadInput{},
		"write": anthropic.BetaManagedAgentsAgentToolset20260401WriteInput{},
		"edit":  anthropic.BetaManagedAgentsAgentToolset20260401EditInput{},
		"glob":  anthropic.BetaManagedAgentsAgentToolset20260401GlobInput{},
		"grep":  anthropic.BetaManagedAgentsAgentToolset20260401GrepInput{},
	} {
		var want, got []string
		for f := range reflect.TypeOf(input).Fields() {
			if tag := f.Tag.Get("json"); tag != "-" {
				want = append(want, tag)
			}
		}
		slices.Sort(want)
		tool, _ := Find(name)
		for key := range gjson.GetBytes(tool.ForWorker().Describe().InputSchema, "properties").ForEach {
			got = append(got, key.Str)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s offers %v, want %v", name, got, want)
		}
	}
}

func TestCoerce(t *testing.T) {
	schema := []byte(`{"properties": {"n": {"type": "integer"}, "s": {"type": "string"}, "l": {"type": "array", "items": {"type": "string"}}}}`)
	for given, want := range map[string]string{
		`{"n": " 20 ", "s": 7, "l": "a"}`:     `{"n":20,"s":"7","l":["a"]}`,
		`{"n": "", "s": "7", "l": "[\"a\"]"}`: `{"n":null,"s":"7","l":["a"]}`,
		`{"n": "many", "other": "1"}`:         `{"n":"many","other":"1"}`,
		`{"n": "1"`:                           `{"n": "1"`,
	} {
		if got := Coerce(schema, []byte(given)); string(got) != want {
			t.Errorf("%s gave %s, want %s", given, got, want)
		}
	}
}

// FuzzParse checks that an accepted input is valid, and that the guest reads a rewritten input as the harness did.
func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"path": "a", "view_range": "[1, \"-1\"]"}`))
	f.Add([]byte(`{"file": "a", "offset": 9007199254740992, "limit": 9}`))
	f.Add([]byte(`{"command": "\ud800", "timeout_ms": 1e3, "restart": null}`))
	f.Add([]byte(`{"pattern": 1, "case_sensitive": "TRUE", "-l": true}`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, tool := range tools {
			if json.Valid(raw) && !json.Valid(Coerce(tool.Describe().InputSchema, raw)) {
				t.Errorf("coercing for %s broke the JSON", tool.Name)
			}
			in, err := tool.Parse(raw)
			if err != nil {
				continue
			}
			in.Range("view_range") // it must not panic
			for _, field := range tool.fields {
				missing := field.required && in[field.name] == nil
				if missing || in.Count(field.name) < 0 || !utf8.ValidString(in.String(field.name)) {
					t.Errorf("%s accepted %v for %s", tool.Name, in[field.name], field.name)
				}
			}
			rewritten, _ := json.Marshal(in)
			if again, err := tool.Parse(rewritten); err != nil || !again.Equals(rewritten) {
				t.Errorf("%s read %s as %v, %v", tool.Name, rewritten, again, err)
			}
		}
	})
}
