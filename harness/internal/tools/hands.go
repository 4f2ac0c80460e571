package tools

import (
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

// A Hand is one of a session's hands, with the tools that it can run.
type Hand struct {
	wire.Hand
	Tools []sandbox.Tool
}

// IsMain reports whether the hand is the session's first.
func (h Hand) IsMain() bool { return h.Name == wire.MainHand }

// Names returns the names of some hands.
func Names(hands []Hand) (names []string) {
	for _, h := range hands {
		names = append(names, h.Name)
	}
	return names
}

// ReadOnly reports whether a list has a tool of that name which changes nothing.
func ReadOnly(tools []sandbox.Tool, name string) bool {
	return slices.ContainsFunc(tools, func(t sandbox.Tool) bool { return t.Name == name && t.ReadOnly })
}

// A Catalog holds the tools that a server has.
type Catalog struct {
	Default   []sandbox.Tool            // the server's own, and its default provider's
	Providers map[string][]sandbox.Tool // of each provider that a hand may name
}

// Of returns the tools that a hand can run.
func (c Catalog) Of(h wire.Hand) []sandbox.Tool {
	if h.Provider != "" && !h.Worker {
		return c.Providers[h.Provider]
	}
	var tools []sandbox.Tool
	for _, tool := range c.Default {
		if tool.Outside {
			continue
		}
		if h.Worker {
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

// HandOffers lists each tool of the hands once, as the first hand to have it describes
// it. A standard tool that a worker has too is described as the worker's, which takes
// the fewest inputs.
func HandOffers(hands []Hand, agent *wire.SessionAgent) (offers []Offer) {
	for _, h := range hands {
		for _, tool := range h.Tools {
			if i := slices.IndexFunc(offers, func(o Offer) bool { return o.Name == tool.Name }); i >= 0 {
				offers[i].Hands = append(offers[i].Hands, h)
				if h.Worker && toolspec.Describes(offers[i].Tool) {
					offers[i].Tool = tool.Tool
				}
			} else if policy, enabled := agent.Tools.Standard(tool.Name); enabled {
				offers = append(offers, Offer{Tool: tool.Tool, Policy: policy, Event: session.AgentToolUse, Hands: []Hand{h}, Picks: len(hands) > 1})
			}
		}
	}
	return offers
}

// OnMain reports whether the server can run the tool on the main hand.
func (o Offer) OnMain() bool {
	return o.Hands != nil && o.Hands[0].Name == wire.MainHand && !o.Hands[0].Worker
}

// ownsField reports whether the tool has an argument of that name already. Its
// calls then go to the first hand that has it.
func (o Offer) ownsField() bool {
	return gjson.GetBytes(o.InputSchema, "properties."+handField).Exists()
}

// Shown returns the tool with the argument that picks a hand, if it takes one.
func (o Offer) Shown() model.Tool {
	schema := wire.As[map[string]json.RawMessage](o.InputSchema)
	if !o.Picks || o.ownsField() || schema == nil {
		return o.Tool
	}
	properties := map[string]json.RawMessage{}
	if given := wire.As[map[string]json.RawMessage](schema["properties"]); given != nil {
		properties = given
	}
	properties[handField] = wire.JSON(map[string]any{
		"type": "string", "enum": Names(o.Hands),
		"description": "Where to run this. Each hand is a separate machine with its own files and shell. The default is " + o.Hands[0].Name + ".",
	})
	schema["properties"] = wire.JSON(properties)
	o.InputSchema = wire.JSON(schema)
	return o.Tool
}

// pick returns the hand that a call is for, or why none can run it.
func (o Offer) pick(input json.RawMessage) (_ *Hand, refusal string) {
	h, refusal := o.namedHand(input)
	if h == nil || !h.Worker {
		return h, refusal
	}
	// A worker might ignore what is wrong with the input, and run the rest.
	spec, _ := toolspec.Find(o.Name)
	if _, err := spec.ForWorker().Parse(withoutHand(input)); err != nil {
		return nil, err.Error() + "."
	}
	return h, ""
}

func (o Offer) namedHand(input json.RawMessage) (_ *Hand, refusal string) {
	var given []gjson.Result
	for key, value := range gjson.ParseBytes(input).ForEach {
		if key.Str == handField && value.Type != gjson.Null {
			given = append(given, value)
		}
	}
	// A model may name a hand that has been detached since, so this holds for one hand too.
	if len(given) == 0 || o.ownsField() {
		return &o.Hands[0], ""
	}
	if i := slices.Index(Names(o.Hands), given[0].Str); i >= 0 && len(given) == 1 {
		return &o.Hands[i], ""
	}
	return nil, fmt.Sprintf("%q must be given at most once, and name a hand that has this tool: %s.", handField, strings.Join(Names(o.Hands), ", "))
}

// address routes a call to a hand. A worker runs every call whose name it
// knows, so in a session with a worker, the calls for other hands get another name.
func (ts Toolset) address(use *session.ToolUse, data *Data, h *Hand, o Offer) {
	picked := gjson.GetBytes(use.Input, handField).Exists() && !o.ownsField()
	data.Worker = h.Worker
	data.Sandbox = h.Sandbox
	data.Parallel = h.runsInParallel(o.Name)
	data.Picked = picked && !h.Worker
	if input := h.standardInput(*use, data.Picked); input != nil {
		data.Written = use.Input
		use.Input = input
	}
	if !h.Worker && ts.HasWorker {
		data.Alias = use.Name
		use.Name += "@" + h.Name
	}
}

// standardInput returns a standard tool's input under its schema's names and
// types, which are those that workers know and that clients look at before they
// confirm a call. It returns nil if the input is to stay as it was written.
func (h *Hand) standardInput(use session.ToolUse, keepHand bool) json.RawMessage {
	spec, _ := toolspec.Find(use.Name)
	if h.Worker {
		spec = spec.ForWorker()
	}
	isStandard := func(tool sandbox.Tool) bool { return tool.Name == use.Name && toolspec.Describes(tool.Tool) }
	if !slices.ContainsFunc(h.Tools, isStandard) {
		return nil
	}
	input, err := spec.Parse(withoutHand(use.Input))
	if err != nil {
		return nil // the hand says what is wrong
	}
	if keepHand {
		input[handField] = h.Name
	}
	if input.Equals(use.Input) {
		return nil
	}
	return wire.JSON(input)
}

func withoutHand(input json.RawMessage) json.RawMessage {
	var fields []string
	for key, value := range gjson.ParseBytes(input).ForEach {
		if key.Str != handField {
			fields = append(fields, key.Raw+":"+value.Raw)
		}
	}
	return json.RawMessage("{" + strings.Join(fields, ",") + "}")
}
