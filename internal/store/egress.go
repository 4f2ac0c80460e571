package store

import (
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/wakeful/wakeful/internal/wire"
)

// MaxEgress is how many records a session's egress audit holds. At the limit requests are
// refused, because dropping old records would let an agent erase its own trail.
const MaxEgress = 1_000_000

// ErrEgressFull means that a session may make no more requests.
var ErrEgressFull = fmt.Errorf("the session has reached the limit of %d outbound requests; start a new session", MaxEgress)

// RecordEgress numbers a record and adds it to its session's audit.
func (tx *Tx) RecordEgress(r wire.EgressRecord) error {
	err := tx.row(`UPDATE sessions SET egress_seq = egress_seq + 1 WHERE id = $1 AND workspace_id = $2 RETURNING egress_seq`,
		r.SessionID, tx.tenant).scan(&r.Seq)
	if err != nil {
		return err
	}
	if r.Seq > MaxEgress {
		return ErrEgressFull
	}
	if err := tx.Admit(Need{UnderWay: true}); err != nil {
		return err
	}
	return tx.exec(`INSERT INTO egress (workspace_id, session_id, seq, doc) VALUES ($1, $2, $3, $4)`,
		tx.tenant, r.SessionID, r.Seq, string(wire.JSON(r)))
}

// Egress returns up to limit of a session's records that lie past a position,
// in either direction. Position 0 is the start of both.
func (v View) Egress(sessionID string, past int64, desc bool, limit int) (records []wire.EgressRecord, err error) {
	var c clause
	c.and("workspace_id = ? AND session_id = ?", v.tenant, sessionID)
	c.andIf(!desc, "seq > ?", past)
	c.andIf(desc && past != 0, "seq < ?", past)
	query := `SELECT doc FROM egress` + c.tail("seq", desc, limit)
	err = v.each(query, c.args, func(rows *sql.Rows) error {
		var doc []byte
		if err := rows.Scan(&doc); err != nil {
			return err
		}
		records = append(records, wire.EgressRecord{})
		return json.Unmarshal(doc, &records[len(records)-1])
	})
	return records, err
}
