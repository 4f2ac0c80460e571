package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// Log returns the logs of a tenant's sessions.
func (s *Store) Log(tenant string) session.Log { return log{s, tenant} }

type log struct {
	store  *Store
	tenant string
}

func (l log) Emit(ctx context.Context, id string, entries ...session.Entry) (stamped []session.Entry, err error) {
	entries = slices.Clone(entries)
	for i, e := range entries {
		if e.Type == session.UserMessage || e.Type == session.UserInterrupt {
			e.ID = cmp.Or(e.ID, ids.New("sevt"))
			if err := checkEntry(e); err != nil || !e.Public() {
				return nil, fmt.Errorf("%w: a %s needs a compact JSON object as its body", ErrBadEntry, e.Type)
			}
			entries[i] = session.Queue(e)
		}
	}
	err = l.store.Write(ctx, l.tenant, func(tx *Tx) error {
		head, err := headOf(tx.View, id)
		if err != nil {
			return err
		}
		if head.State.Status == session.Terminated {
			return fmt.Errorf("session %s is archived and takes no more entries", id)
		}
		stamped, err = tx.AppendInput(head, entries...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return stamped, nil
}

func (l log) Get(ctx context.Context, id string) (session.Info, error) {
	head, err := headOf(l.store.View(ctx, l.tenant), id)
	if err != nil {
		return session.Info{}, err
	}
	return session.Info{ID: id, Status: head.Status(), Seq: head.Seq, Settled: !head.needsBrain}, nil
}

func (l log) Events(ctx context.Context, id string, q session.Query) ([]session.Entry, error) {
	v := l.store.View(ctx, l.tenant)
	if _, err := headOf(v, id); err != nil {
		return nil, err
	}
	return v.Entries(id, q)
}

func headOf(v View, id string) (*Head, error) {
	head, err := v.Head(id)
	if errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("%w: %s", session.ErrNotFound, id)
	}
	return head, err
}
