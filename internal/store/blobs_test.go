package store_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
)

func newLease(t *testing.T, s *store.Store) store.Lease {
	return must(s.Claim(t.Context(), sessionWithInput(t, s)))
}

// tree returns some leaves, and last the root that links to them.
func tree(leaves ...string) (list []blob.Blob, root blob.Hash) {
	top := blob.Blob{Data: []byte("root")}
	for _, text := range leaves {
		list = append(list, blob.Blob{Data: []byte(text)})
		top.Links = append(top.Links, list[len(list)-1].Hash())
	}
	return append(list, top), top.Hash()
}

func save(t *testing.T, s *store.Store, lease store.Lease, turn int, leaves ...string) error {
	list, root := tree(leaves...)
	if err := s.Blobs(lease).Put(t.Context(), list); err != nil {
		return err
	}
	return s.Checkpoint(t.Context(), lease, turn, root)
}

// stored collects, and returns those of some one-letter leaves that are left.
func stored(t *testing.T, s *store.Store, letters string) (left string) {
	if err := s.Collect(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, letter := range letters {
		_, err := s.Blobs(store.Lease{Tenant: store.DefaultTenant}).Get(t.Context(), blob.Blob{Data: []byte{byte(letter)}}.Hash())
		if err == nil {
			left += string(letter)
		} else if !errors.Is(err, blob.ErrMissing) {
			t.Fatal(err)
		}
	}
	return left
}

func TestBlobsLastAsLongAsACheckpointNeedsThem(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		one, two := newLease(t, s), newLease(t, s)
		unfinished, _ := tree("u")
		for _, step := range []struct {
			do   func() error
			want string
		}{
			{func() error { return save(t, s, one, 1, "a", "b", "b") }, "ab"},
			{func() error { return save(t, s, one, 1, "b", "c") }, "bc"}, // the same turn again
			{func() error { return save(t, s, one, 2, "d") }, "bcd"},
			{func() error { return save(t, s, two, 1, "c") }, "bcd"},
			{func() error { return s.Blobs(two).Put(t.Context(), unfinished) }, "bcdu"},
			{func() error { return s.Destroyed(t.Context(), one.Sandbox) }, "cu"},
			{func() error { return s.Destroyed(t.Context(), two.Sandbox) }, ""},
		} {
			if err := step.do(); err != nil {
				t.Fatal(err)
			}
			if got := stored(t, s, "abcdu"); got != step.want {
				t.Fatalf("%q are stored, want %q", got, step.want)
			}
		}
	})
}

func TestBlobsRefuseDanglingLinksStaleLeasesAndOtherWorkspaces(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		lease := newLease(t, s)
		list, root := tree("a")
		if err := s.Blobs(lease).Put(t.Context(), list[1:]); !errors.Is(err, blob.ErrMissing) {
			t.Errorf("a dangling link: %v", err)
		}
		if err := save(t, s, lease, 1, "a"); err != nil || must(s.LastCheckpoint(t.Context(), lease.Sandbox)) != root {
			t.Fatal(err)
		}
		if _, err := s.Blobs(store.Lease{Tenant: "other"}).Get(t.Context(), root); !errors.Is(err, blob.ErrMissing) {
			t.Errorf("another workspace: %v", err)
		}
		must(s.Claim(t.Context(), lease.Session))
		for _, err := range []error{s.Blobs(lease).Put(t.Context(), list), s.Checkpoint(t.Context(), lease, 2, root)} {
			if !errors.Is(err, store.ErrFenced) {
				t.Errorf("a stale lease: %v", err)
			}
		}
	})
}

// A save may lose a race for a blob that it shares with a dying checkpoint,
// and then fails. One that succeeds must be whole.
func TestCollectingBesideSavesTakesNothingInUse(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		var wg sync.WaitGroup
		for worker := range uint64(4) {
			lease, random := newLease(t, s), rand.New(rand.NewPCG(worker, 0))
			wg.Go(func() {
				saves := 0
				for range 50 {
					leaves := []string{fmt.Sprint(random.IntN(10)), fmt.Sprint(random.IntN(10))}
					err := save(t, s, lease, 1, leaves...)
					if errors.Is(err, blob.ErrMissing) {
						continue
					}
					if got := stored(t, s, leaves[0]+leaves[1]); err != nil || got != leaves[0]+leaves[1] {
						t.Errorf("of %v, %q are stored: %v", leaves, got, err)
					}
					saves++
				}
				if err := s.Destroyed(t.Context(), lease.Sandbox); err != nil || saves == 0 {
					t.Errorf("%d saves: %v", saves, err)
				}
			})
		}
		wg.Wait()
		if got := stored(t, s, "0123456789"); got != "" {
			t.Errorf("%q outlived every checkpoint", got)
		}
	})
}
