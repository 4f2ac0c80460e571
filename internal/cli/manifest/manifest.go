// Package manifest reads the files of `wakeful apply`, and works out the requests that make
// each object match its document. It does no I/O. Documents are validated by the API's own
// decoder, and every error names a file and a line.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
	"github.com/wakeful/wakeful/internal/wire"
)

// A Document describes one object completely: any field that it omits takes its default.
type Document struct {
	Type, Name string

	kind *kind
	file string
	line int
	body *yaml.Node // the API's create body
}

// Parse returns the documents of a file. Each item of a list counts as one.
func Parse(file string, data []byte) (docs []*Document, _ error) {
	roots, err := yamlfile.ParseAll(data)
	if err == nil {
		err = yamlfile.CheckComments(data, roots, kindOfText)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	for _, root := range roots {
		nodes := []*yaml.Node{root}
		if root.Kind == yaml.SequenceNode {
			nodes = root.Content
		}
		for _, node := range nodes {
			d := &Document{file: file, line: node.Line, body: node}
			if err := d.read(); err != nil {
				return nil, d.Locate(err)
			}
			docs = append(docs, d)
		}
	}
	return docs, nil
}

// kindOfText says what kind of text belongs in the field at a path of keys.
func kindOfText(keys []string) yamlfile.Kind {
	switch keys[len(keys)-1] {
	case "system", "description", "instructions", "text", "content", "title", "context", "data":
		return yamlfile.Prose
	case "name":
		return yamlfile.Label
	}
	if slices.Contains(keys, "metadata") || slices.Contains(keys, "input_schema") {
		return yamlfile.Label
	}
	return yamlfile.Token
}

func (d *Document) read() error {
	if d.body.Kind != yaml.MappingNode {
		return errors.New("write an object as fields, beginning with one such as `type: agent`")
	}
	var types []string
	given := field(d.body, "type")
	if given == nil && field(d.body, "disabled_reason") != nil { // the API shows one with no type
		given = &yaml.Node{Value: "webhook"}
	}
	for _, k := range kinds {
		types = append(types, k.name)
		if given != nil && strings.EqualFold(strings.TrimSpace(given.Value), k.name) {
			d.kind = k
			d.Type = k.name
		}
	}
	if given == nil {
		return fmt.Errorf("the field type is missing; it is one of %s", strings.Join(types, ", "))
	} else if d.kind == nil {
		return wire.Invalid("type", "must be one of %s, not %s", strings.Join(types, ", "), wire.Quote(given.Value))
	}

	dropped := []string{"type"}
	if field(d.body, "id") != nil && field(d.body, "created_at") != nil { // saved from `show` or the API
		dropped = serverFields
	}
	d.body = without(d.body, "", dropped)
	if err := expandCommands(d.body); err != nil {
		return err
	}
	for {
		draft, err := d.kind.draft(encode(d.body, nil), gjson.Result{}, nil)
		if err == nil {
			d.Name = gjson.GetBytes(wire.JSON(draft.object), "name").Str
			return nil
		}
		if _, node := locate(d.body, d.line, err.Error()); !retype(node, err.Error()) {
			return err
		}
	}
}

// Locate adds the file and line to an error. If the error starts with a field's path, as the
// server's errors do, it uses that field's line. Otherwise it uses the document's first line.
func (d *Document) Locate(err error) error {
	line, _ := locate(d.body, d.line, err.Error())
	return fmt.Errorf("%s: line %d: %w", d.file, line, err)
}

// Order sorts documents so that each comes after those that it may refer to. It refuses two
// documents for one object.
func Order(docs []*Document) error {
	seen := map[[2]string]*Document{}
	for _, d := range docs {
		if first := seen[[2]string{d.Type, d.Name}]; first != nil {
			return d.Locate(wire.Invalid("name", "the %s %s is also at line %d of %s; keep one", d.Type, wire.Quote(d.Name), first.line, first.file))
		}
		seen[[2]string{d.Type, d.Name}] = d
	}
	// An agent on a roster cannot have a roster itself, so two ranks in a kind are enough.
	rank := func(d *Document) int {
		if slices.ContainsFunc(d.references(), func(r reference) bool { return r.to == d.Type }) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(docs, func(a, b *Document) int {
		return cmp.Or(slices.Index(kinds, a.kind)-slices.Index(kinds, b.kind), rank(a)-rank(b))
	})
	return nil
}

// A reference is a field in which the API takes an id, and in which a document may give a name instead.
type reference struct {
	node *yaml.Node
	to   string
}

func (d *Document) references() (all []reference) {
	for _, place := range d.kind.references {
		for _, node := range scalarsAt(d.body, strings.Split(place.path, ".")) {
			all = append(all, reference{node, place.to})
		}
	}
	return all
}

// A Plan is the request that makes an object match its document.
type Plan struct {
	Body    json.RawMessage // creates the object, or updates it if there is one
	Object  gjson.Result    // as it will then be, but for what only the server knows
	Changes []Change        // none if nothing differs that the server shows

	// HasToken says that the body holds a repository's token. The stored one cannot
	// be read, so the request is needed even with no changes.
	HasToken bool
}

// Plan compares the document with the stored object of the same name, if there is one. It
// calls find for each object that the document refers to, and those must exist.
func (d *Document) Plan(old gjson.Result, find func(objectType, nameOrID string) (gjson.Result, error)) (Plan, error) {
	ids, named := map[*yaml.Node]string{}, map[string]gjson.Result{}
	for _, ref := range d.references() {
		object, err := find(ref.to, ref.node.Value)
		if err != nil {
			return Plan{}, fmt.Errorf("%s: line %d: %w", d.file, ref.node.Line, err)
		}
		id := object.Get("id").Str
		ids[ref.node] = id
		named[id] = object
	}
	body := encode(d.body, ids)
	draft, err := d.kind.draft(body, old, named)
	if err != nil {
		return Plan{}, d.Locate(err)
	}
	if old.Exists() {
		body = wire.JSON(draft.update)
	}
	object := gjson.ParseBytes(wire.JSON(draft.object))
	return Plan{Body: body, Object: object, Changes: Compare(old, object), HasToken: hasToken(body)}, nil
}
