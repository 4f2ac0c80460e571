package settings

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/brain/recipe"
)

const harnessFields = "acp, env, packages, auth-method, mode"

// readHarness reads one entry of the section harnesses.
func readHarness(key, node *yaml.Node) (program wakeful.Program, err error) {
	if err := recipe.CheckNotRemote(key.Value); err != nil {
		return program, at(key, "%w", err)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(pairsOf(node), 2) {
		field := strings.ReplaceAll(pair[0].Value, "_", "-")
		if seen[field] {
			return program, at(pair[0], "%s is set twice", field)
		}
		seen[field] = true
		if err := readHarnessField(&program, field, pair[0], pair[1]); err != nil {
			return program, err
		}
	}
	if !seen["acp"] {
		return program, at(key, "a harness needs its command, as in `%s`", sections["harnesses"])
	}
	if _, err := recipe.Custom(key.Value, recipe.Spec(program)); err != nil {
		return program, at(key, "the harness %.70q cannot be set: %w", key.Value, err)
	}
	return program, nil
}

func readHarnessField(program *wakeful.Program, field string, key, value *yaml.Node) (err error) {
	switch {
	case field == "acp":
		program.Command, err = readCommand(key, value)
	case field == "env":
		program.Env, err = readMapping(key, value, "NAME: value", readVariable)
	case field == "packages":
		program.Packages, err = readMapping(key, value, "npm: [my-agent@1.2.3]", readPackages)
	case field == "auth-method":
		program.AuthMethod, err = readText(key, value)
	case field == "mode":
		program.Mode, err = readText(key, value)
	case plainWord.MatchString(field):
		err = at(key, "a harness has no %q; it takes %s", field, harnessFields)
	default:
		err = at(key, "a harness takes only %s, each followed by a colon and a space", harnessFields)
	}
	return err
}

// readCommand does not split a line into words, since that would need a shell's rules for quotes.
func readCommand(key, node *yaml.Node) ([]string, error) {
	words, ok := scalarsIn(node)
	if !ok || len(words) == 0 {
		return nil, at(key, "acp must be a list of the command and each argument, as in `acp: [my-agent, --acp]`")
	}
	if strings.Contains(words[0], " ") && !strings.Contains(words[0], "/") {
		return nil, at(key, "acp must have a comma between the command and each argument, as in `acp: [my-agent, --acp]`")
	}
	return words, nil
}

func readMapping[V any](key, node *yaml.Node, example string, read func(key, value *yaml.Node) (V, error)) (map[string]V, error) {
	if node.ShortTag() != "!!null" && node.Kind != yaml.MappingNode {
		return nil, at(key, "%s must hold indented lines with no dash, such as `%s`", key.Value, example)
	}
	return readEntries(node, read)
}

func readVariable(key, value *yaml.Node) (string, error) {
	if value.Kind != yaml.ScalarNode || value.ShortTag() == "!!null" {
		return "", at(key, "a variable takes one value, as in `NAME: value`; put JSON or an empty value in quotes")
	}
	return value.Value, nil
}

func readPackages(key, value *yaml.Node) ([]string, error) {
	names, ok := scalarsIn(value)
	if !ok {
		return nil, at(key, "a package manager takes a list, as in `npm: [my-agent@1.2.3]`")
	}
	return names, nil
}

func readText(key, value *yaml.Node) (string, error) {
	if textIn(value) == "" {
		return "", at(key, "%s must have one value", key.Value)
	}
	return textIn(value), nil
}

// scalarsIn returns the items of a list as they were written, so that 1.10 stays 1.10.
func scalarsIn(node *yaml.Node) (items []string, ok bool) {
	if node.Kind != yaml.SequenceNode {
		return nil, false
	}
	for _, item := range node.Content {
		if item.Kind != yaml.ScalarNode || item.ShortTag() == "!!null" {
			return nil, false
		}
		items = append(items, item.Value)
	}
	return items, true
}
