package wire

import (
	"encoding/json"

	"github.com/wakeful/wakeful/session"
)

// Private returns an entry that clients never see.
func Private(entryType string, data any) session.Entry {
	return session.Entry{Type: entryType, Private: JSON(data)}
}

// As decodes an entry's body or private data. What does not fit is left zero,
// because a fold must get past any entry.
func As[T any](data json.RawMessage) (v T) {
	_ = json.Unmarshal(data, &v)
	return v
}

// Created is the data of a [session.Created] entry.
type Created struct {
	ThreadID      string       `json:"thread_id"`
	Agent         SessionAgent `json:"agent"`
	Resources     []Resource   `json:"resources,omitempty"`
	AgentMetadata Metadata     `json:"agent_metadata,omitempty"`
	Budget        *Budget      `json:"budget,omitempty"`

	Skills []SkillVersion `json:"skills,omitempty"` // of the agent and its roster
	// RosterMetadata holds that of the agents in the roster, by their ids.
	RosterMetadata map[string]Metadata `json:"roster_metadata,omitempty"`

	Surroundings *Surroundings `json:"surroundings,omitempty"`
}

// Forked is the data of a [session.Forked] entry.
type Forked struct {
	SessionID string `json:"session_id"`
	EventID   string `json:"event_id"`
	Imported  bool   `json:"imported,omitempty"` // by way of an archive
}

type queued struct {
	ID   string          `json:"id"`
	Type string          `json:"type"`
	Body json.RawMessage `json:"body"`

	Private json.RawMessage `json:"private,omitempty"`
}

// Queue returns the [session.Queued] entry that holds an event, which must
// have its id already.
func Queue(event session.Entry) session.Entry { return wrap(session.Queued, event) }

// Unlist returns the [session.Unlisted] entry that holds an event.
func Unlist(event session.Entry) session.Entry { return wrap(session.Unlisted, event) }

func wrap(entryType string, event session.Entry) session.Entry {
	e := Private(entryType, queued{event.ID, event.Type, event.Body, event.Private})
	e.Thread = event.Thread
	e.Surfaced = event.Surfaced
	return e
}

// Listed returns the call or result that a [session.Unlisted] entry holds, in
// that entry's place. Any other entry it returns as it is.
func Listed(e session.Entry) session.Entry {
	if e.Type == session.Unlisted {
		if q := As[queued](e.Private); q.Type == session.AgentToolUse || q.Type == session.AgentToolResult {
			e.Type = q.Type
			e.Body = q.Body
			e.Private = q.Private
		}
	}
	return e
}

// Unqueue returns the event that a [session.Queued] entry holds, and whether
// it is one that may be queued.
func Unqueue(entry session.Entry) (session.Entry, bool) {
	q := As[queued](entry.Private)
	ok := q.ID != "" && len(q.Body) > 0 && q.Body[0] == '{' &&
		(q.Type == session.UserMessage || q.Type == session.SystemMessage || q.Type == session.UserInterrupt)
	return session.Entry{ID: q.ID, Type: q.Type, Body: q.Body, Private: q.Private, Thread: entry.Thread, Surfaced: entry.Surfaced}, ok
}
