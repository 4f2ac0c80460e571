package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// handField is the argument by which a model picks among several hands.
const handField = "hand"

// boxes returns the hands that the thread may use.
func (t *thread) boxes() []*box {
	if t.hands == nil {
		return t.s.boxes
	}
	return slices.DeleteFunc(slices.Clone(t.s.boxes), func(b *box) bool { return !slices.Contains(t.hands, b.Sandbox) })
}

func namesOf(boxes []*box) (names []string) {
	for _, b := range boxes {
		names = append(names, b.Name)
	}
	return names
}

// toolsOf returns what a hand can do.
func (s *state) toolsOf(b *box) []sandbox.Tool {
	if b.Provider != "" && !b.Worker {
		return s.setup.Providers[b.Provider]
	}
	var tools []sandbox.Tool
	for _, tool := range s.setup.Tools {
		if tool.Outside {
			continue
		}
		if b.Worker {
			spec, standard := toolspec.Find(tool.Name)
			if !standard {
				continue
			}
			tool.Tool = spec.ForWorker().Describe()
		}
		tools = append(tools, tool)
	}
	return tools
}

// handOffers lists each tool of the thread's hands once, as the first to have it
// describes it. A standard tool that a worker has too is described as the
// worker's, which takes the fewest inputs.
func (t *thread) handOffers() (offers []offer) {
	boxes := t.boxes()
	for _, b := range boxes {
		for _, tool := range t.s.toolsOf(b) {
			if i := slices.IndexFunc(offers, func(o offer) bool { return o.Name == tool.Name }); i >= 0 {
				offers[i].hands = append(offers[i].hands, b)
				if b.Worker && toolspec.Describes(offers[i].Tool) {
					offers[i].Tool = tool.Tool
				}
			} else if policy, enabled := t.agent.Tools.Standard(tool.Name); enabled {
				offers = append(offers, offer{Tool: tool.Tool, policy: policy, event: session.AgentToolUse, hands: []*box{b}, picks: len(boxes) > 1})
			}
		}
	}
	return offers
}

// onMain reports whether the server can run the tool on the main hand.
func (o offer) onMain() bool {
	return o.hands != nil && o.hands[0].Name == wire.MainHand && !o.hands[0].Worker
}

// ownsField reports whether the tool has an argument of that name already. Its
// calls then go to the first hand that has it.
func (o offer) ownsField() bool {
	return gjson.GetBytes(o.InputSchema, "properties."+handField).Exists()
}

// shown returns the tool with the argument that picks a hand, if it takes one.
func (o offer) shown() model.Tool {
	schema := wire.As[map[string]json.RawMessage](o.InputSchema)
	if !o.picks || o.ownsField() || schema == nil {
		return o.Tool
	}
	properties := map[string]json.RawMessage{}
	if given := wire.As[map[string]json.RawMessage](schema["properties"]); given != nil {
		properties = given
	}
	properties[handField] = wire.JSON(map[string]any{
		"type": "string", "enum": namesOf(o.hands),
		"description": "Where to run this. Each hand is a separate machine with its own files and shell. The default is " + o.hands[0].Name + ".",
	})
	schema["properties"] = wire.JSON(properties)
	o.InputSchema = wire.JSON(schema)
	return o.Tool
}

// pick returns the hand that a call is for, or why none can run it.
func (o offer) pick(input json.RawMessage) (_ *box, refusal string) {
	b, refusal := o.namedHand(input)
	if b == nil || !b.Worker {
		return b, refusal
	}
	// A worker might ignore what is wrong with the input, and run the rest.
	spec, _ := toolspec.Find(o.Name)
	if _, err := spec.ForWorker().Parse(withoutHand(input)); err != nil {
		return nil, err.Error() + "."
	}
	return b, ""
}

func (o offer) namedHand(input json.RawMessage) (_ *box, refusal string) {
	var given []gjson.Result
	for key, value := range gjson.ParseBytes(input).ForEach {
		if key.Str == handField && value.Type != gjson.Null {
			given = append(given, value)
		}
	}
	// A model may name a hand that has been detached since, so this holds for one hand too.
	if len(given) == 0 || o.ownsField() {
		return o.hands[0], ""
	}
	if i := slices.Index(namesOf(o.hands), given[0].Str); i >= 0 && len(given) == 1 {
		return o.hands[i], ""
	}
	return nil, fmt.Sprintf("%q must be given at most once, and name a hand that has this tool: %s.", handField, strings.Join(namesOf(o.hands), ", "))
}

// address makes a call one for a hand. A worker runs every call whose name it
// knows, as it is, so in a session that has one the others get another name.
func (t *thread) address(use *wire.ToolUse, data *callData, b *box, o offer) {
	picked := gjson.GetBytes(use.Input, handField).Exists() && !o.ownsField()
	data.Worker = b.Worker
	data.Sandbox = b.Sandbox
	data.Picked = picked && !b.Worker
	if input := t.s.standardInput(b, *use, data.Picked); input != nil {
		data.Written = use.Input
		use.Input = input
	}
	if !b.Worker && t.s.log.Worker() != nil {
		data.Alias = use.Name
		use.Name += "@" + b.Name
	}
}

// standardInput returns a standard tool's input under its schema's names and
// types, which are those that workers know and that clients look at before they
// confirm a call. It returns nil if the input is to stay as it was written.
func (s *state) standardInput(b *box, use wire.ToolUse, keepHand bool) json.RawMessage {
	spec, _ := toolspec.Find(use.Name)
	if b.Worker {
		spec = spec.ForWorker()
	}
	isStandard := func(tool sandbox.Tool) bool { return tool.Name == use.Name && toolspec.Describes(tool.Tool) }
	if !slices.ContainsFunc(s.toolsOf(b), isStandard) {
		return nil
	}
	input, err := spec.Parse(withoutHand(use.Input))
	if err != nil {
		return nil // the hand says what is wrong
	}
	if keepHand {
		input[handField] = b.Name
	}
	if input.Equals(use.Input) {
		return nil
	}
	return wire.JSON(input)
}

// tool returns the name by which its hand knows a call's tool.
func (c *call) tool() string { return cmp.Or(c.Alias, c.Name) }

func withoutHand(input json.RawMessage) json.RawMessage {
	var fields []string
	for key, value := range gjson.ParseBytes(input).ForEach {
		if key.Str != handField {
			fields = append(fields, key.Raw+":"+value.Raw)
		}
	}
	return json.RawMessage("{" + strings.Join(fields, ",") + "}")
}
