package recipe

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/wire"
)

// maxScript bounds a program's command and variables together, in bytes.
const maxScript = 64 << 10

// A Spec is an operator's description of a program. It has the fields of wakeful.Program.
type Spec struct {
	Command    []string
	Env        map[string]string
	Packages   map[string][]string
	AuthMethod string
	Mode       string
}

var (
	validName     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)
	validVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

	// reference matches what looks like one of Wakeful's variables, with or without braces.
	reference = regexp.MustCompile(`\$\{` + referenceName + `\}|\$` + referenceName + `\b`)
)

const referenceName = `(WAKEFUL_\w*|(ANTHROPIC|OPENAI)_(BASE_URL|API_KEY))`

// references are the variables that a command and the values of variables may name.
var references = []string{
	"WAKEFUL_MODEL", "WAKEFUL_GATEWAY", "WAKEFUL_GATEWAY_KEY",
	"ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_KEY",
}

var managers = []string{"apt", "cargo", "gem", "go", "npm", "pip"}

// CheckNotRemote refuses the names that choose a remote harness.
func CheckNotRemote(name string) error {
	if strings.HasPrefix(name, "remote/") {
		return errors.New(`names that begin with "remote/" are for remote harnesses, which need no setting; choose another name`)
	}
	return nil
}

// Custom checks an operator's program, and returns its recipe.
func Custom(name string, spec Spec) (Program, error) {
	if err := CheckNotRemote(name); err != nil {
		return Program{}, err
	}
	if !validName.MatchString(name) {
		return Program{}, errors.New("a name is up to 64 letters, digits, dots, dashes and underscores, and begins with a letter or a digit")
	}
	packages, err := packagesOf(spec.Packages)
	if err != nil {
		return Program{}, err
	}
	script, err := scriptOf(spec)
	if err != nil {
		return Program{}, err
	}
	return Program{Recipe: harness.Recipe{Script: script, AuthMethod: spec.AuthMethod, Mode: spec.Mode}, Packages: packages}, nil
}

func packagesOf(lists map[string][]string) (packages wire.Packages, err error) {
	for _, manager := range slices.Sorted(maps.Keys(lists)) {
		if !slices.Contains(managers, manager) {
			return packages, fmt.Errorf("packages has no %s; it takes %s", wire.Quote(manager), strings.Join(managers, ", "))
		}
	}
	var body struct {
		Packages *wire.Packages `json:"packages"`
	}
	if len(lists) == 0 {
		return packages, nil
	}
	if err := wire.Decode(wire.JSON(map[string]any{"packages": lists}), &body); err != nil {
		return packages, err
	}
	return *body.Packages, nil
}

func scriptOf(spec Spec) (string, error) {
	if len(spec.Command) == 0 || spec.Command[0] == "" {
		return "", errors.New("it needs a command")
	}
	var words []string
	for _, argument := range spec.Command {
		word, err := quote(argument)
		if err != nil {
			return "", fmt.Errorf("its command %w", err)
		}
		words = append(words, word)
	}
	var assignments []string
	for _, variable := range slices.Sorted(maps.Keys(spec.Env)) {
		if !validVariable.MatchString(variable) {
			// The name is not quoted: in NAME=VALUE, a secret could be part of it.
			return "", errors.New("a variable's name is letters, digits and underscores, and does not begin with a digit")
		}
		value, err := quote(spec.Env[variable])
		if err != nil {
			return "", fmt.Errorf("its variable %s %w", variable, err)
		}
		assignments = append(assignments, "export "+variable+"="+value+"\n")
	}
	script := strings.Join(assignments, "") + "find_program " + words[0] + "\n" + `exec "$program" ` + strings.Join(words[1:], " ") + "\n"
	if len(script) > maxScript {
		return "", fmt.Errorf("its command and variables exceed the limit of %d KiB; have the program read a file instead", maxScript>>10)
	}
	return prelude + script, nil
}

// quote returns text as one word of bash, in which only [references] are expanded.
func quote(text string) (string, error) {
	if strings.ContainsRune(text, 0) {
		return "", errors.New("holds a NUL character")
	}
	var word strings.Builder
	done := 0
	for _, match := range reference.FindAllStringIndex(text, -1) {
		name := strings.Trim(text[match[0]:match[1]], "${}")
		if !slices.Contains(references, name) {
			return "", fmt.Errorf("names %s, which is not one of %s", name, strings.Join(references, ", "))
		}
		word.WriteString(shell.Quote(text[done:match[0]]) + `"${` + name + `}"`)
		done = match[1]
	}
	word.WriteString(shell.Quote(text[done:]))
	return word.String(), nil
}
