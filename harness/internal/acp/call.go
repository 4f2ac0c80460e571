package acp

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// The statuses of a call that has left "pending".
const (
	InProgress = "in_progress"
	Completed  = "completed"
	Failed     = "failed"
)

// A Call is what a program reports of one use of its tools. In an update, an empty field is unchanged.
type Call struct {
	ID  string `json:"id"`
	New bool   `json:"new,omitempty"` // it is the first report

	Name   string          `json:"name,omitempty"`
	Title  string          `json:"title,omitempty"`
	Kind   string          `json:"kind,omitempty"`
	Status string          `json:"status,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"`
	Diffs  []Diff          `json:"diffs,omitempty"`
	Output []model.Block   `json:"output,omitempty"`

	// Printed is a command's output, for a program that streams it. An update adds to it.
	Printed string `json:"printed,omitempty"`
}

// A Diff is a change of one file.
type Diff struct {
	Path string `json:"path"`
	Old  string `json:"old_text"`
	New  string `json:"new_text"`
}

// Merge applies an update.
func (c *Call) Merge(update Call) {
	c.ID = update.ID
	c.Name = cmp.Or(update.Name, c.Name)
	c.Title = cmp.Or(update.Title, c.Title)
	c.Kind = cmp.Or(update.Kind, c.Kind)
	c.Status = cmp.Or(update.Status, c.Status)
	if update.Input != nil {
		c.Input = update.Input
	}
	if update.Diffs != nil {
		c.Diffs = update.Diffs
	}
	if update.Output != nil {
		c.Output = update.Output
	}
	c.Printed = modeltext.Shorten(c.Printed+update.Printed, maxOutput)
}

// Result returns the content of the call's result. A program that has streamed a command's
// output reports no more text than its exit status.
func (c *Call) Result() []model.Block {
	if c.Printed == "" {
		return c.Output
	}
	images := slices.DeleteFunc(slices.Clone(c.Output), func(b model.Block) bool { return b.Type == model.Text })
	return append([]model.Block{model.TextBlock(c.Printed)}, images...)
}

// IsOver reports whether the call has ended.
func (c *Call) IsOver() bool { return c.Status == Completed || c.Status == Failed }

// kinds maps each kind of call to its name in events, and to the standard tools whose policies govern it.
var kinds = map[string]struct {
	name  string
	tools []string
}{
	"execute":     {"bash", []string{"bash"}},
	"read":        {"read", []string{"read"}},
	"edit":        {"edit", []string{"edit", "write"}},
	"delete":      {"delete", []string{"edit", "write"}},
	"move":        {"move", []string{"edit", "write"}},
	"search":      {"search", []string{"glob", "grep"}},
	"fetch":       {"fetch", []string{session.WebFetch}},
	"think":       {"think", nil},
	"switch_mode": {"switch_mode", nil},
}

// EventName returns the tool's name for the call's event.
func (c *Call) EventName() string {
	if kind, known := kinds[c.Kind]; known {
		return kind.name
	}
	// A name from the program must not pass for a standard tool's, which clients and usage know.
	name := cmp.Or(c.Name, c.Title)
	if !wire.ValidToolName(name) || slices.Contains(session.StandardTools, name) {
		return "tool"
	}
	return name
}

// EventInput returns the input for the call's event, which is what a person confirms.
func (c *Call) EventInput() json.RawMessage {
	if c.Input != nil {
		return c.Input
	}
	return wire.JSON(struct {
		Title   string `json:"title"`
		Changes []Diff `json:"changes,omitempty"`
	}{c.Title, c.Diffs})
}

// Policy returns the strictest of the agent's policies for the call's kind, or "" if the agent
// lacks one of those tools. A call of an unknown kind could do anything, and so counts as a command.
func (c *Call) Policy(agent session.Tools) string {
	kind, known := kinds[c.Kind]
	if !known {
		kind = kinds["execute"]
	}
	strictness := []string{session.AlwaysAllow, session.Auto, session.AlwaysAsk}
	strictest := 0
	for _, tool := range kind.tools {
		policy, enabled := agent.Standard(tool)
		if !enabled {
			return ""
		}
		strictest = max(strictest, slices.Index(strictness, policy))
	}
	return strictness[strictest]
}

// IsOnServer reports whether the call is of one of the named tools of the MCP server [ServerName].
// The protocol has no field for that, so this goes by each program's way of naming such a tool.
// A model chooses the title of a command, so there the title counts for nothing.
func (c *Call) IsOnServer(tools []string) bool {
	input := gjson.ParseBytes(c.Input)
	_, knownKind := kinds[c.Kind]
	if knownKind {
		namesServer := input.Get("server").Str == ServerName && slices.Contains(tools, input.Get("tool").Str)
		return c.Kind == "execute" && namesServer && !input.Get("command").Exists()
	}
	for _, tool := range tools {
		names := []string{"mcp__" + ServerName + "__" + tool, ServerName + "_" + tool, ServerName + "/" + tool, "mcp." + ServerName + "." + tool}
		if slices.Contains(names, c.Name) || slices.Contains(names, c.Title) {
			return true
		}
	}
	return false
}
