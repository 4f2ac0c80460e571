package mounts

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/wire"
)

// Limits on a journal. The oldest records are dropped first.
const maxChanges, maxLines, maxCallers = 1000, 256, 200

// A journal holds the changes that other writers have made, and how many of them each caller
// has been told about. It is stored in the guest, so it survives a server's restart.
type journal struct {
	Count   int               `json:"count"` // of all changes ever recorded
	Changes []externalChange  `json:"arrivals"`
	Callers map[string]caller `json:"callers"`
}

// An externalChange is one change made by another writer.
type externalChange struct {
	Path  string   `json:"path"`            // as shown to the model
	Lines []uint32 `json:"lines,omitempty"` // checksums of the lines that the change added
}

// A caller is a thread's position in the journal, as of its last call that reported changes.
// Its numbers count the changes that the thread had been told about.
type caller struct {
	Reply   string `json:"reply"`
	Call    string `json:"call"`
	Seen    int    `json:"seen"`    // when it wrote Reply
	Earlier int    `json:"earlier"` // before Call
	Told    int    `json:"told"`    // including those reported with Call
}

// at returns the caller's position for a call, which may be a retry of its last call.
func (c caller) at(reply, call string) caller {
	if reply != c.Reply {
		c.Reply = reply
		c.Seen = c.Told
	}
	if call != c.Call {
		c.Call = call
		c.Earlier = c.Told
	}
	return c
}

func (j *journal) add(a externalChange) {
	j.Count++
	j.Changes = append(j.Changes[max(len(j.Changes)+1-maxChanges, 0):], a)
}

// after returns the changes that follow the first n, as far as they are kept.
func (j *journal) after(n int) []externalChange {
	return j.Changes[len(j.Changes)-min(max(j.Count-n, 0), len(j.Changes)):]
}

func (j *journal) markTold(name string, c caller) {
	if _, known := j.Callers[name]; !known && len(j.Callers) >= maxCallers {
		delete(j.Callers, slices.MinFunc(slices.Collect(maps.Keys(j.Callers)), func(a, b string) int { return j.Callers[a].Told - j.Callers[b].Told }))
	}
	c.Told = j.Count
	if j.Callers == nil {
		j.Callers = map[string]caller{}
	}
	j.Callers[name] = c
}

const journalFile, maxJournalSize = "journal.json", 8 << 20

// loadJournal reads the journal, if the link is new and its guest has one. A corrupt journal
// counts as empty.
func (m *Syncer) loadJournal(ctx context.Context) error {
	m.needsJournal = m.link.Stale(mnt.Own) || m.needsJournal
	if !m.needsJournal {
		return nil
	}
	items, _, err := m.link.List(ctx, mnt.Own)
	if err == nil && len(items) == 1 && items[0].Size <= maxJournalSize {
		err = m.link.Fetch(ctx, mnt.Own, items[0], func(r io.Reader) error {
			if json.NewDecoder(r).Decode(&m.journal) != nil {
				m.journal = journal{}
			}
			return nil
		})
	}
	m.needsJournal = err != nil
	return err
}

func (m *Syncer) saveJournal(ctx context.Context) error {
	data := string(wire.JSON(m.journal))
	change := mnt.Change{Path: journalFile, Hash: Hash(data), Size: int64(len(data))}
	_, err := m.link.Place(ctx, mnt.Own, []mnt.Change{change}, func(mnt.Change) (io.Reader, error) { return strings.NewReader(data), nil })
	return err
}
