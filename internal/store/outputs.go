package store

import (
	"database/sql"
	"encoding/json"
	"time"

	"github.com/wakeful/wakeful/internal/ids"
	"github.com/wakeful/wakeful/internal/wire"
)

// An output that is replaced or removed in the sandbox stays as a hidden file, for forks
// at earlier events. Its life is told by the times of its session's entries, which rise
// strictly and which a fork keeps: it was written after one, and replaced after another.

// hidden is the expiry of a file that no client sees and that is not collected.
const hidden = `-1`

// logTime returns the time of a session's last entry, without locking its head.
func (v View) logTime(sessionID string) (micros int64, err error) {
	err = v.row(`SELECT time FROM entries WHERE session_id = $1 ORDER BY seq DESC LIMIT 1`, sessionID).scan(&micros)
	return micros, err
}

// replaceOutput hides what is at a path of a session's outputs, if anything is.
func (tx *Tx) replaceOutput(sessionID, path string, after int64) error {
	return tx.exec(`UPDATE files SET expires_at = `+hidden+`, past_output = output, output = '', replaced_after = $3
		WHERE scope_id = $1 AND output = $2 AND output <> ''`, sessionID, path, after)
}

// dropPastOutputs removes the earlier versions of a file that is an output.
func (tx *Tx) dropPastOutputs(fileID string) error {
	return tx.exec(expire+`expires_at = `+hidden+` AND (scope_id, past_output) IN
		(SELECT scope_id, output FROM files WHERE workspace_id = $1 AND id = $2 AND output <> '')`, tx.workspace, fileID)
}

// An outputVersion is an output, past or present.
type outputVersion struct {
	file                        wire.File
	path                        string
	writtenAfter, replacedAfter int64 // zero if it is from before versions were kept; zero if it stands
}

func (v View) outputVersions(sessionID, afterID string, limit int) (list []outputVersion, err error) {
	query := `SELECT doc, output || past_output, written_after, replaced_after FROM files
		WHERE workspace_id = $1 AND scope_id = $2 AND id > $3 AND (output <> '' OR expires_at = ` + hidden + `) ORDER BY id LIMIT $4`
	err = v.each(query, []any{v.workspace, sessionID, afterID, limit}, func(rows *sql.Rows) error {
		var doc []byte
		var version outputVersion
		if err := rows.Scan(&doc, &version.path, &version.writtenAfter, &version.replacedAfter); err != nil {
			return err
		}
		err := json.Unmarshal(doc, &version.file)
		list = append(list, version)
		return err
	})
	return list, err
}

// CopyOutputs gives the draft the outputs that a session had before a time, with their
// earlier versions. They share their bytes, and stay hidden until [Tx.ShowOutputs].
// It is not exact if a later output may have replaced one of which no version was kept.
func (d *Draft) CopyOutputs(sessionID string, before time.Time) (exact bool, err error) {
	const perWrite = rowsPerWrite / 4 // each is several statements
	exact = true
	cut := before.UnixMicro()
	for afterID := ""; ; {
		versions, err := d.view.outputVersions(sessionID, afterID, perWrite)
		if len(versions) == 0 || err != nil {
			return exact, err
		}
		afterID = versions[len(versions)-1].file.ID
		var wanted []outputVersion
		for _, version := range versions {
			if version.writtenAfter == 0 {
				version.writtenAfter = version.file.CreatedAt.UnixMicro()
				exact = exact && version.writtenAfter < cut
			}
			if version.replacedAfter >= cut {
				version.replacedAfter = 0
			}
			if version.writtenAfter < cut {
				wanted = append(wanted, version)
			}
		}
		if err := d.write(func(tx *Tx) error { return tx.copyOutputs(d.head.ID, wanted) }); err != nil {
			return false, err
		}
	}
}

func (tx *Tx) copyOutputs(sessionID string, versions []outputVersion) error {
	if err := tx.lockBlobs(); err != nil {
		return err
	}
	for _, version := range versions {
		contents, err := tx.Contents(version.file.ID)
		if err != nil {
			return err
		}
		if len(contents) == 0 {
			continue // a client has just deleted it
		}
		file := version.file
		file.ID = ids.New("file")
		file.Scope = &wire.FileScope{Type: "session", ID: sessionID}
		if err := tx.AddFile(&file, nil, contents[0]); err != nil {
			return err
		}
		output, past := "", version.path
		if version.replacedAfter == 0 {
			output, past = version.path, ""
			// The parent may have replaced one that was copied a moment ago.
			if err := tx.replaceOutput(sessionID, output, version.writtenAfter); err != nil {
				return err
			}
		}
		err = tx.exec(`UPDATE files SET expires_at = `+hidden+`, output = $3, past_output = $4, written_after = $5, replaced_after = $6
			WHERE workspace_id = $1 AND id = $2`, tx.workspace, file.ID, output, past, version.writtenAfter, version.replacedAfter)
		if err != nil {
			return err
		}
	}
	return nil
}

// ShowOutputs makes those that a draft was given its session's.
func (tx *Tx) ShowOutputs(sessionID string) error {
	return tx.exec(`UPDATE files SET expires_at = 0 WHERE scope_id = $1 AND output <> ''`, sessionID)
}

func dropHiddenFiles(tx *Tx, h *Head) (int64, error) {
	return tx.changes(expire+`workspace_id = $1 AND id IN (SELECT id FROM files WHERE scope_id = $2 AND expires_at = `+hidden+` LIMIT $3)`,
		tx.workspace, h.ID, rowsPerWrite)
}
