package scripted

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, s string) string {
	s, err := unicode.UTF16(order, bom).NewEncoder().String(s)
	if err != nil {
		panic(err)
	}
	return s
}

func TestScriptsAsPeopleSaveThem(t *testing.T) {
	const plain = "turns:\n  - steps:\n      - say: |\n          é/😀\n      - say: |\n          é/😀\n"
	want := &script{turns: []turn{{steps: []step{{say: "é/😀\n"}, {say: "é/😀\n"}}}}}
	for name, data := range map[string]string{
		"plain":          plain,
		"BOM":            "\ufeff" + plain,
		"CRLF":           strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":         utf16(unicode.LittleEndian, unicode.UseBOM, plain),
		"UTF-16, no BOM": utf16(unicode.BigEndian, unicode.IgnoreBOM, plain),
		"document marks": "---\n" + plain + "---\n",
		"aliases":        `turns: [{steps: [&a {say: "é/😀\n"}, {<<: *a}]}]`,
		"JSON":           "{\n\t\"turns\": [{\"steps\": [\n\t\t" + `{"say": "\u00e9\/\ud83d\ude00\n"}, {"say":"é/😀\n"}]}]}`,
	} {
		if got, err := parse([]byte(data)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func oneStep(step string) string { return "turns:\n  - steps:\n      - " + step + "\n" }

func aliasBomb() string {
	var s strings.Builder
	s.WriteString("a0: &a0 [x, x]\n")
	for i := range 40 {
		fmt.Fprintf(&s, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return s.String()
}

var badScripts = []struct{ script, want string }{
	{"", "the file is empty"},
	{"- say: hi", "line 1: a script must be keys with values (turns), not a list"},
	{"turns: []", "line 1: turns is empty"},
	{"turns:\n  - match: a", "line 2: steps is missing"},
	{"turns:\n\t- a", "line 2 is indented with a tab"},
	{"```yaml\nturns: []\n```", "line 1 is a Markdown fence"},
	{"turns:\n  - steps:\n      - say:\u00a0a\n        run: b", "line 3 has a no-break space"},
	{oneStep("sya: hi"), `line 3: a step has no key "sya": use wait, think, say`},
	{oneStep("say: [hi]"), "line 3: say must be text, not a list"},
	{oneStep("say:"), "line 3: say is empty"},
	{oneStep("say: {{output}}"), "line 3: a key must be text: put quotes"},
	{oneStep("say: a {{result}}"), "line 3: say holds {{result}}"},
	{oneStep("say: caf\xe9"), "line 3: the text is not UTF-8"},
	{oneStep("say: a\n        say: b"), `line 4: "say" appears twice`},
	{oneStep("run: ! grep a b"), "line 3: YAML takes a leading ! for a tag"},
	{oneStep("say: !important news"), "line 3: YAML takes a leading ! for a tag"},
	{oneStep("wait: 2"), "line 3: wait is \"2\", but must be a time with a unit"},
	{oneStep("fail: busy"), "must be one of overloaded"},
	{oneStep("fail: billing\n      - say: a"), "line 4: this step comes after fail"},
	{oneStep("{fail: billing, run: a}"), "cannot both"},
	{oneStep("{}"), "this step is empty"},
	{oneStep("input: {}"), "the tool is missing"},
	{oneStep("{run: a, call: b}"), "run takes no call"},
	{oneStep("call: a b"), "must be a tool's name"},
	{oneStep("{call: a, input: b}"), "input must be keys with values"},
	{oneStep("{call: a, input: {zip: 01234}}"), "01234 is ambiguous"},
	{oneStep("say: a") + "---\nturns: []", "line 4: a second document"},
	{"turns: &a [*a]", "levels deep"},
	{aliasBomb(), "over 16 MB"},
}

func TestBadScriptsNameTheFileLineAndCause(t *testing.T) {
	refused := func(path, want string) {
		t.Helper()
		if _, err := New(Config{Scripts: []string{path}}); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, c := range badScripts {
		refused(save(t, "bad.yaml", c.script), c.want)
	}
	refused(save(t, "big.yaml", strings.Repeat("#", 1<<20+1)), "over 1 MB")
	refused(t.TempDir()+"/missing.yaml", "no such file")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	for _, c := range badScripts[:len(badScripts)-1] {
		f.Add([]byte(c.script))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := parse(data)
		if err != nil {
			return
		}
		for _, turn := range s.turns {
			p := &player{script: s}
			p.onUserText(turn.match)
			steps := p.next()
			if len(steps) == 0 {
				t.Fatal("a message got no reply")
			}
			for _, c := range steps[len(steps)-1].calls {
				if !json.Valid(c.input) || c.input[0] != '{' || !toolName.MatchString(c.tool) {
					t.Errorf("a bad call: %s %s", c.tool, c.input)
				}
			}
		}
	})
}
