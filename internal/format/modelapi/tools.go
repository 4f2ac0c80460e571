package modelapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

const (
	maxTools      = 1024
	maxCallerName = 256 // of a tool or a namespace
	maxIdentifier = 128 // a tool's name or a call's id, as Claude takes them

	// defaultNamespace holds the tools that have no other, so it adds nothing to a name.
	defaultNamespace = "functions"
)

// The kinds of tool in the Responses API that a model is shown as functions.
const (
	customTool = "custom"      // its input is free text
	searchTool = "tool_search" // the caller looks for more tools
)

// A Declared is a tool as its caller knows it.
type Declared struct {
	Kind      string `json:"kind,omitempty"` // empty for a function
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// An Alias says which of the caller's tools the model knows by a name.
type Alias struct {
	Name string   `json:"name"`
	Tool Declared `json:"tool"`
}

// modelName returns the name by which the model knows the tool.
func (t Declared) modelName() string { return identifier(namePrefix(t.Namespace) + t.Name) }

func namePrefix(namespace string) string {
	if namespace == "" || namespace == defaultNamespace {
		return ""
	}
	return strings.TrimSuffix(namespace, "__") + "__"
}

// declared undoes modelName.
func (s Shape) declared(name string) Declared {
	if i := slices.IndexFunc(s.Aliases, func(a Alias) bool { return a.Name == name }); i >= 0 {
		return s.Aliases[i].Tool
	}
	tool := Declared{Name: name}
	for _, namespace := range s.Namespaces {
		if rest, ok := strings.CutPrefix(name, namePrefix(namespace)); ok && len(rest) <= len(tool.Name) {
			tool = Declared{Namespace: namespace, Name: rest}
		}
	}
	return tool
}

// identifier returns text as it is if Claude takes it as a name or an id, or else a form of it that Claude takes.
func identifier(text string) string {
	plain := strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, text)
	if plain == text && text != "" && len(text) <= maxIdentifier {
		return text
	}
	suffix := "_" + digest(text)
	return plain[:min(len(plain), maxIdentifier-len(suffix))] + suffix
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return shortHash(sum[:])
}

func shortHash(sum []byte) string { return hex.EncodeToString(sum[:6]) }

// A toolset holds a request's tools, in the order of their first declarations.
type toolset struct {
	tools      []model.Tool
	declared   []Declared // in the same order
	indexes    map[string]int
	namespaces []string
}

// declare adds a tool, or replaces its earlier declaration. The schema may be absent.
func (t *toolset) declare(declared Declared, description string, schema gjson.Result) error {
	tool := model.Tool{Name: declared.modelName(), Description: description, InputSchema: objectSchema(schema)}
	i, known := t.indexes[tool.Name]
	switch {
	case declared.Name == "" || max(len(declared.Name), len(declared.Namespace)) > maxCallerName:
		return wire.Invalid("name", "must have 1 to %d bytes", maxCallerName)
	case tool.InputSchema == nil:
		return wire.Invalid("", "the tool's schema must describe an object, in at most %d levels", maxObjectDepth)
	case known && t.declared[i] != declared:
		return wire.Invalid("name", "two tools would both be called %s: rename one", tool.Name)
	case known:
		t.tools[i] = tool
		return nil
	case len(t.tools) == maxTools:
		return wire.Invalid("", "a request may have at most %d tools", maxTools)
	case t.indexes == nil:
		t.indexes = map[string]int{}
	}
	t.indexes[tool.Name] = len(t.tools)
	t.tools = append(t.tools, tool)
	t.declared = append(t.declared, declared)
	if declared.Namespace != "" && !slices.Contains(t.namespaces, declared.Namespace) {
		t.namespaces = append(t.namespaces, declared.Namespace)
	}
	return nil
}

// aliases returns those that a [Shape] needs beside the namespaces.
func (t *toolset) aliases() (aliases []Alias) {
	shape := Shape{Namespaces: t.namespaces}
	for i, tool := range t.tools {
		if shape.declared(tool.Name) != t.declared[i] {
			aliases = append(aliases, Alias{Name: tool.Name, Tool: t.declared[i]})
		}
	}
	return aliases
}

// objectSchema returns a schema with the type "object", which Claude insists on, or nil if it cannot have that type.
func objectSchema(schema gjson.Result) json.RawMessage {
	compact := compactObject(cmp.Or(schema.Raw, "{}"), maxObjectDepth)
	kind := schema.Get("type")
	switch {
	case schema.Type == gjson.Null || string(compact) == "{}":
		return json.RawMessage(`{"type":"object","properties":{}}`)
	case compact == nil || kind.Exists() && kind.Str != "object":
		return nil
	case !kind.Exists():
		return append([]byte(`{"type":"object",`), compact[1:]...)
	}
	return compact
}

// callBlock returns an earlier call. Input that is not a JSON object is wrapped and not refused,
// since the caller cannot change what a model once wrote.
func callBlock(id string, tool Declared, input string) model.Block {
	call := model.Block{Type: model.ToolUse, ID: id, Name: tool.modelName()}
	call.Input = compactObject(cmp.Or(strings.TrimSpace(input), "{}"), maxObjectDepth)
	if call.Input == nil {
		call.Input = wire.JSON(object{"arguments": input})
	}
	return call
}
