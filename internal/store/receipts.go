package store

import "time"

// receiptLife is how long an Idempotency-Key is remembered.
const receiptLife = 24 * time.Hour

// A Receipt is the reply to a request that must not take effect twice.
type Receipt struct {
	RequestHash string
	SubjectID   string // the receipt is deleted with this object
	Reply       []byte
}

// Receipt returns what was stored under a key, or [ErrNotFound]. In a
// transaction it waits for any other that has asked for the same key.
func (v View) Receipt(key string) (r Receipt, err error) {
	if err := v.advisoryLock(v.store.dialect.lock, "receipt", key); err != nil {
		return r, err
	}
	err = v.row(`SELECT request_hash, subject_id, reply FROM receipts WHERE workspace_id = $1 AND key = $2 AND created_at > $3
		AND `+notTrashed("subject_id"),
		v.tenant, key, time.Now().Add(-receiptLife).UnixMicro()).scan(&r.RequestHash, &r.SubjectID, &r.Reply)
	return r, err
}

// PutReceipt stores a receipt under a key for which [View.Receipt] finds none.
// The receipt of a delete must outlast what it deleted, so it gets no subject.
func (tx *Tx) PutReceipt(key string, r Receipt) error {
	return tx.exec(`
		INSERT INTO receipts (workspace_id, key, request_hash, subject_id, created_at, reply)
		VALUES ($1, $2, $3, CASE WHEN `+notTrashed("$4")+` THEN $4 ELSE '' END, $5, $6)
		ON CONFLICT (workspace_id, key) DO UPDATE
		SET request_hash = excluded.request_hash, subject_id = excluded.subject_id, created_at = excluded.created_at, reply = excluded.reply`,
		tx.tenant, key, r.RequestHash, r.SubjectID, time.Now().UnixMicro(), string(r.Reply))
}

func (tx *Tx) dropReceipts(subjectID string) error {
	return tx.exec(`DELETE FROM receipts WHERE workspace_id = $1 AND subject_id = $2`, tx.tenant, subjectID)
}
