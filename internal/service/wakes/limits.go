package wakes

import (
	"errors"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/session"
)

// The limits on a wake's effects. Its end is refused only for the size of its memo.
const (
	maxUnanswered = 64
	maxEffects    = 100_000

	// Only effects of at least largeEffect bytes count against maxUnansweredBytes.
	maxUnansweredBytes = 16 << 20
	largeEffect        = 128 << 10

	// maxEffectBytes is for a call, some events or a memo. A model call has its API's limit.
	maxEffectBytes = 8 << 20

	// These keep an entry within what an import reads.
	maxDepth  = wire.MaxDepth + 16
	maxValues = 400_000
)

// checkSize refuses an entry that is too large to keep, or that an import would refuse.
func checkSize(effect outside.Effect, entry session.Entry) error {
	if effect.Model == nil && len(entry.Private) > maxEffectBytes {
		return refusal.Invalid("the body exceeds the limit of %d MB for a call, events or a memo; keep large data in the sandbox's files", maxEffectBytes>>20)
	}
	if wire.Exceeds(entry.Private, maxDepth, maxValues) {
		return refusal.Invalid("the body exceeds the limit of %d JSON values, or of %d levels", maxValues, wire.MaxDepth)
	}
	return nil
}

// admit refuses a new effect that is past one of the wake's limits, or past the tenant's quota.
func admit(tx *store.Tx, head *store.Head, w *store.Wake, effect outside.Effect, entry session.Entry) error {
	switch {
	case w.Ending:
		return errOver
	case effect.End != nil && effect.End.Memo == nil:
		return nil // stopping always works
	case effect.End == nil:
		if err := admitByCount(tx, head, w); err != nil {
			return err
		}
		if err := admitBySize(tx, w, entry); err != nil {
			return err
		}
	}
	return tx.Admit(store.Need{Size: int64(len(entry.Private)), UnderWay: true})
}

func admitByCount(tx *store.Tx, head *store.Head, w *store.Wake) error {
	if w.Asked >= maxEffects {
		return refusal.Invalid("the wake has reached the limit of %d effects; end it", maxEffects)
	}
	// Counting answers only when the limit seems near spares each of the brain's commits a write.
	if w.Asked-w.Answered < maxUnanswered {
		return nil
	}
	answered, err := tx.CountEntries(head.ID, session.Query{Types: []string{session.EffectAnswered}, After: max(w.CountedTo, w.Seq)})
	if err != nil {
		return err
	}
	w.Answered += answered
	w.CountedTo = head.Seq
	if w.Asked-w.Answered >= maxUnanswered {
		return refusal.TooMany("the wake has reached the limit of %d effects that wait for an answer; send this one again when one has finished", maxUnanswered)
	}
	return nil
}

// admitBySize bounds what the brain holds in memory for a wake, and notes the entry if it is large.
func admitBySize(tx *store.Tx, w *store.Wake, entry session.Entry) error {
	total := len(entry.Private)
	if total < largeEffect {
		return nil
	}
	unanswered := map[string]int{entry.ID: total}
	for id, size := range w.Large {
		_, err := tx.EntryType(w.SessionID, outside.AnswerID(id))
		if errors.Is(err, store.ErrNotFound) {
			unanswered[id] = size
			total += size
		} else if err != nil {
			return err
		}
	}
	if total > maxUnansweredBytes && len(unanswered) > 1 {
		return refusal.TooMany("the wake has reached the limit of %d MB of effects that wait for an answer; send this one again when one has finished", maxUnansweredBytes>>20)
	}
	w.Large = unanswered
	return nil
}
