package wire

import "github.com/wakeful/wakeful/session"

// The states of a [Work] item.
const (
	WorkQueued   = "queued"
	WorkStarting = "starting"
	WorkActive   = "active"
	WorkStopping = "stopping"
	WorkStopped  = "stopped"
)

// NoHeartbeat is what the first heartbeat expects to follow.
const NoHeartbeat = "NO_HEARTBEAT"

// PatienceHeader is sent with a poll by a worker that keeps its sessions' files. It says how
// many seconds those sessions wait for the worker once it is out of touch.
const PatienceHeader = "Wakeful-Worker-Patience"

// FullHeader set to "true" asks a poll for only the sessions that wait for this very worker.
const FullHeader = "Wakeful-Worker-Full"

// Work is a work item: one period in which a worker serves one session.
type Work struct {
	Type          string `json:"type"`
	ID            string `json:"id"`
	EnvironmentID string `json:"environment_id"`
	Data          struct {
		Type string `json:"type"`
		ID   string `json:"id"` // the session's
	} `json:"data"`
	State    string   `json:"state"`
	Metadata Metadata `json:"metadata"`
	Secret   *string  `json:"secret"` // only in the reply to a poll, and never stored

	CreatedAt       Time  `json:"created_at"`
	AcknowledgedAt  *Time `json:"acknowledged_at"`
	StartedAt       *Time `json:"started_at"`
	HeartbeatAt     *Time `json:"latest_heartbeat_at"`
	StopRequestedAt *Time `json:"stop_requested_at"`
	StoppedAt       *Time `json:"stopped_at"`
}

// Taken reports whether a worker has the item, and so may be running calls.
func (w *Work) Taken() bool { return w.State != WorkQueued && w.State != WorkStopped }

// LastHeartbeat returns the text that the next heartbeat must echo, if there has been one.
func (w *Work) LastHeartbeat() string {
	if w.HeartbeatAt == nil {
		return ""
	}
	return w.HeartbeatAt.UTC().Format(session.TimeFormat)
}

// WorkSecret is what [Work.Secret] holds, in base64 for URLs.
type WorkSecret struct {
	Token string `json:"sessions_token"`
}

// Heartbeat is the reply to a worker's heartbeat.
type Heartbeat struct {
	Type     string `json:"type"`
	Last     string `json:"last_heartbeat"`
	Extended bool   `json:"lease_extended"`
	State    string `json:"state"`
	TTL      int    `json:"ttl_seconds"`
}

// WorkStats describe an environment's queue.
type WorkStats struct {
	Type    string `json:"type"`
	Depth   int    `json:"depth"`
	Pending int    `json:"pending"`
	Oldest  *Time  `json:"oldest_queued_at"`
	Workers int    `json:"workers_polling"`
}

// StopWork is the body that stops an item.
type StopWork struct {
	Force bool `json:"force"`
}

// UpdateWork is the body that updates an item.
type UpdateWork struct {
	Metadata MetadataPatch `json:"metadata" is:"required,max=64"`
}

// Apply makes the changes to w.
func (p *UpdateWork) Apply(w *Work) (err error) {
	w.Metadata, err = w.Metadata.patched(p.Metadata)
	return err
}
