package recall

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

const (
	defaultLimit = 30  // events in a list
	excerptBytes = 400 // bytes shown of each event
	leadBytes    = 80  // bytes of an excerpt that come before a match

	querySpan  = 250     // positions that one query covers, since no index serves its filter
	lookupCost = 8 << 10 // what one more query counts as, in bytes

	stoppedEarlyNote = "[Stopped early. Go on with the same input and \"%s\":\"%d\".]"
)

// One call reads about this much of a log at most. Tests lower them.
var (
	maxPositions int64 = 50_000
	maxBytes           = 32 << 20
)

// A lister scans the positions between after and before from one end, and moves that bound as
// it goes.
type lister struct {
	*reader
	after, before int64
	forward       bool

	lines      []string
	size, read int // in bytes: of the lines, and from the store
}

func (r *reader) list() (_ []model.Block, err error) {
	l := &lister{reader: r, forward: r.After != "", before: r.head.Seq + 1}
	if r.After != "" {
		if l.after, err = r.position("after", r.After); err != nil {
			return nil, err
		}
	}
	if r.Before != "" && r.Before != "0" {
		if l.before, err = r.position("before", r.Before); err != nil {
			return nil, err
		}
	}
	if l.forward && l.before <= l.after && l.before <= r.head.Seq {
		return nil, wire.Invalid("before", "position %d is not later than after, which is %d; swap them or leave one out", l.before, l.after)
	}
	l.size = len(fmt.Sprintf(stoppedEarlyNote, "before", l.before))
	if err := l.scan(); err != nil {
		return nil, err
	}
	return []model.Block{model.TextBlock(l.text())}, nil
}

func (l *lister) left() int64 { return l.before - l.after - 1 }

// advancePast moves the scan's bound past a position.
func (l *lister) advancePast(seq int64) {
	if l.forward {
		l.after = seq
	} else {
		l.before = seq
	}
}

func (l *lister) scan() error {
	q := l.from.Narrow(session.Query{Types: l.Types, Public: true, Desc: !l.forward})
	if len(q.Types) == 0 {
		q.Types = conversation
	}
	for stop := max(l.left()-maxPositions, 0); l.left() > stop && l.read < maxBytes; {
		n := min(querySpan, l.left()-stop)
		q.After = l.before - n - 1
		q.Before = l.before
		q.MaxBytes = maxBytes - l.read
		end := q.After + 1
		if l.forward {
			q.After = l.after
			q.Before = l.after + n + 1
			end = l.after + n
		}
		entries, err := l.view.Entries(l.head.ID, q)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if fits, err := l.add(e); !fits || err != nil {
				return err
			}
			l.advancePast(e.Seq)
			l.read += len(e.Body) + len(e.Private)
			if l.read >= maxBytes {
				return nil
			}
		}
		l.advancePast(end)
	}
	return nil
}

// add lists an event if it is wanted, and reports false if there is no room for it.
func (l *lister) add(e session.Entry) (fits bool, err error) {
	text := contentOf(e).String()
	from := 0
	note := ""
	if l.Search != "" {
		offset, matches := find(text, l.Search)
		if matches == 0 {
			return true, nil
		}
		from = boundary(text, offset-min(leadBytes, l.room/20))
		note = fmt.Sprintf(", match 1 of %d at offset %d", matches, offset)
	}
	if l.Search != "" || len(l.Types) == 0 {
		if skip, err := l.isGetEvents(e); skip || err != nil {
			return true, err
		}
	}
	if from > 0 || len(text) > excerptBytes {
		note = fmt.Sprintf(", %d bytes%s", len(text), note)
	}
	line := label(e) + note + ": "
	if from > 0 {
		line += ellipsis
	}
	line += oneLine(shorten(text[from:], excerptBytes))
	if len(l.lines) == 0 {
		line = shorten(line, l.room-l.size-1)
	}
	l.size += len(line) + 1
	if l.size > l.room || len(l.lines) == cmp.Or(l.Limit, defaultLimit) {
		return false, nil
	}
	l.lines = append(l.lines, line)
	return true, nil
}

// isGetEvents reports whether an event is a get_events call or its result, which only repeat
// other events. A result is recognized by its call, since any tool could print a look-alike.
func (l *lister) isGetEvents(e session.Entry) (_ bool, err error) {
	if e.Type == session.AgentToolResult {
		e, err = l.view.Entry(l.head.ID, projection.AnsweredCall(e))
		l.read += lookupCost + len(e.Body)
		if errors.Is(err, store.ErrNotFound) {
			return false, nil
		}
	}
	return e.Type == session.AgentToolUse && gjson.GetBytes(e.Body, "name").Str == session.GetEvents, err
}

// text gives the lines oldest first, whichever way they were found.
func (l *lister) text() string {
	field, seq := "after", l.after
	if !l.forward {
		field = "before"
		seq = l.before
		slices.Reverse(l.lines)
	}
	if len(l.lines) == 0 {
		l.lines = []string{"No events match."}
	}
	if l.left() > 0 {
		l.lines = append(l.lines, fmt.Sprintf(stoppedEarlyNote, field, seq))
	}
	return strings.Join(l.lines, "\n")
}

// oneLine keeps an event's text from passing for further lines of a list.
func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }
