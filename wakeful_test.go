package wakeful_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// echo is a program's own model provider.
type echo struct{ model.Provider }

func (echo) Generate(_ context.Context, req *model.Request, _ func(model.Delta)) (*model.Reply, error) {
	blocks, err := req.Messages[0].Blocks()
	return &model.Reply{Content: blocks, Stop: model.EndTurn}, err
}

// handless is a program's own sandbox provider.
type handless struct{ sandbox.Provider }

func (handless) Tools() []sandbox.Tool { return nil }

func TestAProgramDrivesASessionThroughTheLog(t *testing.T) {
	dir := t.TempDir()
	db, err := store.Config{Dir: dir, Triggers: triggers.All}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	id := storetest.Session(t, db) // its model is "m"
	db.Close()

	server, err := wakeful.Open(t.Context(), wakeful.Config{
		DataDir: dir,
		Models:  map[string]model.Provider{"m": echo{}},
		Sandbox: func(context.Context, string) (sandbox.Provider, error) { return handless{}, nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	log := server.Log()

	message := session.Entry{Type: session.UserMessage, Body: []byte(`{"content":[{"type":"text","text":"marco"}]}`)}
	if _, err := log.Emit(t.Context(), "sesn_other", message); !errors.Is(err, session.ErrNotFound) {
		t.Errorf("emitting to no session: %v", err)
	}
	if _, err := log.Emit(t.Context(), id, message); err != nil {
		t.Fatal(err)
	}
	for info := (session.Info{}); !info.Settled; time.Sleep(time.Millisecond) {
		if info, err = log.Get(t.Context(), id); err != nil {
			t.Fatal(err)
		}
	}
	said, err := log.Events(t.Context(), id, session.Query{Types: []string{session.AgentMessage}, Last: 1})
	if err != nil || len(said) != 1 || !strings.Contains(string(said[0].Event()), `"text":"marco"`) {
		t.Errorf("got %v, %v", said, err)
	}
}
