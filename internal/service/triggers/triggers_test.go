package triggers_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

func TestAStoreWithoutTriggersRefusesToAppend(t *testing.T) {
	db, err := store.Config{Dir: t.TempDir()}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	err = db.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error {
		_, err := tx.CreateSession(&wire.Session{ID: "sesn_1"}, wire.Created{})
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "Config.Triggers") {
		t.Errorf("got %v", err)
	}
}

func TestAWorkItemCommitsWithTheEntryThatCausesIt(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		id := storetest.Session(t, db)
		hand := wire.Hand{Name: "remote", Sandbox: "sbx_1", EnvironmentID: "env_1", Worker: true}
		undone := errors.New("undone")
		for _, step := range []struct {
			entryType string
			ending    error
			wantItem  bool
		}{
			{session.HandAttached, undone, false},
			{session.HandAttached, nil, true},
			{session.HandDetached, undone, true},
			{session.HandDetached, nil, false},
		} {
			err := db.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error {
				head, err := tx.Head(id)
				if err != nil {
					return err
				}
				if _, err := tx.Append(head, session.NewPrivate(step.entryType, hand)); err != nil {
					return err
				}
				return step.ending
			})
			if !errors.Is(err, step.ending) {
				t.Fatal(err)
			}
			_, err = db.View(t.Context(), store.DefaultTenant).OpenWork(id)
			if hasItem := err == nil; hasItem != step.wantItem {
				t.Errorf("after %+v, looking for the item gives %v", step, err)
			}
		}
	})
}
