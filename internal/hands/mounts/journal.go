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

// What a journal keeps, of which the oldest goes first.
const maxArrivals, maxLines, maxCallers = 1000, 256, 200

// A journal holds the changes that other writers have made, and how far each
// caller has heard of them. The guest keeps it, so it outlasts servers.
type journal struct {
	Count    int               `json:"count"` // of all arrivals ever
	Arrivals []arrival         `json:"arrivals"`
	Callers  map[string]caller `json:"callers"`
}

// An arrival is one such change.
type arrival struct {
	Path  string   `json:"path"`            // as it is shown
	Lines []uint32 `json:"lines,omitempty"` // the sums of those that it brought
}

// A caller is as its last call with news left it. Its numbers count arrivals.
type caller struct {
	Reply   string `json:"reply"`
	Call    string `json:"call"`
	Seen    int    `json:"seen"`    // when it wrote that reply
	Earlier int    `json:"earlier"` // told before that call
	Told    int    `json:"told"`    // with it
}

// at returns the caller as it is for a call, which may be the same one again.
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

func (j *journal) add(a arrival) {
	j.Count++
	j.Arrivals = append(j.Arrivals[max(len(j.Arrivals)+1-maxArrivals, 0):], a)
}

// after returns the arrivals that follow the first n, as far as they are kept.
func (j *journal) after(n int) []arrival {
	return j.Arrivals[len(j.Arrivals)-min(max(j.Count-n, 0), len(j.Arrivals)):]
}

func (j *journal) tell(name string, c caller) {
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

// load reads the journal, if the link is new and its guest has one. One that is broken counts as empty.
func (m *Mirror) load(ctx context.Context) error {
	m.unloaded = m.link.Stale(mnt.Own) || m.unloaded
	if !m.unloaded {
		return nil
	}
	items, _, err := m.link.List(ctx, mnt.Own)
	if err == nil && len(items) == 1 && items[0].Size <= maxJournalSize {
		err = m.link.Take(ctx, mnt.Own, items[0], func(r io.Reader) error {
			if json.NewDecoder(r).Decode(&m.journal) != nil {
				m.journal = journal{}
			}
			return nil
		})
	}
	m.unloaded = err != nil
	return err
}

func (m *Mirror) keep(ctx context.Context) error {
	data := string(wire.JSON(m.journal))
	change := mnt.Change{Path: journalFile, Hash: Hash(data), Size: int64(len(data))}
	_, err := m.link.Place(ctx, mnt.Own, []mnt.Change{change}, func(mnt.Change) (io.Reader, error) { return strings.NewReader(data), nil })
	return err
}
