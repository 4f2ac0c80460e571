package wire

import "github.com/wakeful/wakeful/session"

// ForkSession is the body that forks a session.
type ForkSession struct {
	EventID       string               `json:"event_id" is:"min=1,max=128"`
	Model         *session.ModelConfig `json:"model"`
	EnvironmentID string               `json:"environment_id" is:"min=1,max=128"`
}

// Labels are the title and metadata that a client gives a session.
type Labels struct {
	Title    *string  `json:"title" is:"max=500"`
	Metadata Metadata `json:"metadata" is:"max=64"`
}

func (l *Labels) finish() (err error) {
	l.Metadata, err = l.Metadata.patched(nil)
	return err
}

// Session returns a session with these labels and no agent yet.
func (l Labels) Session(id string, now Time) *Session {
	s := &Session{
		Type: "session", ID: id, Title: l.Title, Metadata: l.Metadata, Resources: []Resource{}, VaultIDs: []string{},
		AsyncTools: AsyncTools(false), Dates: Dates{CreatedAt: now, UpdatedAt: now},
	}
	if s.Metadata == nil {
		s.Metadata = Metadata{}
	}
	return s
}
