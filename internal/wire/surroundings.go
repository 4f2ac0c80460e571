package wire

// Surroundings are the facts about its environment that a session's models are told. They
// are fixed when the session is created, so that its system prompt stays the same.
type Surroundings struct {
	Date string `json:"date"` // in UTC, as 2006-01-02

	// System is empty if a worker or an unknown provider runs the main hand's calls.
	System     string     `json:"system,omitempty"`
	Unisolated bool       `json:"unisolated,omitempty"`
	SavesHome  bool       `json:"saves_home,omitempty"` // false in the sessions of older releases
	Networking Networking `json:"networking,omitzero"`
}
