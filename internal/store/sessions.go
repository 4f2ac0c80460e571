package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// ThreadID returns the id of a session's primary thread.
func ThreadID(sessionID string) string { return ids.Twin("sthr", sessionID) }

// SandboxID returns the id of the sandbox that a session starts with.
func SandboxID(sessionID string) string { return ids.Twin("sbx", sessionID) }

// A Creator is who starts a session. It is zero for a schedule.
type Creator struct {
	KeyID  string
	Client string // one of those that share the key, or empty for any of them
}

// CreateSession stores a new session and appends the first entry of its log. The caller
// fills in the fields of created that do not come from s.
func (tx *Tx) CreateSession(s *wire.Session, created wire.Created) (*Head, error) {
	if err := tx.insertSession(s); err != nil {
		return nil, err
	}
	head := &Head{ID: s.ID, sandboxID: SandboxID(s.ID)}
	created.ThreadID = ThreadID(s.ID)
	created.Agent = s.Agent
	created.Resources = s.Resources
	created.Budget = s.Budget
	_, err := tx.Append(head, session.NewPrivate(session.Created, created))
	return head, err
}

func (tx *Tx) insertSession(s *wire.Session) error {
	sandboxID := SandboxID(s.ID)
	if err := sessionDocs.Put(tx, s); err != nil {
		return err
	}
	if err := tx.AddSandbox(Sandbox{ID: sandboxID, Owner: s.ID, EnvironmentID: s.EnvironmentID}); err != nil {
		return err
	}
	for _, r := range wire.OfType(s.Resources, wire.MemoryResource) {
		if err := tx.exec(`INSERT INTO memory_mounts (workspace_id, session_id, store_id) VALUES ($1, $2, $3)`, tx.tenant, s.ID, r.StoreID); err != nil {
			return err
		}
	}
	return tx.exec(`
		INSERT INTO sessions (id, workspace_id, agent_id, agent_version, environment_id, sandbox_id, deployment_id, status, seq, state, needs_brain, creator_key, creator_client)
		VALUES ($1, $2, $3, $4, $5, $6, $7, '', 0, '{}', FALSE, $8, $9)`,
		s.ID, tx.tenant, s.Agent.ID, s.Agent.Version, s.EnvironmentID, sandboxID, *cmp.Or(s.DeploymentID, new("")), tx.Creator.KeyID, tx.Creator.Client)
}

// PutSession replaces a session's document.
func (tx *Tx) PutSession(s *wire.Session) error { return sessionDocs.Put(tx, s) }

// UpdateSession stores what change makes of a session's document.
func (tx *Tx) UpdateSession(h *Head, change func(*wire.Session)) error {
	s, err := sessionDocs.Get(tx.View, h.ID)
	if err != nil {
		return err
	}
	change(s)
	return sessionDocs.Put(tx, s)
}

// DeleteSession removes a session with its log, audit, files and secrets, and has its sandboxes destroyed.
// It is gone at once, and what is large is left to [Store.Collect].
func (tx *Tx) DeleteSession(h *Head) error {
	if err := tx.Doom(h, Destroy); err != nil {
		return err
	}
	if err := sessionDocs.discard(tx, h.ID); err != nil {
		return err
	}
	if err := tx.dropOpenWork(h); err != nil {
		return err
	}
	if err := tx.markInputDeleted(h.ID); err != nil {
		return err
	}
	for _, table := range []string{"hands", "memory_mounts", "wakes"} {
		if err := tx.exec(`DELETE FROM `+table+` WHERE session_id = $1`, h.ID); err != nil {
			return err
		}
	}
	if err := tx.exec(`DELETE FROM sessions WHERE id = $1`, h.ID); err != nil {
		return err
	}
	tx.onCommit = append(tx.onCommit, func() { tx.feed.publish(h.ID, Update{Deleted: true}) })
	return tx.DropSecrets(h.ID)
}

const selectSessions = `SELECT o.doc, s.state, s.status FROM objects o JOIN sessions s ON s.id = o.id`

// Session returns a session as clients see it, or [ErrNotFound].
func (v View) Session(id string) (*wire.Session, error) {
	c := Range{IncludeArchived: true}.clause(v, sessionDocs.Kind)
	c.and("o.id = ?", id)
	list, _, err := v.sessions(c, Range{Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(list) == 0 {
		return nil, ErrNotFound
	}
	return list[0], nil
}

// A SessionFilter narrows a list of sessions. A zero field allows any.
type SessionFilter struct {
	AgentID       string
	AgentVersion  int
	Statuses      []string
	MemoryStoreID string
	DeploymentID  string
	Waiting       bool // for the confirmation of a call
	Creator       Creator
}

// Sessions returns the sessions in a range that pass a filter, and whether
// there are more.
func (v View) Sessions(r Range, f SessionFilter) (list []*wire.Session, more bool, err error) {
	c := r.clause(v, sessionDocs.Kind)
	c.andIf(f.AgentID != "", "s.agent_id = ?", f.AgentID)
	c.andIf(f.AgentVersion != 0, "s.agent_version = ?", f.AgentVersion)
	c.andIf(f.MemoryStoreID != "", "EXISTS (SELECT 1 FROM memory_mounts m WHERE m.session_id = s.id AND m.store_id = ?)", f.MemoryStoreID)
	c.andIf(f.DeploymentID != "", "o.id IN (SELECT id FROM sessions WHERE deployment_id <> '' AND deployment_id = ?)", f.DeploymentID)
	if f.Creator.KeyID != "" {
		c.and("o.id IN (SELECT id FROM sessions WHERE creator_key = ? AND creator_client IN (?, ''))", f.Creator.KeyID, f.Creator.Client)
	}
	if f.Waiting {
		c.and("o.id IN (SELECT id FROM sessions WHERE waiting)")
	}
	if len(f.Statuses) > 0 && !slices.Contains(f.Statuses, string(session.Idle)) && !slices.Contains(f.Statuses, string(session.Terminated)) {
		c.and("o.id IN (SELECT id FROM sessions WHERE status IN ('running', 'rescheduling'))") // as its index spells it
	}
	c.andIn("s.status", f.Statuses)
	return v.sessions(c, r)
}

func (v View) sessions(c *clause, r Range) (list []*wire.Session, more bool, err error) {
	var state []byte
	var status session.Status
	more, err = v.documents(selectSessions, c, r, []any{&state, &status}, func(doc []byte) error {
		var s wire.Session
		var h Head
		err := errors.Join(json.Unmarshal(doc, &s), json.Unmarshal(state, &h.State))
		h.describe(&s, status)
		list = append(list, &s)
		return err
	})
	return list, more, err
}

// Describe fills in the parts of a session that come from its log.
func (h *Head) Describe(s *wire.Session) { h.describe(s, h.Status()) }

func (h *Head) describe(s *wire.Session, status session.Status) {
	now := time.Now()
	if s.ArchivedAt != nil {
		now = s.ArchivedAt.Time
	}
	s.Status = status
	s.Usage = h.State.Usage(now)
	s.Stats = wire.StatsOf(s.Usage, s.CreatedAt.Time, now)
	if h.State.Updated.After(s.UpdatedAt.Time) {
		s.UpdatedAt.Time = h.State.Updated
	}
}

// SessionIn returns the id of a session that is not archived and has a sandbox in
// an environment, or [ErrNotFound].
func (v View) SessionIn(environmentID string) (id string, err error) {
	err = v.row(`SELECT s.id FROM sandboxes b JOIN sessions s ON s.id = b.owner_id
		WHERE b.workspace_id = $1 AND b.environment_id = $2 AND b.fate = '' AND s.status <> $3 LIMIT 1`,
		v.tenant, environmentID, string(session.Terminated)).scan(&id)
	return id, err
}
