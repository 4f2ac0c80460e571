package wire

// A PortPreview is a link to a web server inside a sandbox, without its token.
type PortPreview struct {
	Type      string `json:"type"`
	ID        string `json:"id"`
	SessionID string `json:"session_id"`
	Hand      string `json:"hand"`
	Port      int    `json:"port"`
	KeyID     string `json:"key_id"` // who made it; revoking that key revokes the preview
	CreatedAt Time   `json:"created_at"`
	ExpiresAt Time   `json:"expires_at"`
}

// A CreatedPortPreview is the only reply that shows a preview's URL, which holds its token.
type CreatedPortPreview struct {
	PortPreview
	URL string `json:"url"`
}

// CreatePortPreview is the body that creates a preview.
type CreatePortPreview struct {
	Port      int  `json:"port" is:"required,min=1,max=65535"`
	ExpiresIn *int `json:"expires_in_seconds" is:"min=1,max=604800"`
}
