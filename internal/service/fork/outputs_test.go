package fork

import (
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

func TestAForkAheadOfACallOfTheFirstReleaseMayLackOutputs(t *testing.T) {
	db := storetest.Open(t)
	id := storetest.Session(t, db)
	var entries []session.Entry
	err := db.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error {
		head, err := tx.Head(id)
		if err != nil {
			return err
		}
		entries, err = tx.Append(head,
			session.NewPrivate("filler", "before the upgrade"),
			session.NewPrivate(session.OperatorResult, wire.OperatorResult{Instance: "A"}),
			session.NewPrivate(session.OperatorResult, wire.OperatorResult{Instance: "A", Workdir: wire.WorkdirUnchanged}))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []bool{true, false, false} {
		source := &Source{Origin: Origin{SessionID: id}, view: db.View(t.Context(), store.DefaultTenant), cut: entries[i].Seq}
		if got, err := source.removalsUnrecorded(); got != want || err != nil {
			t.Errorf("at entry %d: got %v, %v", i, got, err)
		}
	}
}
