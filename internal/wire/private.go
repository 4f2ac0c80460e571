package wire

import "github.com/wakeful/wakeful/session"

// Created is the data of a [session.Created] entry.
type Created struct {
	ThreadID      string          `json:"thread_id"`
	Agent         SessionAgent    `json:"agent"`
	Resources     []Resource      `json:"resources,omitempty"`
	AgentMetadata Metadata        `json:"agent_metadata,omitempty"`
	Budget        *session.Budget `json:"budget,omitempty"`
	AsyncTools    bool            `json:"async_tools,omitempty"`

	Skills []SkillVersion `json:"skills,omitempty" is:"max=500"` // of the agent and its roster
	// RosterMetadata holds the metadata of the agents in the rosters; see [MemberMetadata].
	RosterMetadata map[string]Metadata `json:"roster_metadata,omitempty"`

	Surroundings *Surroundings `json:"surroundings,omitempty"`
}

// Forked is the data of a [session.Forked] entry.
type Forked struct {
	SessionID string `json:"session_id"`
	EventID   string `json:"event_id"`
	Imported  bool   `json:"imported,omitempty"` // by way of an archive
}
