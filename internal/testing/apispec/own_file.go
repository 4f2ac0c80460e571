package apispec

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/wire/openapi"
)

// OwnPrefix begins the path of each route in Wakeful's own file.
const OwnPrefix = "/wakeful/v1/"

const ownLocation = "urn:wakeful"

func (s *Spec) loadOwn(anthropicSchemas object) error {
	var parsed any
	if err := yaml.Unmarshal([]byte(openapi.YAML), &parsed); err != nil {
		return err
	}
	text, err := json.Marshal(parsed) // the compiler takes only JSON's types
	if err != nil {
		return err
	}
	doc, err := decode(text)
	if err != nil {
		return err
	}
	if err := s.linkToAnthropic(doc, anthropicSchemas); err != nil {
		return err
	}
	root, _ := doc.(object)
	s.own = node{root: root, fields: root}
	s.ownTemplates = templatesOf(child(root, "paths"))
	return s.compiler.AddResource(ownLocation, doc)
}

// linkToAnthropic gives each schema that has an x-anthropic-schema a format, which holds a
// value against that schema of Anthropic's. A reference would not do: those schemas are
// closed, so the fields in x-added must come off first.
func (s *Spec) linkToAnthropic(value any, anthropicSchemas object) error {
	children, _ := value.([]any)
	fields, _ := value.(object)
	for _, next := range slices.AppendSeq(children, maps.Values(fields)) {
		if err := s.linkToAnthropic(next, anthropicSchemas); err != nil {
			return err
		}
	}
	name, marked := fields["x-anthropic-schema"].(string)
	if !marked {
		return nil
	}
	if anthropicSchemas[name] == nil {
		return fmt.Errorf("there is no schema %s in Anthropic's file", name)
	}
	added, _ := fields["x-added"].([]any)
	format := name
	if len(added) > 0 {
		format = fmt.Sprint(name, " plus ", added)
	}
	fields["format"] = format
	s.compiler.RegisterFormat(&jsonschema.Format{Name: format, Validate: func(value any) error {
		theirs := without(value, func(field string, _ any) bool { return slices.Contains(added, any(field)) })
		return s.validateValue(location+"#/components/schemas/"+name, theirs)
	}})
	return nil
}

// without returns a copy of an object that lacks some fields, and any other value as it is.
func without(value any, drop func(field string, value any) bool) any {
	fields, ok := value.(object)
	if !ok {
		return value
	}
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, drop)
	return fields
}

// A node is an object in Wakeful's own file, and its place there. Its fields are nil if there is no such object.
type node struct {
	root, fields object
	pointer      string
}

func (n node) exists() bool { return n.fields != nil }

func (n node) text(key string) string {
	value, _ := n.fields[key].(string)
	return value
}

func (n node) required() bool { return n.fields["required"] == true }

func (n node) keys() []string { return slices.Sorted(maps.Keys(n.fields)) }

// at follows keys, and any reference that it meets.
func (n node) at(keys ...string) node {
	for _, key := range keys {
		n = n.step(key, n.fields[key])
	}
	return n
}

// items returns the objects of a list.
func (n node) items(key string) (items []node) {
	list, _ := n.fields[key].([]any)
	n.pointer += "/" + key
	for i, item := range list {
		items = append(items, n.step(strconv.Itoa(i), item))
	}
	return items
}

func (n node) step(key string, value any) node {
	n.pointer += "/" + pointerToken(key)
	n.fields, _ = value.(object)
	if ref, ok := strings.CutPrefix(n.text("$ref"), "#/"); ok {
		return node{root: n.root, fields: n.root}.at(strings.Split(ref, "/")...)
	}
	return n
}

// An OwnOperation is one of those in Wakeful's own file.
type OwnOperation struct {
	Method, Path string
	Role         string   // the least that its key needs
	Query        []string // the names of its query parameters, sorted
	Idempotent   bool     // it takes an Idempotency-Key
	Fields       []string // those that its JSON body may have, sorted

	node       node
	parameters []node
}

// Pattern returns the operation in the form of [http.ServeMux].
func (o OwnOperation) Pattern() string { return o.Method + " " + o.Path }

// OwnOperations returns all the operations in Wakeful's own file.
func (s *Spec) OwnOperations() (all []OwnOperation) {
	for _, path := range s.own.at("paths").keys() {
		for _, method := range s.own.at("paths", path).keys() {
			if operation, ok := s.ownOperationAt(strings.ToUpper(method), path); ok {
				all = append(all, operation)
			}
		}
	}
	return all
}

// OwnOperation returns that of a request, if Wakeful's own file has one.
func (s *Spec) OwnOperation(r *http.Request) (OwnOperation, bool) {
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	return s.ownOperationAt(method, s.ownTemplates.find(strings.Split(r.URL.EscapedPath(), "/"), ""))
}

func (s *Spec) ownOperationAt(method, path string) (OwnOperation, bool) {
	item := s.own.at("paths", path)
	o := OwnOperation{Method: method, Path: path, node: item.at(strings.ToLower(method))}
	o.Role = o.node.text("x-role")
	o.parameters = append(item.items("parameters"), o.node.items("parameters")...)
	for _, p := range o.parameters {
		if p.text("in") == "query" {
			o.Query = append(o.Query, p.text("name"))
		}
		o.Idempotent = o.Idempotent || p.text("name") == "Idempotency-Key"
	}
	slices.Sort(o.Query)

	body := o.bodySchema()
	for _, variant := range append(body.items("oneOf"), body) {
		o.Fields = append(o.Fields, variant.at("properties").keys()...)
	}
	slices.Sort(o.Fields)
	o.Fields = slices.Compact(o.Fields)
	return o, o.node.exists()
}

func (o OwnOperation) bodySchema() node {
	return o.node.at("requestBody", "content", jsonType, "schema")
}

func (s *Spec) validateOwn(schema node, value any) error {
	return s.validateValue(ownLocation+"#"+schema.pointer, value)
}
