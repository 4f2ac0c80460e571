package store

import (
	"bufio"
	"cmp"
	"database/sql"
	"encoding/json"
	"io"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// An output that is replaced or removed in the sandbox stays as a hidden file, for forks at
// earlier events. Each version records the time of the entry after which it was written, and
// of the entry after which it was replaced. Entry times rise strictly, and a fork keeps
// them.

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
		(SELECT scope_id, output FROM files WHERE workspace_id = $1 AND id = $2 AND output <> '')`, tx.tenant, fileID)
}

// An outputVersion is an output, past or present.
type outputVersion struct {
	file                        wire.File
	path                        string
	writtenAfter, replacedAfter int64 // writtenAfter is zero if no earlier versions were kept; replacedAfter is zero for the current version
}

func (v View) outputVersions(sessionID, afterID string, limit int) (list []outputVersion, err error) {
	query := `SELECT doc, output || past_output, written_after, replaced_after FROM files
		WHERE workspace_id = $1 AND scope_id = $2 AND id > $3 AND (output <> '' OR expires_at = ` + hidden + `) ORDER BY id LIMIT $4`
	err = v.each(query, []any{v.tenant, sessionID, afterID, limit}, func(rows *sql.Rows) error {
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

// written returns the time after which the version was there.
func (o outputVersion) written() int64 { return cmp.Or(o.writtenAfter, o.file.CreatedAt.UnixMicro()) }

// outputsBefore calls use with batches of the versions that a session had written before a
// time, as they stood then. The result is not exact if a later output may have replaced a
// version that was not kept.
func (v View) outputsBefore(sessionID string, before time.Time, use func([]outputVersion) error) (exact bool, err error) {
	const perWrite = rowsPerWrite / 4 // copying one takes several statements
	exact = true
	cut := before.UnixMicro()
	for afterID := ""; ; {
		versions, err := v.outputVersions(sessionID, afterID, perWrite)
		if len(versions) == 0 || err != nil {
			return exact, err
		}
		afterID = versions[len(versions)-1].file.ID
		var wanted []outputVersion
		for _, version := range versions {
			if version.replacedAfter >= cut {
				version.replacedAfter = 0
			}
			if version.written() < cut {
				wanted = append(wanted, version)
			} else if version.writtenAfter == 0 {
				exact = false
			}
		}
		if len(wanted) == 0 {
			continue
		}
		if err := use(wanted); err != nil {
			return false, err
		}
	}
}

// OutputsBefore returns the outputs that a session had just before a time, and whether that is
// known exactly. Their bytes are their [View.Contents].
func (v View) OutputsBefore(sessionID string, before time.Time) (files []wire.File, exact bool, err error) {
	exact, err = v.outputsBefore(sessionID, before, func(versions []outputVersion) error {
		for _, version := range versions {
			if version.replacedAfter == 0 {
				files = append(files, version.file)
			}
		}
		return nil
	})
	return files, exact, err
}

// CopyOutputs gives the draft the outputs of [View.OutputsBefore], with their earlier versions.
// They share their bytes, and stay hidden until [Tx.ShowOutputs].
func (d *Draft) CopyOutputs(sessionID string, before time.Time) (exact bool, err error) {
	return d.view.outputsBefore(sessionID, before, func(versions []outputVersion) error {
		return d.write(func(tx *Tx) error { return tx.copyOutputs(d.head.ID, versions) })
	})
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
		if err := tx.addHiddenOutput(sessionID, version, nil, contents[0]); err != nil {
			return err
		}
	}
	return nil
}

// AddOutput is [Upload.Add] for the file at a path of a session's outputs.
func (u *Upload) AddOutput(path string, content io.Reader) (*wire.File, Content, error) {
	body := bufio.NewReader(content)
	start, _ := body.Peek(512) // the next read meets the same error
	mediaType := wire.MediaTypeOf("", path, start)
	stored, err := u.Add(body, wire.MaxFileSize)
	stored.Path = path
	at := ids.Now()
	return &wire.File{ID: ids.At("file", at), Filename: path, MediaType: mediaType, Downloadable: true, CreatedAt: wire.Time{Time: at}}, stored, err
}

// AddOutput gives the draft an output of its entries so far, which has no earlier versions.
// It stays hidden until [Tx.ShowOutputs].
func (d *Draft) AddOutput(path string, createdAt time.Time, content io.Reader) error {
	upload := d.view.store.Upload(d.view.ctx, d.view.tenant)
	defer upload.Close()
	file, stored, err := upload.AddOutput(path, content)
	if err != nil {
		return err
	}
	file.CreatedAt.Time = createdAt
	if last := d.head.State.Updated; createdAt.After(last) {
		file.CreatedAt.Time = last // or a fork might leave it out
	}
	return d.write(func(tx *Tx) error {
		return tx.addHiddenOutput(d.head.ID, outputVersion{file: *file, path: path}, upload, stored)
	})
}

func (tx *Tx) addHiddenOutput(sessionID string, version outputVersion, u *Upload, content Content) error {
	file := version.file
	file.ID = ids.New("file")
	file.Scope = &wire.FileScope{Type: "session", ID: sessionID}
	content.Path = ""
	if err := tx.AddFile(&file, u, content); err != nil {
		return err
	}
	output, past := "", version.path
	if version.replacedAfter == 0 {
		output = version.path
		past = ""
		// A running parent may have replaced one that was copied a moment ago.
		if err := tx.replaceOutput(sessionID, output, version.written()); err != nil {
			return err
		}
	}
	return tx.exec(`UPDATE files SET expires_at = `+hidden+`, output = $3, past_output = $4, written_after = $5, replaced_after = $6
		WHERE workspace_id = $1 AND id = $2`, tx.tenant, file.ID, output, past, version.writtenAfter, version.replacedAfter)
}

// ShowOutputs makes the hidden outputs of a draft visible in its session.
func (tx *Tx) ShowOutputs(sessionID string) error {
	return tx.exec(`UPDATE files SET expires_at = 0 WHERE scope_id = $1 AND output <> ''`, sessionID)
}

func dropHiddenFiles(tx *Tx, h *Head) (int64, error) {
	return tx.changes(expire+`workspace_id = $1 AND id IN (SELECT id FROM files WHERE scope_id = $2 AND expires_at = `+hidden+` LIMIT $3)`,
		tx.tenant, h.ID, rowsPerWrite)
}
