package store

import "time"

// A Snapshot is a harness's state after the entry with this position and time.
type Snapshot struct {
	Seq  int64
	Time time.Time
	Data []byte
}

// Snapshot returns a session's last snapshot, or [ErrNotFound].
func (v View) Snapshot(sessionID string) (s Snapshot, err error) {
	var micros int64
	err = v.row(`SELECT seq, time, data FROM snapshots WHERE session_id = $1 AND workspace_id = $2`, sessionID, v.tenant).
		scan(&s.Seq, &micros, &s.Data)
	s.Time = time.UnixMicro(micros).UTC()
	return s, err
}

func (tx *Tx) putSnapshot(h *Head, data []byte) error {
	return tx.exec(`
		INSERT INTO snapshots (session_id, workspace_id, seq, time, data) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (session_id) DO UPDATE SET seq = excluded.seq, time = excluded.time, data = excluded.data`,
		h.ID, tx.tenant, h.Seq, h.State.Updated.UnixMicro(), data)
}
