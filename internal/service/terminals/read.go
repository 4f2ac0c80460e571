package terminals

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// Show returns the terminals that some [session.TerminalOpened] entries began, which must be
// in order from the newest.
func Show(v store.View, sessionID string, opened []session.Entry) ([]*wire.Terminal, error) {
	shown := []*wire.Terminal{}
	unclosed := map[string]*wire.Terminal{}
	for _, e := range opened {
		t := &wire.Terminal{Type: "terminal", ID: e.ID, TerminalOpened: wire.As[wire.TerminalOpened](e.Private), CreatedAt: wire.Time{Time: e.Time}}
		shown = append(shown, t)
		unclosed[e.ID] = t
	}
	if len(opened) == 0 {
		return shown, nil
	}
	for e, err := range entriesAfter(v, sessionID, opened[len(opened)-1].Seq, session.TerminalClosed) {
		if err != nil {
			return nil, err
		}
		closed := wire.As[wire.TerminalClosed](e.Private)
		if t := unclosed[closed.ID]; t != nil {
			t.ClosedAt = &wire.Time{Time: e.Time}
			t.TerminalEnd = closed.TerminalEnd
			delete(unclosed, closed.ID)
		}
		if len(unclosed) == 0 {
			break
		}
	}
	return shown, nil
}

// Find returns the entry that opened a terminal.
func Find(v store.View, sessionID, id string) (session.Entry, error) {
	if !strings.HasPrefix(id, "sevt_") {
		return session.Entry{}, refusal.Invalid("%s is not a terminal's id; list the session's terminals", wire.Quote(id))
	}
	e, err := v.Entry(sessionID, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && e.Type != session.TerminalOpened {
		return e, refusal.NotFound("this session has no terminal with the id %s; list its terminals", wire.Quote(id))
	}
	return e, err
}

// WriteOutput writes what is recorded of a terminal's output, with a line in place of what is not.
func WriteOutput(w io.Writer, v store.View, sessionID string, opened session.Entry) error {
	for e, err := range entriesAfter(v, sessionID, opened.Seq, session.TerminalOutput, session.TerminalClosed) {
		if err != nil {
			return err
		}
		output := wire.As[wire.TerminalOutput](e.Private)
		if output.ID != opened.ID {
			continue
		}
		if e.Type == session.TerminalClosed {
			return nil
		}
		var gap []byte
		if output.Omitted > 0 {
			gap = fmt.Appendf(nil, "\r\n[%d bytes were not recorded]\r\n", output.Omitted)
		}
		if _, err := w.Write(append(gap, output.Data...)); err != nil {
			return err
		}
	}
	return nil
}

// entriesAfter yields the entries of some types, a page at a time. It stops after an error.
func entriesAfter(v store.View, sessionID string, after int64, types ...string) iter.Seq2[session.Entry, error] {
	return func(yield func(session.Entry, error) bool) {
		for {
			page, err := v.Entries(sessionID, session.Query{Types: types, After: after, Limit: 500, MaxBytes: 256 << 10})
			if err != nil {
				yield(session.Entry{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, e := range page {
				if !yield(e, nil) {
					return
				}
				after = e.Seq
			}
		}
	}
}
