package skill

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestAManifestLoadsAsPeopleSaveIt(t *testing.T) {
	const plain = "---\nname: tidy-tables\ndescription: Tidies é: fast\n---\nbody\n---\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, text := range []string{
		plain, utf16, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"), "\n\n" + plain, plain + "\xe9",
		"--- \nName: \"Tidy Tables\"\ndescription: 'Tidies é: fast'  # why\nlicense: [a, b]\n---",
		"---\ndescription: >\n  Tidies é:\n  fast\n...\n",
	} {
		if card, err := Parse([]byte(text), "tidy_tables"); err != nil || card != (Card{"tidy-tables", "Tidies é: fast"}) {
			t.Errorf("%q gave %+v, %v", text, card, err)
		}
	}
}

func TestABrokenManifestIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "line 1: the file is empty",
		"\n# Title":                              "line 2: the file must begin",
		"---\nname: a\n":                         "no closing line",
		"---\ntext\n---":                         "line 2: the front matter must have",
		"---\nname: a\n---":                      "no description",
		"---\ndescription: d\n---":               "no name",
		"\n---\ndescription: d\nname: ../a\n---": "line 4: the name",
		"---\nname: a\n\tdescription: d\n---":    "line 3 is indented with a tab",
		"---\nname: a\nx:\n- y\ndescription: \"d\" e\n---":                  "line 5: did not find",
		"---\nname: a\nname: b\n---":                                        "line 3",
		"---\nname: a\ndescription: caf\xe9\n---":                           "line 3: the text is not UTF-8",
		"---\nname: a\ndescription: " + strings.Repeat("d", 1025) + "\n---": "line 3: the description is over",
	} {
		if _, err := Parse([]byte(text), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gave %v, want %s", text, err, want)
		}
	}
}

func zipped(names ...string) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range names {
		w, _ := archive.Create(name)
		_, _ = io.WriteString(w, "---\ndescription: d\n---")
	}
	archive.Close()
	return out.Bytes()
}

func read(archive []byte) (*Bundle, error) {
	all := io.NewSectionReader(bytes.NewReader(archive), 0, int64(len(archive)))
	return ReadUpload([]File{{Path: "upload", Open: func() (io.ReadCloser, error) { return io.NopCloser(all), nil }}}, all)
}

func TestAnArchivesPaths(t *testing.T) {
	b, err := read(zipped(`out\er\`, `out\er\skill.md`, "./out/er/a/SKILL.md", "out/er/.git/config"))
	if err != nil || b.Name != "er" || len(b.Files) != 2 || b.Files[0].Path != "SKILL.md" || b.Files[1].Path != "a/SKILL.md" {
		t.Errorf("got %+v, %v", b, err)
	}
	many := func(n int) (names []string) {
		for i := range n {
			names = append(names, fmt.Sprintf("a/%0100d", i))
		}
		return names
	}
	for want, cases := range map[string][][]string{
		"points outside": {{"/a/x"}, {`a\..\..\x`}, {`C:\x`}},
		"appears twice":  {{"a/x", "a/./x"}},
		"both a file":    {{"a/x", "a/x/y"}},
		"not a file's":   {{"a/\xff"}, {"a/\n"}},
		"2000 files":     {many(MaxFiles), many(60_000)},
	} {
		for _, names := range cases {
			if _, err := read(zipped(append(names, "a/SKILL.md")...)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q gave %v, want %s", names[0], err, want)
			}
		}
	}
}

func FuzzUpload(f *testing.F) {
	f.Add(zipped("a/SKILL.md", "a/b"))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if b, err := read(archive); err == nil && slices.ContainsFunc(b.Files, func(f File) bool { return !fs.ValidPath(f.Path) }) {
			t.Errorf("took %+v", b.Files)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("---\nname: a b\ndescription: c: d\n---")
	f.Fuzz(func(t *testing.T, text string) {
		card, err := Parse([]byte(text), "")
		if err == nil && (strings.ContainsAny(card.Name, "./_") || card.Name == "" || card.Description == "") {
			t.Errorf("took %+v", card)
		}
	})
}
