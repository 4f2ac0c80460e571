package harness

import (
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A Policy says how [Default] keeps a conversation within the model's window.
type Policy string

// The policies.
const (
	MaskFirst Policy = "mask"      // old tool outputs go first; a summary follows if that is not enough
	Summarize Policy = "summarize" // a summary replaces the older messages
	KeepAll   Policy = "keep"      // nothing is folded, and an overflow ends the turn
)

// A Context is a new beginning for the model.
type Context struct {
	System  string // added to the agent's system prompt
	Message string // all that the model has heard so far
	NoTools bool   // the model is offered none
}

// NewContext returns the entry on which [Default] drops its conversation and has
// the model answer a context's message. Emit it in place of a step that has an
// [Intent]. The log and the sandbox stay as they are.
func NewContext(c Context) session.Entry { return wire.Private(session.NewContext, prompt.Context(c)) }

func (t *thread) applyContext(e session.Entry) {
	if e.Type == session.NewContext {
		t.context = wire.As[prompt.Context](e.Private)
		t.context.Message = "" // the prompt has it
		t.checkPrefix = true
		t.turn.owed = true
		t.folds = folds{ever: t.folds.ever}
		t.request.last = requestEnding{}
	}
}
