package settings

import (
	"reflect"
	"strings"
	"testing"

	"github.com/wakeful/wakeful"
)

func TestHarnessesAreReadAsWritten(t *testing.T) {
	s, err := load(t, `
harnesses:
  mine:
    acp: [my-agent, --level, 1.10, "two words"]
    env: {MODEL: "${WAKEFUL_MODEL}", QUIET: true}
    packages: {npm: [my-agent@1.2.3]}
    auth_method: api-key
    mode: careful
`, nil)
	want := map[string]wakeful.Program{"mine": {
		Command:    []string{"my-agent", "--level", "1.10", "two words"},
		Env:        map[string]string{"MODEL": "${WAKEFUL_MODEL}", "QUIET": "true"},
		Packages:   map[string][]string{"npm": {"my-agent@1.2.3"}},
		AuthMethod: "api-key",
		Mode:       "careful",
	}}
	if err != nil || !reflect.DeepEqual(s.Programs, want) {
		t.Errorf("got %+v, %v", s.Programs, err)
	}
}

func TestBadHarnessesAreNamed(t *testing.T) {
	for entry, want := range map[string]string{
		"- acp: [a]":                              "no dash",
		"a: [a]":                                  "needs its command",
		"a: {acp: a --acp}":                       "must be a list",
		"a: {acp: [a --acp]}":                     "comma between",
		"a: {acp: [a], command: b}":               `has no "command"`,
		"remote/a: {acp: [a]}":                    "remote harnesses",
		"a b: {acp: [a]}":                         "a name is",
		"a: {acp: [a], env: [A=b]}":               "no dash",
		"a: {acp: [a], env: {A=secret}}":          "takes one value",
		"a: {acp: [a], env: {1A: secret}}":        "a variable's name",
		"a: {acp: [a, $WAKEFUL_API_KEY]}":         "is not one of WAKEFUL_MODEL",
		"a: {acp: [a, ${WAKEFUL_MODEL}]}":         "put quotes around that item",
		"a: {acp: [a], packages: {brew: [a]}}":    `has no "brew"`,
		"a: {acp: [a], packages: {npm: [@a/b]}}":  "begins with @",
		"a: {acp: [a], packages: {npm: a}}":       "takes a list",
		"a: {acp: [a], packages: {npm: [--all]}}": "be no option",
	} {
		_, err := load(t, "harnesses:\n  "+entry+"\n", nil)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want an error on line 2 about %q", entry, err, want)
		}
	}
}
