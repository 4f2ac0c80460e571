package model

import (
	"encoding/json"
	"fmt"
)

// Role says who wrote a [Message].
type Role string

// The roles in a conversation.
const (
	User      Role = "user"
	Assistant Role = "assistant"

	// A System message has only text. It follows a [User] message, and is either last or
	// followed by an [Assistant] message.
	System Role = "system"
)

// A Message is one side's turn in a conversation.
//
// Its blocks stay encoded, as compact JSON objects in the form of [Block].
// Caches and thinking signatures need history to be resent exactly, and a long
// history is then joined at each step instead of encoded again.
type Message struct {
	Role    Role
	Content []json.RawMessage
}

// Blocks decodes the message's content.
func (m Message) Blocks() ([]Block, error) {
	blocks := make([]Block, len(m.Content))
	for i, raw := range m.Content {
		if err := json.Unmarshal(raw, &blocks[i]); err != nil {
			return nil, fmt.Errorf("block %d of a %s message: %w", i, m.Role, err)
		}
	}
	return blocks, nil
}

// BlockType says which fields of a [Block] apply.
type BlockType string

// The types of block.
const (
	Text             BlockType = "text"
	Image            BlockType = "image"
	Document         BlockType = "document"
	SearchResult     BlockType = "search_result"
	Thinking         BlockType = "thinking"
	RedactedThinking BlockType = "redacted_thinking"
	ToolUse          BlockType = "tool_use"
	ToolResult       BlockType = "tool_result"
)

// A Block is a piece of content. It encodes as the Messages API has it.
type Block struct {
	Type BlockType `json:"type"`

	Text      string          `json:"text,omitempty"`      // Text
	Citations json.RawMessage `json:"citations,omitempty"` // Text, SearchResult

	Source  *Source `json:"source,omitempty"`  // Image, Document, SearchResult
	Title   string  `json:"title,omitempty"`   // Document, SearchResult
	Context string  `json:"context,omitempty"` // Document

	Thinking  *string `json:"thinking,omitempty"`  // Thinking: set even when empty
	Signature string  `json:"signature,omitempty"` // Thinking
	Data      string  `json:"data,omitempty"`      // RedactedThinking

	// Unbound marks a Thinking block that stays valid when what precedes it changes. It is
	// resent unchanged after masking, a compaction or a new prefix, which invalidate all other
	// thinking.
	Unbound bool `json:"unbound,omitempty"`

	ID    string          `json:"id,omitempty"`    // ToolUse
	Name  string          `json:"name,omitempty"`  // ToolUse
	Input json.RawMessage `json:"input,omitempty"` // ToolUse

	ToolUseID string  `json:"tool_use_id,omitempty"` // ToolResult
	Content   []Block `json:"content,omitempty"`     // ToolResult, SearchResult
	IsError   bool    `json:"is_error,omitempty"`    // ToolResult
}

// TextBlock returns a block that holds text.
func TextBlock(text string) Block { return Block{Type: Text, Text: text} }

// A Source holds an image's or a document's bytes, or a search result's URL.
type Source struct {
	Type      string `json:"type,omitempty"` // "base64" or "text"; empty for a search result's URL
	MediaType string `json:"media_type,omitempty"`
	Data      string `json:"data,omitempty"`
	URL       string `json:"url,omitempty"`
	// Events also have sources of the types "url" and "file". A provider never receives those.
	FileID string `json:"file_id,omitempty"`
}

type sourceObject Source

// MarshalJSON writes a search result's source as a bare string.
func (s Source) MarshalJSON() ([]byte, error) {
	if s.Type == "" {
		return json.Marshal(s.URL)
	}
	return json.Marshal(sourceObject(s))
}

// UnmarshalJSON reads what [Source.MarshalJSON] writes.
func (s *Source) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &s.URL)
	}
	return json.Unmarshal(data, (*sourceObject)(s))
}
