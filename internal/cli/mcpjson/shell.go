package mcpjson

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// variable matches ${NAME} and ${NAME:-DEFAULT}, the only forms that Claude Code expands.
var variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:-([^}]*))?\}`)

// projectDir is the variable by which Claude Code names the project's folder. A server starts there.
const projectDir = "CLAUDE_PROJECT_DIR"

// shellWord returns one word for bash, in which only the text's variables are expanded.
func shellWord(text string) string {
	var word strings.Builder
	rest := 0
	for _, at := range variable.FindAllStringSubmatchIndex(text, -1) {
		if at[0] > rest {
			word.WriteString(quote(text[rest:at[0]]))
		}
		rest = at[1]
		switch name := text[at[2]:at[3]]; {
		case name == projectDir:
			word.WriteString(`"$PWD"`)
		case at[4] < 0:
			fmt.Fprintf(&word, `"${%s?is in no vault}"`, name)
		case plain.MatchString(text[at[6]:at[7]]):
			fmt.Fprintf(&word, `"${%s:-%s}"`, name, text[at[6]:at[7]])
		default:
			// Inside double quotes, bash reads a quoted default by other rules. A subshell has the usual ones.
			fmt.Fprintf(&word, `"${%s:-$(printf %%s %s)}"`, name, quote(text[at[6]:at[7]]))
		}
	}
	if rest < len(text) || text == "" {
		word.WriteString(quote(text[rest:]))
	}
	return word.String()
}

func isVisible(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// plain matches text that bash takes as it is.
var plain = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote returns text as one word that bash does not expand. A person approves what this
// returns, so it is on one line and every character of it can be seen.
func quote(text string) string {
	if plain.MatchString(text) {
		return text
	}
	if isVisible(text) && !strings.Contains(text, "'") {
		return "'" + text + "'"
	}
	var escaped strings.Builder
	for _, r := range text {
		switch {
		case r == '\'' || r == '\\':
			escaped.WriteString(`\` + string(r))
		case unicode.IsPrint(r) || r == 0: // no command can hold a NUL, so it is left for the API's check
			escaped.WriteRune(r)
		default:
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&escaped, `\x%02x`, b)
			}
		}
	}
	return "$'" + escaped.String() + "'"
}
