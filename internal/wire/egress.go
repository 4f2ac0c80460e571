package wire

// An EgressRecord describes one outbound request that was made, or refused, for a session.
type EgressRecord struct {
	Type          string   `json:"type"`
	Seq           int64    `json:"seq"` // counted from 1 in each session, without gaps
	SessionID     string   `json:"session_id"`
	CreatedAt     Time     `json:"created_at"`
	Purpose       string   `json:"purpose"`
	Method        string   `json:"method"`
	Host          string   `json:"host"`
	Port          int      `json:"port"`
	Path          string   `json:"path"`
	Decision      string   `json:"decision"` // allowed or refused
	Reason        string   `json:"reason,omitempty"`
	CredentialIDs []string `json:"credential_ids"`
}
