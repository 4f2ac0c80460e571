package wire

import (
	"encoding/json"

	"github.com/wakeful/wakeful/model"
)

// The types of the frames that preview an event on a stream.
const (
	EventStart = "event_start"
	EventDelta = "event_delta"
)

// A Preview is a piece of an event that is still being generated. It is never stored.
type Preview struct {
	Thread             string // as in the event's entry
	EventID, EventType string
	Index              int    // of the block in the event's content
	Text               string // empty in the preview that announces the event

	// After is the position of the log's last entry when the model was asked.
	// Once a request has ended past that position, the preview is stale.
	After int64
}

// Frame returns the preview as a stream shows it.
func (p Preview) Frame() (frameType string, data json.RawMessage) {
	type object = map[string]any
	if p.Text == "" {
		return EventStart, JSON(object{"type": EventStart, "event": object{"type": p.EventType, "id": p.EventID}})
	}
	delta := object{"type": "content_delta", "index": p.Index, "content": model.TextBlock(p.Text)}
	return EventDelta, JSON(object{"type": EventDelta, "event_id": p.EventID, "delta": delta})
}
