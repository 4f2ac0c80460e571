// Package outside defines the log entries through which an outside harness works. That is a
// loop which does not run in this process: an agent program in the session's sandbox, or a
// remote harness that dials in over HTTP.
//
// A wake is one go of that loop, from new input to its last word. During a wake the loop asks
// for effects: model requests, calls and events. Each [Effect] is logged under an id that comes
// from the loop's own key. The brain performs it once, under the session's lease, and logs an
// [Answer]. A loop that asks again under the same key finds both entries.
package outside

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/wakeful/wakeful/internal/format/modelapi"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// RemotePrefix begins the name by which an agent chooses a remote harness, as in "remote/triage".
const RemotePrefix = "remote/"

// RemoteName returns the name of the remote harness that a session's harness is, if it is one.
func RemoteName(harness string) (name string, remote bool) {
	return strings.CutPrefix(harness, RemotePrefix)
}

// WakeStart is the data of a [session.WakeBegun] entry. That entry's id is the wake's.
//
// The system prompt and the tools are in the primary thread's last [session.Prefix] entry before it.
type WakeStart struct {
	// After is a position. The wake's input is in the primary thread's entries of [InputTypes]
	// between it and this entry. Input stays due until a wake finishes, so a wake that follows
	// an interrupt or a failure gets that input again. After three failures in a row it is
	// dropped, so that no message can ruin a session.
	After int64 `json:"after"`
}

// InputTypes are the types of the entries that a wake's input is made of. Content in package prompt reads them.
var InputTypes = []string{session.UserMessage, session.SystemMessage, session.Note, session.OutcomeBegun}

// The ways in which a wake ends.
const (
	Finished    = "finished"
	Failed      = "failed"
	Interrupted = "interrupted"
	Refused     = "refused" // by the model, as an agent program reports
)

// WakeEnd is the data of a [session.WakeEnded] entry. No effect of that wake is answered after it.
// A wake also ends with a [session.Forked] entry, and when the session goes idle for any reason
// but a confirmation, a result or the budget.
type WakeEnd struct {
	Wake   string `json:"wake"`
	Result string `json:"result"`
	Effect string `json:"effect,omitempty"` // the id of the effect that ended it, if one did
}

// An Effect is the data of a [session.ModelAsked] or [session.EffectAsked] entry. The first has
// Model set, and the second one of Call, Events and End.
type Effect struct {
	Wake   string `json:"wake"`
	Key    string `json:"key"`
	Digest string `json:"digest,omitempty"` // of what was asked, to tell a repeat from a reused key
	KeyID  string `json:"key_id,omitempty"` // the API key that asked

	Model  *ModelCall `json:"model,omitempty"`
	Call   *Call      `json:"call,omitempty"`
	Events []Event    `json:"events,omitempty"`
	End    *End       `json:"end,omitempty"`
}

// A ModelCall asks the session's model for a reply.
type ModelCall struct {
	Request Request        `json:"request"`
	Shape   modelapi.Shape `json:"shape"`

	// Quiet keeps the reply's text and thinking out of the session's events.
	Quiet bool `json:"quiet,omitempty"`
}

// A Call uses one of the tools in the session's prefix, under the agent's policy for it.
type Call struct {
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input"` // an object
}

// An Event is an agent.message, with text blocks, or an agent.thinking, with no content.
type Event struct {
	Type    string        `json:"type"`
	Content []model.Block `json:"content,omitempty"`
}

// An End ends the wake, once its earlier effects have been answered.
type End struct {
	Error string          `json:"error,omitempty"` // if set, the turn ends with this error
	Memo  json.RawMessage `json:"memo,omitempty"`  // what the loop wants to read in later wakes
}

// Entry returns the entry that asks for the effect.
func (e Effect) Entry() session.Entry {
	entry := session.NewPrivate(session.EffectAsked, e)
	if e.Model != nil {
		entry.Type = session.ModelAsked
	}
	entry.ID = EffectID(e.Wake, e.Key)
	return entry
}

// An Answer is the data of a [session.EffectAnswered] entry, whose id is [AnswerID] of the
// effect's. The answer to Events and to an End has nothing but Effect.
type Answer struct {
	Effect string `json:"effect"`

	// A model call has a Reply, or the Failure of its last attempt.
	Reply   *Reply   `json:"reply,omitempty"`
	Failure *Failure `json:"failure,omitempty"`

	// ResultID is the id of a call's result event, whose body is a [session.ToolResult].
	ResultID string `json:"result_id,omitempty"`
}

// A Reply is a model's. The input of each of its calls is a JSON object.
type Reply struct {
	Model   string           `json:"model"`
	Content []model.Block    `json:"content"`
	Stop    model.StopReason `json:"stop"`
	Usage   model.Usage      `json:"usage"`
}

// A Failure is why a model gave no reply.
type Failure struct {
	Kind    model.ErrorKind `json:"kind"`
	Message string          `json:"message"`
}

// Response returns the answer to a model call in the form that its caller asked for.
func (a Answer) Response(shape modelapi.Shape) modelapi.Response {
	if a.Reply == nil {
		return shape.Failure(&model.Error{Kind: a.Failure.Kind, Message: a.Failure.Message})
	}
	return shape.Reply(a.Effect, a.Reply.Model, &model.Reply{Content: a.Reply.Content, Stop: a.Reply.Stop, Usage: a.Reply.Usage})
}

// EffectID returns the id of the entry that asks for a wake's effect with a key.
func EffectID(wake, key string) string { return DerivedID(wake, "effect "+key) }

// AnswerID returns the id of the entry that answers an effect.
func AnswerID(effectID string) string { return DerivedID(effectID, "answer") }

// DerivedID returns an entry id that depends only on another id and a name. It begins like
// that id, so that entries which are written together lie together in the index of ids.
func DerivedID(parent, name string) string {
	const kept = len("sevt_") + 11 // the part of an id that holds its time
	sum := sha256.Sum256([]byte(parent + " " + name))
	return parent[:min(len(parent), kept)] + hex.EncodeToString(sum[:10])
}
