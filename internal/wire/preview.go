package wire

import (
	"encoding/json"

	"github.com/wakeful/wakeful/model"
)

// The types of the frames that preview an event on a stream.
const (
	EventStart = "event_start"
	EventDelta = "event_delta"

	// ToolOutput is the type of a delta that holds output of a command that is still running.
	ToolOutput = "tool_output"
)

// A Preview is a piece of an event that is still being generated. It is never stored.
// For a command's output, EventType is [ToolOutput] and EventID names the call.
type Preview struct {
	Thread             string // as in the event's entry
	EventID, EventType string
	Index              int    // of the block in the event's content
	Text               string // empty in the preview that announces the event
	Skipped            int64  `json:",omitempty"` // bytes of a command's output that were left out before Text

	// After is the position of the log's last entry when the model was asked.
	// Once a request has ended past that position, the preview is stale.
	After int64
}

// Frame returns the preview as a stream shows it.
func (p Preview) Frame() (frameType string, data json.RawMessage) {
	type object = map[string]any
	if p.EventType == ToolOutput {
		// It is a delta of the call, because the official SDKs drop a frame of any new type.
		delta := object{"type": ToolOutput, "text": p.Text, "skipped_bytes": p.Skipped}
		return EventDelta, JSON(object{"type": EventDelta, "event_id": p.EventID, "delta": delta})
	}
	if p.Text == "" {
		return EventStart, JSON(object{"type": EventStart, "event": object{"type": p.EventType, "id": p.EventID}})
	}
	delta := object{"type": "content_delta", "index": p.Index, "content": model.TextBlock(p.Text)}
	return EventDelta, JSON(object{"type": EventDelta, "event_id": p.EventID, "delta": delta})
}
