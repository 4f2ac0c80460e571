package recall

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

const nextPageNote = "\n[More: get_events {\"event_id\":\"%d\",\"offset\":%d}]"

// page returns a part of one event, with at most one image or PDF.
func (r *reader) page() ([]model.Block, error) {
	e, err := r.event()
	if err != nil {
		return nil, err
	}
	c := contentOf(e)
	text := c.String()
	if r.Offset > len(text) {
		return nil, wire.Invalid("offset", "is past the end of this event, which has %d bytes", len(text))
	}
	from := boundary(text, r.Offset)
	if r.Search != "" {
		offset, matches := find(text[from:], r.Search)
		if matches == 0 {
			return []model.Block{model.TextBlock(fmt.Sprintf("%s: no match from offset %d on.", label(e), from))}, nil
		}
		from += offset
	}

	heading := func(to int) string { return fmt.Sprintf("%s, bytes %d-%d of %d:\n", label(e), from, to, len(text)) }
	to := boundary(text, from+r.room-len(heading(len(text)))-len(fmt.Sprintf(nextPageNote, e.Seq, len(text))))
	media := slices.DeleteFunc(c.media, func(m mediaBlock) bool { return m.offset < from || m.offset >= to })
	if len(media) > 1 {
		to = media[1].offset
	}
	page := heading(to) + text[from:to]
	if to < len(text) {
		page += fmt.Sprintf(nextPageNote, e.Seq, to)
	}
	if len(media) == 0 {
		return []model.Block{model.TextBlock(page)}, nil
	}
	return []model.Block{model.TextBlock(page), media[0].block}, nil
}

func (r *reader) event() (session.Entry, error) {
	seq, err := r.position("event_id", r.EventID)
	if err != nil {
		return session.Entry{}, err
	}
	found, err := r.view.Entries(r.head.ID, r.from.Narrow(session.Query{After: seq - 1, Before: seq + 1, Public: true}))
	if err != nil {
		return session.Entry{}, err
	}
	if len(found) == 0 {
		return session.Entry{}, noEvent("event_id", r.EventID)
	}
	return found[0], nil
}

// label names an event in a bounded line. Ids, types and names are untrusted.
func label(e session.Entry) string {
	text := fmt.Sprintf("#%d %s %s", e.Seq, e.ID, e.Type)
	if name := gjson.GetBytes(e.Body, "name").Str; name != "" {
		text += " " + name
	}
	if gjson.GetBytes(e.Body, "is_error").Bool() {
		text += " (failed)"
	}
	return shorten(oneLine(text), 100)
}
