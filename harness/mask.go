package harness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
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

func mask(parts []prompt.Part, note string) session.Entry {
	return wire.Private(session.Mask, maskOf(parts, note))
}

func maskOf(parts []prompt.Part, note string) *prompt.Mask {
	m := &prompt.Mask{Note: note}
	for _, p := range parts {
		m.Blocks = append(m.Blocks, p.Ref)
	}
	return m
}

func (t *thread) parts(keep func(prompt.Part) bool) (parts []prompt.Part) {
	for p := range t.prompt.Parts() {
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

// excessMedia returns the oldest media, if the next request has too much. Each
// mask costs the cache, so it clears half the room; but what the model has yet
// to see goes only if it must.
func (t *thread) excessMedia() []prompt.Part {
	media := t.parts(isMedia)
	if len(media) == 0 {
		return nil
	}
	prefix, messages := t.prompt.Size()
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

// dropBadMedia returns the entries that let a turn go on without the media that
// a service refused. Every round masks at least one block, so the retries end.
func (t *thread) dropBadMedia(failure *model.Error) (entries []session.Entry) {
	var event wire.RejectedMedia
	event.Error.ErrorDetail = wire.ErrorDetail{Type: "media_rejected_error", Message: failure.Message, RetryStatus: wire.Tag{Type: wire.Retrying}}
	var bad []prompt.Part
	for _, path := range failure.Paths {
		for _, p := range t.prompt.At(path) {
			if p.Media && !slices.Contains(bad, p) {
				event.Error.EventID = &p.EventID
				event.Error.Index = new(int32(p.Index))
				bad = append(bad, p)
				entries = append(entries, wire.Event(session.Error, event))
			}
		}
	}
	if len(bad) > 0 {
		return append(entries, mask(bad, "an image or document is left out here, because the model service could not use it."))
	}
	const note = "an image or document is left out here, because the model service refused one and did not say which."
	return []session.Entry{wire.Event(session.Error, event), mask(t.parts(isMedia), note)}
}

// dropOverflow masks the new input behind an overflow that ends the turn, so that
// the next turn does not fail too. It also says what it found.
func (t *thread) dropOverflow() (entries []session.Entry, advice string) {
	if large := t.largeInput(); len(large) > 0 {
		return []session.Entry{mask(large, "content is left out here, because it did not fit in the context window. It is in the event {event_id}.")}, leftOutAdvice
	}
	if prefix, messages := t.prompt.Size(); prefix > max(messages, smallInput) {
		return nil, fmt.Sprintf("; the agent's system prompt and tools alone take %d bytes: shorten them, or use a model with a larger window", prefix)
	}
	return nil, ""
}

// largeInput returns the new media, and the largest blocks of new text until
// the rest is small.
func (t *thread) largeInput() (large []prompt.Part) {
	fresh := t.parts(isFresh)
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
