package standin

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const markable = " type:string! cache_control:object|null"

var (
	messageShape = shapeOf("role:string! content:string|array!")
	blockShapes  = map[string]shape{
		"text":              shapeOf("text:string! citations:array|null" + markable),
		"image":             shapeOf("source:object!" + markable),
		"document":          shapeOf("source:object! title:string|null context:string|null citations:object|null" + markable),
		"search_result":     shapeOf("source:string! title:string! content:array! citations:object" + markable),
		"tool_use":          shapeOf("id:string! name:string! input:object! caller:object" + markable),
		"tool_result":       shapeOf("tool_use_id:string! content:string|array is_error:bool" + markable),
		"thinking":          shapeOf("type:string! thinking:string! signature:string!"),
		"redacted_thinking": shapeOf("type:string! data:string!"),
	}
	// blocksIn lists the types of block that each place may hold.
	blocksIn = map[string]string{
		"system":        "text",
		"user":          "text image document search_result tool_result",
		"assistant":     "text thinking redacted_thinking tool_use",
		"tool_result":   "text image document search_result",
		"search_result": "text",
	}
	callID = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)
)

func (c *checker) system(f fields) error {
	var texts []string
	for i, v := range blocksOf(f["system"]) {
		path := "system." + strconv.Itoa(i)
		b, bf, err := c.block(path, "system", v)
		if err != nil {
			return err
		}
		if err := c.extend(path, "system", bf); err != nil {
			return err
		}
		texts = append(texts, b.Text)
	}
	c.System = strings.Join(texts, "\n")
	return nil
}

func (c *checker) messages(f fields) error {
	// A change to these settings loses the cached messages, and only those.
	c.cacheKey = c.cacheKey.then(c.Effort + f["thinking"].Raw + f["tool_choice"].Raw)
	for i, v := range f["messages"].Array() {
		if err := c.message("messages."+strconv.Itoa(i), v); err != nil {
			return err
		}
	}
	if len(c.Messages) == 0 {
		return invalid("messages", "at least one message is required")
	}
	return c.requireResults("messages")
}

func (c *checker) message(path string, v gjson.Result) error {
	f, err := messageShape.read(path, v)
	if err != nil {
		return err
	}
	role, blocks := f["role"].Str, blocksOf(f["content"])
	before := ""
	if n := len(c.Messages); n > 0 {
		before = c.Messages[n-1].Role
	}
	switch {
	case !among(role, "user assistant system"):
		return invalid(path+".role", "must be user, assistant or system")
	case role == "system" && !c.traits.systemMessages:
		return invalid(path+".role", "this model does not take system messages")
	case role == "system" && !among(before, "user system"), before == "system" && role == "user":
		return invalid(path+".role", "a system message must follow the user's, and be last or followed by the assistant's")
	case len(c.Messages) == 0 && role != "user":
		return invalid(path+".role", "the first message must be the user's")
	case len(blocks) == 0:
		return invalid(path+".content", "must not be empty")
	}
	if before != role {
		if role != "user" {
			if err := c.requireResults(path); err != nil {
				return err
			}
		}
		c.Messages = append(c.Messages, Message{Role: role})
	}

	m := &c.Messages[len(c.Messages)-1]
	for i, v := range blocks {
		path := path + ".content." + strconv.Itoa(i)
		b, bf, err := c.block(path, role, v)
		if err != nil {
			return err
		}
		if err := c.pair(path, role, b); err != nil {
			return err
		}
		if err := c.extend(path, role, bf); err != nil {
			return err
		}
		m.Blocks = append(m.Blocks, b)
	}
	if isThinking(m.Blocks[len(m.Blocks)-1].Type) {
		return invalid(path, "an assistant message cannot end with thinking")
	}
	return nil
}

// pair checks that each call has one result, first in the next user message.
func (c *checker) pair(path, role string, b Block) error {
	switch {
	case b.Type == "tool_use":
		if c.callIDs[b.ID] {
			return invalid(path, "tool_use ids must be unique, but %s is repeated", b.ID)
		}
		c.callIDs[b.ID] = true
		c.open = append(c.open, b.ID)
	case b.Type == "tool_result":
		i := slices.Index(c.open, b.ID)
		if i < 0 {
			return invalid(path, "the tool_result for %s answers no open tool_use in the previous message", b.ID)
		}
		c.open = slices.Delete(c.open, i, i+1)
	case role == "user":
		return c.requireResults(path)
	}
	return nil
}

func (c *checker) requireResults(path string) error {
	if len(c.open) > 0 {
		return invalid(path, "tool_use ids have no tool_result immediately after: %s", strings.Join(c.open, ", "))
	}
	return nil
}

// block checks a block by itself, and counts its tokens.
func (c *checker) block(path, place string, v gjson.Result) (Block, fields, error) {
	b := Block{Type: v.Get("type").Str}
	if !among(b.Type, blocksIn[place]) {
		return b, nil, invalid(path+".type", "%q is not allowed in %s content", b.Type, place)
	}
	f, err := blockShapes[b.Type].read(path, v)
	if err != nil {
		return b, nil, err
	}
	switch b.Type {
	case "text":
		b.Text = f["text"].Str
		if strings.TrimSpace(b.Text) == "" {
			err = invalid(path+".text", "must hold text other than whitespace")
		}
	case "thinking", "redacted_thinking":
		b.Text = f["thinking"].Str
		err = c.signer.verify(path, b.Text, f["signature"].Str+f["data"].Str, c.traits.bindsThinking)
	case "tool_use":
		b.ID = f["id"].Str
		b.Name = f["name"].Str
		b.Input = f["input"].Raw
		if !callID.MatchString(b.ID) {
			err = invalid(path+".id", "must match %s", callID)
		} else if b.Name == "" || len(b.Name) > 200 {
			err = invalid(path+".name", "must have 1 to 200 characters")
		}
	case "tool_result", "search_result":
		b.ID = f["tool_use_id"].Str
		b.IsError = f["is_error"].Bool()
		err = c.nested(path, &b, f["content"])
		return b, f, err // the inner blocks have been counted
	case "image":
		err = c.image(path+".source", f["source"])
	case "document":
		err = c.document(path, f)
	}
	c.Tokens += tokens(len(b.Text) + len(b.Name) + len(b.Input))
	return b, f, err
}

// nested checks the blocks inside b, and adds them to it.
func (c *checker) nested(path string, b *Block, content gjson.Result) error {
	var texts []string
	for i, v := range blocksOf(content) {
		path := path + ".content." + strconv.Itoa(i)
		inner, f, err := c.block(path, b.Type, v)
		if err != nil {
			return err
		}
		if _, err := c.countMark(path+".cache_control", f["cache_control"]); err != nil {
			return err
		}
		b.Content = append(b.Content, inner)
		if inner.Text != "" {
			texts = append(texts, inner.Text)
		}
	}
	b.Text = strings.Join(texts, "\n")
	if b.IsError && len(b.Content) == 0 {
		return invalid(path+".content", "cannot be empty if is_error is true")
	}
	for _, inner := range b.Content {
		if b.IsError && inner.Type != "text" {
			return invalid(path, "all content must be text if is_error is true")
		}
		if (inner.Type == "search_result") != (b.Content[0].Type == "search_result") {
			return invalid(path, "if any block is a search_result, all must be")
		}
	}
	return nil
}

// blocksOf returns content as blocks: a string is short for one text block.
func blocksOf(content gjson.Result) []gjson.Result {
	switch {
	case content.Type != gjson.String:
		return content.Array()
	case content.Str == "":
		return nil
	}
	return []gjson.Result{gjson.Parse(`{"type":"text","text":` + content.Raw + `}`)}
}

func isThinking(blockType string) bool {
	return blockType == "thinking" || blockType == "redacted_thinking"
}
