package scripted

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
	"github.com/wakeful/wakeful/model"
)

type script struct {
	turns []turn
}

// A turn answers one message. It has at least one step.
type turn struct {
	match string // normalized; empty for a turn that is played in order
	steps []step
}

// A step's parts happen in the order of its fields.
type step struct {
	wait       time.Duration
	think, say string
	calls      []call
	fail       string
}

type call struct {
	tool  string
	input json.RawMessage
}

const refusal = "refusal"

var (
	failures = []string{
		string(model.Overloaded), string(model.RateLimited), string(model.Unavailable),
		string(model.Billing), string(model.Rejected), refusal,
	}
	toolName    = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)
	placeholder = regexp.MustCompile(`\{\{ *\w+ *\}\}`)
)

// load reads a script from a file.
func load(path string) (*script, error) {
	data, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parse(data)
}

func parse(data []byte) (*script, error) {
	root, err := yamlfile.Parse(data)
	if err != nil {
		return nil, err
	}
	if root == nil {
		return nil, errors.New(`the file is empty: a script starts with "turns:"`)
	}
	if err := yamlfile.CheckComments(data, []*yaml.Node{root}, kindOfText); err != nil {
		return nil, err
	}
	var d decoder
	s := new(script)
	for _, n := range d.list(root, d.fields(root, "a script", "turns"), "turns") {
		s.turns = append(s.turns, d.turn(n))
	}
	return s, d.err
}

// kindOfText returns the kind of text in the field at a path of keys.
func kindOfText(keys []string) yamlfile.Kind {
	switch key := keys[len(keys)-1]; {
	case key == "match" || key == "run" || slices.Contains(keys, "input"):
		return yamlfile.Label
	case key == "say" || key == "think":
		return yamlfile.Prose
	}
	return yamlfile.Token
}

func (d *decoder) turn(n *yaml.Node) turn {
	f := d.fields(n, "a turn", "match", "steps")
	t := turn{match: normalize(d.text(f, "match"))}
	items := d.list(n, f, "steps")
	for i, item := range items {
		s := d.step(item)
		if s.fail != "" && i < len(items)-1 {
			d.fail(items[i+1], "this step comes after fail, so it would never be played: move it to a turn of its own")
		}
		t.steps = append(t.steps, s)
	}
	return t
}

func (d *decoder) step(n *yaml.Node) step {
	f := d.fields(n, "a step", "wait", "think", "say", "run", "call", "input", "calls", "fail")
	s := step{think: d.template(f, "think"), say: d.template(f, "say"), fail: d.text(f, "fail")}
	if len(f) == 0 {
		d.fail(n, "this step is empty: give it something to say, run or call")
	}
	if text := d.text(f, "wait"); text != "" {
		var err error
		if s.wait, err = time.ParseDuration(strings.ReplaceAll(text, " ", "")); err != nil || s.wait < 0 {
			d.fail(f["wait"], "wait is %q, but must be a time with a unit, such as 500ms or 2s", text)
		}
	}

	single := f["run"] != nil || f["call"] != nil || f["input"] != nil
	switch {
	case single && f["calls"] != nil:
		d.fail(n, "this step has both calls and a single call: move that call into the list")
	case single:
		s.calls = []call{d.call(n, f)}
	case f["calls"] != nil:
		for _, item := range d.list(n, f, "calls") {
			s.calls = append(s.calls, d.call(item, d.fields(item, "a call", "run", "call", "input")))
		}
	}

	if s.fail != "" && !slices.Contains(failures, s.fail) {
		d.fail(f["fail"], "fail is %q, but must be one of %s", s.fail, strings.Join(failures, ", "))
	}
	if s.fail != "" && len(s.calls) > 0 {
		d.fail(n, "a step cannot both call a tool and fail: make them two steps")
	}
	return s
}

func (d *decoder) call(n *yaml.Node, f fields) call {
	switch {
	case f["run"] != nil && (f["call"] != nil || f["input"] != nil):
		d.fail(n, "run takes no call or input: list several calls under calls")
	case f["run"] != nil:
		return bash(d.text(f, "run"))
	case f["call"] == nil:
		d.fail(n, "the tool is missing: name it with call, or give a command with run")
	}
	c := call{tool: d.text(f, "call"), input: json.RawMessage("{}")}
	if c.tool != "" && !toolName.MatchString(c.tool) {
		d.fail(f["call"], "call is %q, but must be a tool's name: letters, digits, _ and -", c.tool)
	}
	if input := f["input"]; input != nil {
		if input.Kind != yaml.MappingNode {
			d.fail(input, "input must be keys with values, such as {city: Paris}, not %s", describe(input))
		}
		c.input = d.appendJSON(nil, input)
	}
	return c
}

// template returns text that may quote the conversation.
func (d *decoder) template(f fields, key string) string {
	return placeholder.ReplaceAllStringFunc(d.text(f, key), func(found string) string {
		found = strings.ReplaceAll(found, " ", "")
		if found != "{{output}}" && found != "{{message}}" {
			d.fail(f[key], "%s holds %s, but only {{output}} and {{message}} can be filled in", key, found)
		}
		return found
	})
}
