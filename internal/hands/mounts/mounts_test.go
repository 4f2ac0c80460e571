package mounts_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/hands/mounts/stored"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local"
)

// A writer is a session with a real sandbox and a memory store.
type writer struct {
	source stored.Source
	spec   sandbox.Spec
	hand   sandbox.Hand
	mirror *mounts.Syncer
	visit  *mounts.MountSync // of a call whose changes are not yet stored
}

// Writers append lines, and their servers die, in any order. Whatever was written
// is in the store in the end, and every folder is the store.
func TestNoLineIsLost(t *testing.T) {
	provider, err := local.New(t.Context(), local.Config{Dir: t.TempDir(), Unisolated: true})
	if err != nil {
		t.Skip(err)
	}
	db := storetest.Open(t)
	for seed := range uint64(6) {
		random, memory := rand.New(rand.NewPCG(seed, 0)), &wire.MemoryStore{ID: ids.New("memstore"), Name: "m"}
		writers := []*writer{newWriter(t, db, provider, memory), newWriter(t, db, provider, memory), newWriter(t, db, provider, memory)}
		var lines []string
		for i := range 40 {
			switch w := writers[random.IntN(len(writers))]; {
			case random.IntN(8) == 0:
				w.hand.Close()
				if random.IntN(2) == 0 {
					check(t, provider.Stop(t.Context(), w.spec.ID))
				}
				w.link(t, provider)
			case w.visit != nil:
				w.visit.After(t.Context())
				w.visit = nil
			default:
				lines = append(lines, fmt.Sprintf("line%d.", i))
				w.run(t, fmt.Sprintf("mkdir -p d; echo line%d. >>%s", i, []string{"a", "d/b.md"}[random.IntN(2)]))
			}
		}
		for _, w := range writers {
			w.run(t, "true")
			w.visit.After(t.Context())
		}

		var stored strings.Builder
		v := db.View(t.Context(), store.DefaultTenant)
		memories, err := v.Memories(memory.ID, "/", "", 0)
		check(t, err)
		for _, m := range memories {
			text, err := v.MemoryText(memory.ID, m.VersionID)
			check(t, err)
			stored.WriteString(*text)
		}
		for _, line := range lines {
			if !strings.Contains(stored.String(), line) {
				t.Errorf("seed %d: %s is lost", seed, line)
			}
		}
		for _, w := range writers {
			if got := w.run(t, "find . -type f | LC_ALL=C sort | xargs cat"); got != stored.String() {
				t.Errorf("seed %d: a folder has %q, and the store %q", seed, got, stored.String())
			}
			w.hand.Close()
			check(t, provider.Destroy(t.Context(), w.spec.ID))
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWriter(t *testing.T, db *store.Store, provider sandbox.Provider, memory *wire.MemoryStore) *writer {
	s := &wire.Session{ID: ids.New("sesn"), Resources: []wire.Resource{(&wire.NewResource{Type: wire.MemoryResource}).Memory(memory, nil)}}
	check(t, db.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error {
		head, err := tx.CreateSession(s, wire.Created{})
		if err == nil {
			_, err = tx.AppendInput(head, storetest.Message("hi"))
		}
		return errors.Join(err, store.MemoryStores.Put(tx, memory))
	}))
	lease, err := db.Claim(t.Context(), s.ID)
	check(t, err)
	w := &writer{source: stored.Source{Store: db, Lease: lease, Owner: s.ID}, spec: mounts.Spec(sandbox.Spec{ID: lease.Sandbox}, s)}
	t.Cleanup(func() { check(t, provider.Destroy(context.Background(), w.spec.ID)) })
	w.link(t, provider)
	return w
}

func (w *writer) link(t *testing.T, provider sandbox.Provider) {
	var err error
	w.hand, err = provider.Provision(t.Context(), w.spec)
	check(t, err)
	w.mirror = mounts.New(w.hand)
	w.visit = nil
}

func (w *writer) run(t *testing.T, command string) (output string) {
	folders, err := w.source.Folders(t.Context())
	check(t, err)
	call := sandbox.Call{ID: ids.New("call"), Name: "bash"}
	w.visit, err = w.mirror.Before(t.Context(), folders, call, call.ID)
	check(t, err)
	call.Input = wire.JSON(map[string]string{"command": "(cd ../mnt/memory/m && " + command + ")"})
	result, err := w.hand.Execute(t.Context(), call)
	check(t, err)
	if result.IsError {
		t.Fatalf("%s: %+v", command, result)
	}
	for _, block := range result.Content {
		output += block.Text
	}
	return output
}
