package prompt

import (
	"encoding/json"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Prefix is the data of a [session.Prefix] entry: what requests begin with.
// It is logged, and not derived again, so that an upgrade cannot change it.
type Prefix struct {
	Model        string       `json:"model"`
	Effort       string       `json:"effort,omitempty"`
	InferenceGeo string       `json:"inference_geo,omitempty"`
	System       string       `json:"system,omitempty"`
	Tools        []model.Tool `json:"tools,omitempty"`
}

// Call is the private data of a tool-use event.
type Call struct {
	ID      string          `json:"id"`                // as the model gave it
	Alias   string          `json:"alias,omitempty"`   // the model's name for the tool, if the event has another
	Written json.RawMessage `json:"written,omitempty"` // likewise the input
	Refusal string          `json:"refusal,omitempty"` // why it must not run
}

// Ending is the private data of a [session.RequestEnd] event.
type Ending struct {
	Stop    model.StopReason `json:"stop,omitempty"`
	Refusal model.Refusal    `json:"refusal,omitzero"`
	Mangled bool             `json:"mangled,omitempty"` // cut short, empty or unreadable
	Failure model.ErrorKind  `json:"failure,omitempty"`
	RetryMS int64            `json:"retry_ms,omitempty"` // the wait before the next attempt
	Message string           `json:"message,omitempty"`  // of an overflow or a mangled reply, for when the turn must stop

	Window int    `json:"window,omitempty"`
	Cost   *int64 `json:"cost,omitempty"`
	Warned bool   `json:"warned,omitempty"` // the service did not read the whole request
}

// Aside marks text as Wakeful's own, and not a user's or a tool's.
func Aside(text string) model.Block { return model.TextBlock("[Wakeful: " + text + "]") }

// Note returns an entry that tells the model something in the user's turn.
func Note(text string) session.Entry {
	return wire.Private(session.Note, wire.Message{Content: []model.Block{Aside(text)}})
}

// OutcomeUnknown ends the result of a call that was cut off from its caller.
const OutcomeUnknown = "The outcome of this call is unknown: it may have run in full, in part or not at all. Check before you repeat it."
