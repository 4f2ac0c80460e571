package export

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A Sink receives an archive's contents before the whole archive has been verified. Like a
// [store.Draft], it knows only the blobs that it was given.
type Sink interface {
	Add(session.Entry) error
	Put([]blob.Blob) error
	Blob(blob.Hash) (blob.Blob, error)
	Checkpoints([]blob.Root) error
	AddOutput(path string, createdAt time.Time, content io.Reader) error // reads it to its end
}

// A Reader reads one archive. It reports a fault in the archive as a [wire.FieldError].
type Reader struct {
	Manifest

	members     *members
	digest      hash.Hash
	workdirSize int64
	entries     int
}

// Open reads an archive's manifest.
func Open(from io.Reader, workdirSize int64) (*Reader, error) {
	m, err := openMembers(from, maxLog+workdirsInAll*min(workdirSize, 1<<50))
	if err != nil {
		return nil, err
	}
	if m.name != manifestName {
		return nil, errNotArchive
	}
	r := &Reader{members: m, digest: sha256.New(), workdirSize: workdirSize}
	data, err := r.text(manifestName, maxManifest)
	if err != nil {
		return nil, err
	}
	// The version comes first, since a newer manifest may have any fields.
	switch found := gjson.GetBytes(data, "version").Int(); {
	case gjson.GetBytes(data, "format").Str != format || found < 1:
		return nil, errNotArchive
	case found > version:
		return nil, refuse("has version %d of the format, and this Wakeful reads up to %d; upgrade it", found, version)
	}
	if err := wire.Decode(data, &r.Manifest); err != nil {
		return nil, refuse("%s: %v", manifestName, err)
	}
	return r, nil
}

func (r *Reader) text(name string, limit int64) ([]byte, error) {
	data, err := r.members.take(name, limit)
	r.digest.Write(data)
	return data, err
}

// Read passes the rest of the archive to a sink. What the sink has received may be used only
// if Read succeeds.
func (r *Reader) Read(ctx context.Context, to Sink) error {
	if err := r.log(to); err != nil {
		return err
	}
	if err := r.blobs(to); errors.Is(err, blob.ErrMissing) {
		return refuse("a blob links to one that does not come before it (%v)", err)
	} else if err != nil {
		return err
	}
	if err := r.outputs(to); err != nil {
		return err
	}
	list, err := r.text(checkpointsName, maxList)
	if err != nil {
		return err
	}
	if err := r.end(); err != nil {
		return err
	}
	return r.checkpoints(ctx, list, to)
}

func (r *Reader) log(to Sink) error {
	for part, size := 1, 0; part == 1 || strings.HasPrefix(r.members.name, logPrefix); part++ {
		data, err := r.text(logName(part), maxPart)
		if err != nil {
			return err
		}
		size += len(data)
		if size > maxLog {
			return refuse("its log is larger than the limit of %s", checkpoint.Size(maxLog))
		}
		number := 0
		for text := range bytes.Lines(data) {
			number++
			err := r.entry(text, to)
			if _, bad := errors.AsType[*wire.FieldError](err); bad {
				return refuse("%s, line %d: %v", logName(part), number, err)
			} else if errors.Is(err, store.ErrBadEntry) {
				return refuse("%v", err) // which may be of an earlier line
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Reader) entry(text []byte, to Sink) error {
	r.entries++
	if r.entries > maxEntries {
		return wire.Invalid("", "the log has more than the limit of %d entries", maxEntries)
	}
	// Decoding takes far more memory for a tiny value than its text does.
	if wire.Exceeds(text, maxDepth, maxValues) {
		return wire.Invalid("", "exceeds the limit of %d levels or of %d values", maxDepth, maxValues)
	}
	var l line
	err := json.Unmarshal(text, &l)
	switch {
	case err != nil:
		return wire.Invalid("", "%.200s", err)
	case l.Time.Unix() <= 0:
		return wire.Invalid("time", "must be one after 1970")
	case time.Until(l.Time.Time) > maxSkew:
		return wire.Invalid("time", "is in the future; check the clocks of both servers")
	}
	e, err := wire.CheckImported(session.Entry{ID: l.ID, Type: l.Type, Time: l.Time.Time, Thread: l.Thread, Surfaced: l.Surfaced, Body: l.Body, Private: l.Private})
	if err != nil {
		return err
	}
	return to.Add(e)
}

func (r *Reader) blobs(to Sink) error {
	const batchBlobs, batchBytes, maxBlob = 256, 1 << 20, 4 + blob.MaxLinks*sha256.Size + blob.MaxData
	var batch []blob.Blob
	for size := 0; strings.HasPrefix(r.members.name, blobPrefix); {
		name := r.members.name
		data, err := r.members.take(name, maxBlob)
		if err != nil {
			return err
		}
		b, ok := blob.Decode(data)
		if !ok || blobPrefix+b.Hash().String() != name {
			return refuse("%s is damaged: it is not the blob with that hash; export it again", wire.Quote(name))
		}
		batch = append(batch, b)
		size += len(data)
		if len(batch) == batchBlobs || size >= batchBytes {
			if err := to.Put(batch); err != nil {
				return err
			}
			batch = nil
			size = 0
		}
	}
	return to.Put(batch)
}

func (r *Reader) end() error {
	digest, err := r.members.take(digestName, maxManifest)
	switch {
	case err != nil:
		return err
	case string(bytes.TrimSpace(digest)) != hex.EncodeToString(r.digest.Sum(nil)):
		return refuse("is damaged or was edited: its manifest, log, outputs and checkpoints do not match its %s; export it again", digestName)
	case r.members.name != "":
		return refuse("has %s after its %s", wire.Quote(r.members.name), digestName)
	}
	return nil
}

func (r *Reader) checkpoints(ctx context.Context, list []byte, to Sink) error {
	if gjson.GetBytes(list, "#").Int() > maxCheckpoints {
		return refuse("has more than the limit of %d checkpoints", maxCheckpoints)
	}
	var roots []blob.Root
	if err := json.Unmarshal(list, &roots); err != nil {
		return refuse("%s: %.200s", checkpointsName, err)
	}
	trees := checkpoint.NewVerifier(ctx, r.workdirSize, to.Blob)
	for i, root := range roots {
		if root.Turn < 0 || root.Turn >= store.BorrowedTurn || i > 0 && root.Turn <= roots[i-1].Turn {
			return refuse("%s: the turn %d is out of order or of range", checkpointsName, root.Turn)
		}
		if err := trees.Verify(root.Hash); checkpoint.Refused(err) {
			return refuse("the checkpoint of turn %d: %v", root.Turn, err)
		} else if err != nil {
			return fmt.Errorf("verifying a checkpoint: %w", err)
		}
	}
	return to.Checkpoints(roots)
}
