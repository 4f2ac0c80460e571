package tools

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

type args = map[string]any

// A folder is a workdir with the file tools on it.
type folder struct {
	testing.TB
	dir string
}

func newFolder(t testing.TB, files map[string]string) folder {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	f := folder{t, dir}
	for name, content := range files {
		f.put(name, content)
	}
	return f
}

func (f folder) put(name, content string) {
	path := filepath.Join(f.dir, name)
	check(f, os.MkdirAll(filepath.Dir(path), 0o755))
	check(f, os.WriteFile(path, []byte(content), 0o644))
}

func (f folder) holds(name, want string) {
	f.Helper()
	if got, err := os.ReadFile(filepath.Join(f.dir, name)); string(got) != want {
		f.Errorf("%s holds %q, %v; want %q", name, got, err, want)
	}
}

// use returns a call's text, after "error: " if it failed.
func (f folder) use(tool string, input args) string {
	raw, err := json.Marshal(input)
	check(f, err)
	res := New(f.dir, nil).Run(f.Context(), Caller{}, tool, raw)
	out := ""
	if res.IsError {
		out = "error: "
	}
	for _, block := range res.Content {
		out += block.Text
	}
	return strings.ReplaceAll(out, f.dir, "/workspace")
}

func (f folder) gives(tool string, input args, want string) {
	f.Helper()
	if got := f.use(tool, input); got != want {
		f.Errorf("%s %v gave\n%q, want\n%q", tool, input, got, want)
	}
}

func (f folder) says(tool string, input args, parts ...string) {
	f.Helper()
	got := f.use(tool, input)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			f.Errorf("%s %v gave %q, without %q", tool, input, got, part)
		}
	}
}

func utf16Of(s string, bigEndian bool) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + s)) {
		if bigEndian {
			unit = unit<<8 | unit>>8
		}
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

func TestEveryToolKeepsAMarkedEncoding(t *testing.T) {
	for name, encode := range map[string]func(string) string{
		"UTF-8":    func(s string) string { return "\uFEFF" + s },
		"UTF-16LE": func(s string) string { return utf16Of(s, false) },
		"UTF-16BE": func(s string) string { return utf16Of(s, true) },
		"UTF-32LE": func(s string) string {
			var data []byte
			for _, r := range "\uFEFF" + s {
				data = append(data, byte(r), byte(r>>8), byte(r>>16), 0)
			}
			return string(data)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, map[string]string{"log": encode("start\r\nERROR café 😀\r\n")})
			f.gives("read", args{"file_path": "log"}, "start\r\nERROR café 😀\r\n")
			f.gives("read", args{"file_path": "log", "view_range": []int{2, 2}}, "ERROR café 😀\r\n")
			f.gives("grep", args{"pattern": "^start$|é"}, "log:1:start\nlog:2:ERROR café 😀\n")
			f.says("edit", args{"file_path": "log", "old_string": "start\nERROR", "new_string": "à\nb\nc"}, "Replaced")
			f.holds("log", encode("à\r\nb\r\nc café 😀\r\n"))
			f.says("write", args{"file_path": "log", "content": "new\nü\n"}, name, "CRLF")
			f.holds("log", encode("new\r\nü\r\n"))
			f.says("write", args{"file_path": "log", "content": "\uFEFFa\r\nb\n"}, "Wrote")
			f.holds("log", encode("a\r\nb\n"))
		})
	}
}

func TestDamagedUTF16IsNotEdited(t *testing.T) {
	damaged := utf16Of("one two", false) + "x"
	f := newFolder(t, map[string]string{"a": damaged, "binary": "\xff\xfea\x00\x00\x00"})
	f.says("edit", args{"file_path": "a", "old_string": "one", "new_string": "1"}, "error: ", "UTF-16LE")
	f.holds("a", damaged)
	f.says("read", args{"file_path": "binary"}, "error: ", "binary file")
}

func TestAnEditCanRemoveTheMarkOfUTF8(t *testing.T) {
	f := newFolder(t, map[string]string{"a": "\uFEFF#!/bin/sh\n"})
	f.says("edit", args{"file_path": "a", "old_string": "\uFEFF#", "new_string": "#"}, "Replaced")
	f.holds("a", "#!/bin/sh\n")
}

func TestLatin1IsNeverMixedWithUTF8(t *testing.T) {
	const latin1 = "caf\xe9 = 1\n"
	f := newFolder(t, map[string]string{"a": latin1, "ends": "caf\xe9"})
	f.says("read", args{"file_path": "a"}, "caf\uFFFD = 1\n[This file is not UTF-8")
	f.says("grep", args{"pattern": "café"}, "No matches.\n[Not UTF-8", ": a, ends.]")
	f.says("edit", args{"file_path": "a", "old_string": "1", "new_string": "é"}, "error: ", "not UTF-8", "iconv")
	f.says("edit", args{"file_path": "a", "old_string": "café = 1", "new_string": "b"}, "error: ", "the byte 0xE9")
	f.says("write", args{"file_path": "a", "content": "caf\uFFFD = 2\n"}, "error: ", "not UTF-8")
	f.says("write", args{"file_path": "ends", "content": "é"}, "error: ", "not UTF-8")
	f.holds("a", latin1)
	f.says("edit", args{"file_path": "a", "old_string": "1", "new_string": "2"}, "Replaced")
	f.holds("a", "caf\xe9 = 2\n")
}

func TestWriteIsExactOverOtherFiles(t *testing.T) {
	f := newFolder(t, map[string]string{"lf": "a\nb\nc\r\n", "binary": "\x00\xff\r\n"})
	for _, name := range []string{"lf", "binary", "new"} {
		f.gives("write", args{"file_path": name, "content": "é\n"}, "Wrote 3 bytes to "+name+".")
		f.holds(name, "é\n")
	}
}
