package dreams

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/service/memory"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

const (
	// maxStoreSize bounds the text of an input store, in bytes.
	maxStoreSize = 64 << 20

	// One transaction copies at most this much, so that other writes never wait long.
	memoriesPerStep = 64
	bytesPerStep    = 1 << 20
)

// begin gives a pending dream its output store.
func (w *work) begin() error {
	inputID := w.seen.InputStoreID()
	revision, err := w.view().MemoryRevision(inputID)
	if err != nil {
		return err
	}
	memories, err := w.view().MemoriesAt(inputID, revision)
	if err != nil {
		return err
	}
	var size int64
	for _, m := range memories {
		size += m.Size
	}
	if size > maxStoreSize {
		return failure(storeTooLarge, "the memory store %s holds more than %d MiB of text; split it, or delete some memories", inputID, maxStoreSize>>20)
	}
	return w.commit(func(tx *store.Tx, job *store.DreamJob) error {
		if err := checkSources(tx.View, job); err != nil {
			return err
		}
		outputID := inputID
		if !job.InPlace() {
			output, err := createOutput(tx, job)
			if err != nil {
				return overQuota(err, noRoomForStore)
			}
			outputID = output.ID
			job.Progress.Revision = revision
		}
		job.Status = wire.DreamRunning
		job.Outputs = []wire.DreamOutput{{Type: wire.MemoryResource, StoreID: outputID}}
		job.Progress.SessionID = ids.New("sesn")
		return nil
	})
}

// createOutput makes an empty store that is described as the input store is. Its name differs,
// because commands find a store by its name.
func createOutput(tx *store.Tx, job *store.DreamJob) (*wire.MemoryStore, error) {
	input, err := memory.Stores.Get(tx.View, job.InputStoreID())
	if err != nil {
		return nil, err
	}
	if err := tx.Admit(store.Need{}); err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(input.Name, " (drm_") // an earlier dream's mark
	return memory.CreateStore(tx, &wire.CreateMemoryStore{Name: fmt.Sprintf("%.200s (%s)", name, job.ID), Description: input.Description})
}

// copyMemories copies what is left of the input store. It reads versions, which never change,
// so the copy is of one moment however the store is written meanwhile.
func (w *work) copyMemories() error {
	progress := w.seen.Progress
	left, err := w.view().MemoriesAt(w.seen.InputStoreID(), progress.Revision)
	if err != nil {
		return err
	}
	left = slices.DeleteFunc(left, func(m store.PastMemory) bool { return m.Revision <= progress.Copied })
	for w.seen.Progress.Copied < progress.Revision {
		batch := left[:batchLength(left)]
		left = left[len(batch):]
		copied := progress.Revision
		if len(left) > 0 {
			copied = batch[len(batch)-1].Revision
		}
		err := w.commit(func(tx *store.Tx, job *store.DreamJob) error {
			job.Progress.Copied = copied
			return copyBatch(tx, job, batch)
		})
		if err != nil {
			return overQuota(err, noRoomForStore)
		}
	}
	return nil
}

func batchLength(memories []store.PastMemory) int {
	var size int64
	for i, m := range memories {
		size += m.Size
		if i == memoriesPerStep || i > 0 && size > bytesPerStep {
			return i
		}
	}
	return len(memories)
}

func copyBatch(tx *store.Tx, job *store.DreamJob, batch []store.PastMemory) error {
	outputID := job.Outputs[0].StoreID
	if err := tx.Lock(outputID); err != nil {
		return err
	}
	if err := checkSources(tx.View, job); err != nil {
		return err
	}
	if err := tx.Admit(store.Need{Size: bytesPerStep}); err != nil {
		return err
	}
	for _, m := range batch {
		version, err := memory.GetVersion(tx.View, job.InputStoreID(), m.VersionID)
		if err != nil {
			return err
		}
		text, err := tx.MemoryText(version.StoreID, version.ID)
		if err != nil {
			return err
		}
		if text == nil {
			continue // it has been redacted since
		}
		err = tx.WriteMemory(&wire.Memory{StoreID: outputID}, *version.Path, *text, wire.BySession(job.Progress.SessionID))
		// What a client has written to the new store meanwhile stands.
		if _, taken := errors.AsType[store.PathConflict](err); err != nil && !taken {
			return err
		}
	}
	return nil
}

// transcriptID returns the file id of a dream's transcript of its nth input session.
func transcriptID(dreamID string, n int) string {
	return fmt.Sprintf("%s%03d", ids.Twin("file", dreamID), n)
}

// storeTranscript stores the transcript of the next input session.
func (w *work) storeTranscript() error {
	n := w.seen.Progress.Transcripts
	sessionID := w.seen.InputSessionIDs()[n]
	text, err := transcript(w.view(), sessionID)
	if errors.Is(err, store.ErrNotFound) {
		return inputDeleted(sessionID)
	}
	if err != nil {
		return err
	}
	upload := w.db.Upload(w.ctx, w.Tenant)
	defer upload.Close()
	content, err := upload.Add(strings.NewReader(text), int64(len(text)))
	if err == nil {
		err = w.commit(func(tx *store.Tx, job *store.DreamJob) error {
			if err := tx.Admit(store.Need{Size: content.Size}); err != nil {
				return err
			}
			job.Progress.Transcripts++
			return tx.AddTranscript(transcriptID(job.ID, n), upload, content)
		})
	}
	return overQuota(err, noRoom)
}
