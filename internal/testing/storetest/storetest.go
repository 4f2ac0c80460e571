// Package storetest sets up stores for tests.
package storetest

import (
	"testing"

	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Open returns an empty SQLite store that lasts as long as the test.
func Open(t testing.TB) *store.Store {
	t.Helper()
	return OpenAt(t, "")
}

// Each runs a test with an empty store of each engine.
func Each(t *testing.T, test func(*testing.T, *store.Store)) {
	t.Run("sqlite", func(t *testing.T) { test(t, Open(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, OpenAt(t, Postgres(t))) })
}

// OpenAt is [Open] for the database with that URL.
func OpenAt(t testing.TB, database string) *store.Store {
	t.Helper()
	dir := t.TempDir()
	if database == "" {
		Migrated(t, dir)
	}
	s, err := store.Config{Dir: dir, Triggers: triggers.All, Database: database}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Session creates a session in the default workspace, whose agent has the
// standard toolset, and returns its id.
func Session(t testing.TB, s *store.Store) string {
	t.Helper()
	var params wire.CreateAgent
	if err := wire.Decode([]byte(`{"name":"a","model":"m","tools":[{"type":"agent_toolset_20260401"}]}`), &params); err != nil {
		t.Fatal(err)
	}
	now := wire.Time{Time: ids.Now()}
	agent, err := params.Agent(ids.New("agent"), now)
	if err != nil {
		t.Fatal(err)
	}
	doc := &wire.Session{ID: ids.New("sesn"), Agent: agent.SessionAgent, Dates: agent.Dates}
	err = s.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error {
		_, err := tx.CreateSession(doc, wire.Created{})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return doc.ID
}

// Message returns a user's message.
func Message(text string) session.Entry {
	return session.NewEvent(session.UserMessage, session.Message{Content: []model.Block{model.TextBlock(text)}})
}
