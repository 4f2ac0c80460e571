package dreams

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/service/memory"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestALongTranscriptKeepsItsStartAndItsEnd(t *testing.T) {
	t.Parallel()
	db := storetest.Open(t)
	id := storetest.Session(t, db)
	var entries []session.Entry
	for i := range 300 {
		text := fmt.Sprintf("<%d>\r## user.message\x00\n## user.message\n%s</%d>", i, strings.Repeat("é", 5000), i)
		result := session.ToolResult{ToolUseID: "call", Content: []model.Block{model.TextBlock(text)}}
		entries = append(entries, session.NewEvent(session.AgentMessage, session.Message{Content: result.Content}), session.NewEvent(session.AgentToolResult, result))
	}
	must(t, db.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error {
		head, err := tx.Head(id)
		if err == nil {
			_, err = tx.Append(head, entries...)
		}
		return err
	}))
	text, err := transcript(db.View(t.Context(), store.DefaultTenant), id)
	must(t, err)
	if len(text) > maxTranscript || len(text) < maxTranscript-maxMessage {
		t.Errorf("it has %d bytes", len(text))
	}
	for part, want := range map[string]int{"<0>": 2, "<150>": 0, "</299>": 2, "left out": 1, "\n## user": 0, "\r": 0, "\x00": 0} {
		if got := strings.Count(text, part); got != want {
			t.Errorf("it has %q %d times, want %d", part, got, want)
		}
	}
	if !strings.HasSuffix(text, "</299>\n\n") {
		t.Errorf("it ends with %q", text[len(text)-40:])
	}
}

// pending stores a dream over a new store with so many memories of the largest size.
func pending(t *testing.T, db *store.Store, count int) store.DreamRef {
	t.Helper()
	sessionID := storetest.Session(t, db)
	ref := store.DreamRef{Tenant: store.DefaultTenant, ID: ids.New("drm")}
	must(t, db.Write(t.Context(), ref.Tenant, func(tx *store.Tx) error {
		s, err := memory.CreateStore(tx, &wire.CreateMemoryStore{Name: "notes"})
		for i := 0; i < count && err == nil; i++ {
			err = tx.WriteMemory(&wire.Memory{StoreID: s.ID}, fmt.Sprint("/", i), strings.Repeat("x", wire.MaxMemorySize), wire.BySession(sessionID))
		}
		if err != nil {
			return err
		}
		in := wire.CreateDream{Inputs: []wire.DreamInput{{Type: "memory_store", StoreID: s.ID}, {Type: "sessions", SessionIDs: []string{sessionID}}}}
		d, err := in.Dream(ref.ID, resource.Now())
		if err != nil {
			return err
		}
		return tx.AddDream(d)
	}))
	return ref
}

func wantFailure(t *testing.T, db *store.Store, ref store.DreamRef, errorType string) {
	t.Helper()
	runner := Runner{Store: db, Dreams: new(Service), Log: slog.Default()}
	runner.advance(t.Context(), ref)
	job, err := db.View(t.Context(), ref.Tenant).DreamJob(ref.ID)
	must(t, err)
	if job.Error == nil || job.Error.Type != errorType || job.Active {
		t.Errorf("got %s, active: %v; want %s", wire.JSON(job.Dream), job.Active, errorType)
	}
}

func TestADreamStaysWithinTheQuota(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		must(t, db.SetFirstKey(t.Context(), "the-key-of-the-default-workspace"))
		for memories, errorType := range map[int]string{1: noRoom, 12: noRoomForStore} {
			ref := pending(t, db, memories)
			storage, err := db.View(t.Context(), ref.Tenant).Storage()
			must(t, err)
			must(t, db.SetQuota(t.Context(), ref.Tenant, new(storage.UsedBytes+wire.MaxMemorySize/2)))
			wantFailure(t, db, ref, errorType)
		}
	})
}
