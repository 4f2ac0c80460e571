package store_test

import (
	"errors"
	"testing"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

func TestADraftIsPublishedWholeOrCollectedWhole(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		v := s.View(t.Context(), store.DefaultTenant)
		draft := func(leaf, loose string) (*store.Draft, string) {
			id := ids.New("sesn")
			d := must(s.Draft(t.Context(), store.DefaultTenant, id))
			list, root := tree(leaf)
			err := errors.Join(d.Put(append(list, blob.Blob{Data: []byte(loose)})), d.Checkpoints([]blob.Root{{Turn: 1, Hash: root}}))
			for range 600 {
				err = errors.Join(err, d.Add(session.NewPrivate("filler", 1)))
			}
			if err != nil {
				t.Fatal(err)
			}
			return d, id
		}
		kept, keptID := draft("a", "b")
		dropped, droppedID := draft("c", "d")
		if _, err := v.Head(keptID); !errors.Is(err, store.ErrNotFound) || stored(t, s, "abcd") != "abcd" {
			t.Fatalf("open drafts must be out of sight, and keep their blobs: %v", err)
		}

		theirs, root := tree("a")
		if _, err := dropped.Blob(root); !errors.Is(err, blob.ErrMissing) {
			t.Errorf("reading a blob by its hash alone gave %v", err)
		}
		if err := dropped.Put(theirs[1:]); !errors.Is(err, blob.ErrMissing) {
			t.Errorf("linking to a blob by its hash alone gave %v", err)
		}

		err := errors.Join(kept.Finish(), s.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error {
			_, err := tx.Publish(kept, &wire.Session{ID: keptID})
			return err
		}))
		kept.Close()
		dropped.Close()
		if left := stored(t, s, "abcd"); err != nil || left != "a" {
			t.Fatalf("%q are left: %v", left, err)
		}
		if head := must(v.Head(keptID)); head.Seq != 600 || !head.Settled() || len(must(v.Entries(keptID, session.Query{}))) != 600 {
			t.Errorf("the published session has the head %+v", head)
		}
		if n := len(must(v.Entries(droppedID, session.Query{}))); n != 0 {
			t.Errorf("%d entries of the other are left", n)
		}
	})
}
