package session

import (
	"encoding/json"

	"github.com/wakeful/wakeful/model"
)

// Tag is an object that has nothing but a type, such as {"type":"retrying"}.
type Tag struct {
	Type string `json:"type"`
}

// Message is the body of user.message, system.message and agent.message.
type Message struct {
	Content []model.Block `json:"content"`
}

// Interrupt is the body of user.interrupt.
type Interrupt struct {
	ThreadID string `json:"session_thread_id,omitempty"`
}

// MessageSent is the body of agent.thread_message_sent.
type MessageSent struct {
	To        string        `json:"to_session_thread_id"`
	AgentName string        `json:"to_agent_name,omitempty"` // empty for the primary thread
	Content   []model.Block `json:"content"`
}

// MessageReceived is the body of agent.thread_message_received.
type MessageReceived struct {
	From      string        `json:"from_session_thread_id"`
	AgentName string        `json:"from_agent_name,omitempty"` // empty for the primary thread
	Content   []model.Block `json:"content"`
}

// wrapped is the data of a private entry that holds an event.
type wrapped struct {
	ID      string          `json:"id"`
	Type    string          `json:"type"`
	Body    json.RawMessage `json:"body"`
	Private json.RawMessage `json:"private,omitempty"`
}

func wrap(entryType string, event Entry) Entry {
	e := NewPrivate(entryType, wrapped{event.ID, event.Type, event.Body, event.Private})
	e.Thread = event.Thread
	e.Surfaced = event.Surfaced
	return e
}

// Queue returns the [Queued] entry that holds an event. The event must have its id
// already.
func Queue(event Entry) Entry { return wrap(Queued, event) }

// Unqueue returns the event that a [Queued] entry holds, and whether it is one that
// may be queued. A harness takes the input up by appending that event.
func Unqueue(entry Entry) (Entry, bool) {
	w := PrivateAs[wrapped](entry)
	queueable := w.Type == UserMessage || w.Type == SystemMessage || w.Type == UserInterrupt
	ok := queueable && w.ID != "" && len(w.Body) > 0 && w.Body[0] == '{'
	return Entry{ID: w.ID, Type: w.Type, Body: w.Body, Private: w.Private, Thread: entry.Thread, Surfaced: entry.Surfaced}, ok
}

// Unlist returns the [Unlisted] entry that hides a call or a result from clients.
func Unlist(event Entry) Entry { return wrap(Unlisted, event) }

// Listed returns the call or result that an [Unlisted] entry holds, with that
// entry's id and position. It returns any other entry unchanged.
func Listed(e Entry) Entry {
	if e.Type != Unlisted {
		return e
	}
	if w := PrivateAs[wrapped](e); w.Type == AgentToolUse || w.Type == AgentToolResult {
		e.Type = w.Type
		e.Body = w.Body
		e.Private = w.Private
	}
	return e
}
