package yamlfile

import (
	"fmt"
	"strings"
	"testing"
)

func checkComments(text string) error {
	roots, err := ParseAll([]byte(text))
	if err != nil {
		return err
	}
	return CheckComments([]byte(text), roots, func(keys []string) Kind {
		return map[string]Kind{"system": Prose, "name": Label}[keys[len(keys)-1]]
	})
}

func TestTextThatACommentCutsIsRefused(t *testing.T) {
	t.Parallel()
	for text, line := range map[string]int{
		"id: a\nsystem: Fix issue #12 first\n":          2,
		"system: Use # for headings\n":                  1,
		"system: Triage\t#support\n":                    1,
		"system: #1 rule: be exact\n":                   1,
		"system: 12 #13 and 14\n":                       1,
		"system: Größe 😀 of\n\n  issue #12\nid: a\n":    3,
		"system: Fix issue\n  #12 first\n":              2,
		"system:\n  # Role\n  You review.\n":            2,
		"system: Fix issue #12 first\n  and then 13\n":  1,
		"system: &shared !!str Fix issue #12\n":         1,
		"id: &shared Fix issue #12\nsystem: *shared\n":  1,
		"id: a\n---\n- all:\n  - system: Fix issue #12": 4,
		"all: {system: Fix issue #12\n }\n":             1,
		"name: Team #2\n":                               1,
		"name: Team no # 2\n":                           1,
		"name: #ops\n":                                  1,
		"name:\n  - fine\n  - Team #2\n":                3,
	} {
		for _, ending := range []string{"\n", "\r\n"} {
			err := checkComments("\ufeff" + strings.ReplaceAll(text, "\n", ending))
			if got := fmt.Sprint(err); !strings.Contains(got, fmt.Sprint("line ", line)) || !strings.Contains(got, "quotes around the whole text") {
				t.Errorf("%q: got %v, want a refusal at line %d", text, err, line)
			}
		}
	}
}

func TestRealCommentsAreKept(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"# above\nid: claude #fast\ncron: 30 5 * * * # daily\n",
		"system: \"Fix issue #12\" # real\nname: 'Team #2' #real\n",
		"system: | # real\n  Fix issue #12\n  # Heading\n# real\n",
		"system: Write C# and see https://example.com/#top\n# real\nid: a\n",
		"- system: Be brief.\n  # real\n  id: a\n",
		"system: 42 # real\nname: 2 #real\n",
		"system: null # real\nname: reviewer # real\n",
		"all: {system: Be brief, # real\n id: a} # real\n",
		"system: # real\n  type: string # real\n",
		`{"system": "Fix issue #12", "name": 1}`,
	} {
		if err := checkComments(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

// FuzzProse holds that one line of unquoted prose is either refused or read whole.
func FuzzProse(f *testing.F) {
	for _, seed := range []string{"x issue #12 first", "C# é\t#", "a  b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, prose string) {
		text := "system: Fix " + prose
		if checkComments(text) != nil || lineBreak.MatchString(prose) {
			return
		}
		root, _ := Parse([]byte(text))
		if got, want := root.Content[1].Value, strings.TrimRight("Fix "+prose, " \t"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
