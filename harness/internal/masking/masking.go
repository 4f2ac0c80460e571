// Package masking chooses blocks to leave out of a conversation, so that no entry can
// ruin a session: media beyond a request's limits, input that overflows the window,
// and content that a model service refuses. Each choice removes as little as it can,
// and is logged as a [session.Mask] entry.
package masking

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

const (
	// What every model service takes in one request, with room for the framing.
	maxMedia        = 100
	maxRequestBytes = 30_000_000

	// smallInput is so many bytes of new text as an overflow is not blamed on.
	smallInput = 4096
)

const leftOutAdvice = "; the input that may have caused this is left out from now on, so the session can go on"

// Entry returns the entry that replaces some parts with a note.
func Entry(parts []prompt.Part, note string) session.Entry {
	return session.NewPrivate(session.Mask, Of(parts, note))
}

// Of returns the mask that replaces some parts with a note.
func Of(parts []prompt.Part, note string) *prompt.Mask {
	m := &prompt.Mask{Note: note}
	for _, p := range parts {
		m.Blocks = append(m.Blocks, p.Ref)
	}
	return m
}

// Parts returns the maskable parts of the next request that keep accepts, oldest first.
func Parts(b *prompt.Builder, keep func(prompt.Part) bool) (parts []prompt.Part) {
	for p := range b.Parts() {
		if keep(p) {
			parts = append(parts, p)
		}
	}
	return parts
}

func isMedia(p prompt.Part) bool { return p.Media }

func isFresh(p prompt.Part) bool { return p.Fresh }

func sizeOf(parts []prompt.Part) (size int) {
	for _, p := range parts {
		size += p.Size
	}
	return size
}

// ByEvent groups the parts of each event.
func ByEvent(parts []prompt.Part) (events [][]prompt.Part) {
	for i, p := range parts {
		if i == 0 || parts[i-1].EventID != p.EventID {
			events = append(events, nil)
		}
		events[len(events)-1] = append(events[len(events)-1], p)
	}
	return events
}

// HasMedia reports whether the next request holds an image or a document.
func HasMedia(b *prompt.Builder) bool { return len(Parts(b, isMedia)) > 0 }

// DropExcessMedia returns a mask if the next request has more media than a service takes.
func DropExcessMedia(b *prompt.Builder) (_ session.Entry, due bool) {
	old := excessMedia(b)
	if len(old) == 0 {
		return session.Entry{}, false
	}
	return Entry(old, "an image or document is left out here, because a request can hold only so many. Fetch it again if you need it."), true
}

// excessMedia returns the oldest media, if the next request has too much. Each
// mask costs the cache, so it clears half the room; but what the model has yet
// to see goes only if it must.
func excessMedia(b *prompt.Builder) []prompt.Part {
	media := Parts(b, isMedia)
	if len(media) == 0 {
		return nil
	}
	prefix, messages := b.Size()
	count, size := len(media), prefix+messages
	if size-sizeOf(media) > maxRequestBytes {
		size = 0 // the text is at fault, and the overflow will deal with it
	}
	over := func(share int) bool { return count > maxMedia/share || size > maxRequestBytes/share }
	if !over(1) {
		return nil
	}
	for i, p := range media {
		if !over(2) || p.Fresh && !over(1) {
			return media[:i]
		}
		count--
		size -= p.Size
	}
	return media
}

// DropBadMedia returns the entries that let a turn go on without the media that
// a service refused. Every round masks at least one block, so the retries end.
func DropBadMedia(b *prompt.Builder, failure *model.Error) (entries []session.Entry) {
	var event session.RejectedMedia
	event.Error.ErrorDetail = session.ErrorDetail{Type: "media_rejected_error", Message: failure.Message, RetryStatus: session.Tag{Type: session.Retrying}}
	var bad []prompt.Part
	for _, path := range failure.Paths {
		for _, p := range b.At(path) {
			if p.Media && !slices.Contains(bad, p) {
				event.Error.EventID = &p.EventID
				event.Error.Index = new(int32(p.Index))
				bad = append(bad, p)
				entries = append(entries, session.NewEvent(session.Error, event))
			}
		}
	}
	if len(bad) > 0 {
		return append(entries, Entry(bad, "an image or document is left out here, because the model service could not use it."))
	}
	const note = "an image or document is left out here, because the model service refused one and did not say which."
	return []session.Entry{session.NewEvent(session.Error, event), Entry(Parts(b, isMedia), note)}
}

// DropOverflow masks the new input behind an overflow that ends the turn, so that
// the next turn does not fail too. It also says what it found.
func DropOverflow(b *prompt.Builder) (entries []session.Entry, advice string) {
	if large := largeInput(b); len(large) > 0 {
		return []session.Entry{Entry(large, "content is left out here, because it did not fit in the context window. It is in the event {event_id}.")}, leftOutAdvice
	}
	if prefix, messages := b.Size(); prefix > max(messages, smallInput) {
		return nil, fmt.Sprintf("; the agent's system prompt and tools alone take %d bytes: shorten them, or use a model with a larger window", prefix)
	}
	return nil, ""
}

// largeInput returns the new media, and the largest blocks of new text until
// the rest is small.
func largeInput(b *prompt.Builder) (large []prompt.Part) {
	fresh := Parts(b, isFresh)
	slices.SortStableFunc(fresh, func(a, b prompt.Part) int { return cmp.Compare(b.Size, a.Size) })
	// Even a block of one letter takes room.
	const framing = len(`{"type":"text","text":""},`)
	left := sizeOf(fresh) + framing*len(fresh)
	for _, p := range fresh {
		if p.Media || left > smallInput {
			large = append(large, p)
			left = left - p.Size - framing
		}
	}
	return large
}
