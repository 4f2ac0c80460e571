package tools

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestANearMissOfATextIsShown(t *testing.T) {
	const file = "price: 10 USD\nprice: 10\u00a0EUR\nfunc total() int {\n\tsum := 0\n\treturn sum // it’s done\n}\nconst colour = 1\n"
	f := newFolder(t, map[string]string{"a": file})
	for old, want := range map[string]string{
		"price: 10 EUR":                         "In line 2, the file has a no-break space (U+00A0) where old_string has a space (U+0020). The file has:\nprice: 10\u00a0EUR\n",
		"    sum := 0\n    return sum":          "In line 4, the file has a tab (U+0009) where old_string has a space (U+0020). The file has:\n\tsum := 0\n\treturn sum",
		"it's done":                             "In line 5, the file has '’' (U+2019) where old_string has '\\'' (U+0027)",
		"func total() int {\n\tsum := 1\n\tret": "at line 3. In line 4, the file has '0' (U+0030) where old_string has '1' (U+0031)",
		"int {\n\n\tsum := 0":                   "In line 4, the file has a tab (U+0009) where old_string has a line break",
		"const color = 1":                       "In line 7, the file has 'u' (U+0075) where old_string has 'r'",
		"import nothing of the kind":            "Nothing in the file is like it",
	} {
		f.says("edit", args{"file_path": "a", "old_string": old, "new_string": "x"}, "error: a is unchanged: old_string was not found", want)
	}
	f.holds("a", file)
}

func TestANearMissOfAPathIsShown(t *testing.T) {
	f := newFolder(t, map[string]string{"Shot 9.41\u202fAM.txt": "", "src/cafe\u0301.md": "", "src/README.md": "", "src/utils.py": ""})
	for path, want := range map[string]string{
		"Shot 9.41 AM.txt": "/workspace/Shot 9.41\u202fAM.txt, which has a narrow no-break space (U+202F) where yours has a space (U+0020)",
		"src/café.md":      "which has 'e' (U+0065) where yours has 'é' (U+00E9)",
		"Src/readme.md":    "/workspace/src/README.md, which has 's'",
		"src/util.py":      "/workspace/src/utils.py",
	} {
		f.says("read", args{"file_path": path}, "error: ", "does not exist", want)
		f.says("edit", args{"file_path": path, "old_string": "a", "new_string": "b"}, want)
		f.says("grep", args{"pattern": "a", "path": path}, want)
		f.says("glob", args{"pattern": path}, "No matches.", want)
	}
	f.says("glob", args{"pattern": "*", "path": "SRC"}, "error: ", "/workspace/src,")
	f.gives("read", args{"file_path": "src/main.py"}, "error: /workspace/src/main.py does not exist; glob finds files by name")
}

func FuzzNearestText(f *testing.F) {
	f.Add("price: 10\u00a0EUR\n\tsum := 0", "price: 10 EUR\nsum")
	f.Add("caf\xe9\n\n\ufdfa", "\ncafé\n")
	f.Fuzz(func(t *testing.T, file, old string) {
		var line int
		if _, err := fmt.Sscanf(nearestText(file, old), "The nearest text is at line %d", &line); err != nil {
			return
		}
		if line < 1 || line > 1+strings.Count(file, "\n") {
			t.Errorf("the file has no line %d", line)
		}
	})
}

func TestOneChangedCharacterIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var lines []string
		for i := range 12 {
			lines = append(lines, fmt.Sprintf("\tvalue%d := compute(%d, rest)\n", i, i*7919))
		}
		first := rapid.IntRange(0, 8).Draw(t, "first")
		old := strings.Join(lines[first:first+rapid.IntRange(1, 4).Draw(t, "lines")], "")
		at := rapid.IntRange(0, len(old)-1).Filter(func(i int) bool { return old[i] != '\n' }).Draw(t, "at")
		got := nearestText(strings.Join(lines, ""), old[:at]+"§"+old[at+1:])
		want := fmt.Sprintf("In line %d, the file has %s where old_string has '§'", first+1+strings.Count(old[:at], "\n"), nameFirst(old[at:]))
		if !strings.Contains(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
