package prompt

import (
	"encoding/json"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Prefix is the data of a [session.Prefix] entry: what requests begin with.
// It is logged, and not derived again, so that an upgrade cannot change it.
type Prefix struct {
	Model        string       `json:"model"`
	Effort       string       `json:"effort,omitempty"`
	InferenceGeo string       `json:"inference_geo,omitempty"`
	Speed        string       `json:"speed,omitempty"` // empty for the standard speed
	System       string       `json:"system,omitempty"`
	Tools        []model.Tool `json:"tools,omitempty"`
}

// PrefixOf returns the prefix for an agent's model and system prompt, with some tools.
func PrefixOf(agent session.Agent, tools []model.Tool) Prefix {
	p := Prefix{Model: agent.Model.ID, InferenceGeo: agent.Model.InferenceGeo, Tools: tools}
	if agent.Model.Speed == model.Fast {
		p.Speed = model.Fast
	}
	if agent.Model.Effort != nil {
		p.Effort = agent.Model.Effort.Type
	}
	if agent.System != nil && !Blank(model.TextBlock(*agent.System)) {
		p.System = *agent.System
	}
	return p
}

// Call is the private data of a tool-use event.
type Call struct {
	ID      string          `json:"id"`                // as the model gave it
	Alias   string          `json:"alias,omitempty"`   // the model's name for the tool, if the event has another
	Written json.RawMessage `json:"written,omitempty"` // the model's input, if the event has another
}

// Ending is the private data of a [session.RequestEnd] event. A harness may store
// more fields of its own beside these.
type Ending struct {
	Stop    model.StopReason `json:"stop,omitempty"`    // why the reply ended, if there was one
	Failure model.ErrorKind  `json:"failure,omitempty"` // why there was none
}

// Note returns an entry that tells the model something in the user's turn.
func Note(text string) session.Entry {
	return session.NewPrivate(session.Note, session.Message{Content: []model.Block{modeltext.Aside(text)}})
}
