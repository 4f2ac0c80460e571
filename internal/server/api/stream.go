package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// pingEvery keeps proxies and SDKs from taking a quiet stream for a dead one.
const pingEvery = 15 * time.Second

func (a *api) streamEvents(w http.ResponseWriter, r *request) error {
	q := parseQuery(r)
	s := &stream{w: w, control: http.NewResponseController(w), ctx: r.Context(), view: r.view(), sessionID: r.id()}
	s.checkKey = func() error { return a.checkNotRevoked(r.Context(), r.caller().ID) }
	s.stillAtWork = r.mayFollow
	s.previewed = q.list("event_deltas", session.AgentMessage, session.AgentThinking)
	s.toolOutput = q.oneOf("tool_output", "true", "false") == "true"
	if err := q.done(); err != nil {
		return err
	}

	// Subscribing before the head is read, and both before the headers go
	// out, leaves no moment in which an event could be missed.
	updates, cancel := a.Store.Subscribe(s.sessionID, s.previewed != nil || s.toolOutput)
	defer cancel()
	head, from, err := viewpoint(s.view, s.sessionID, r.PathValue("thread"))
	if err != nil {
		return err
	}
	s.from = from
	if s.seq, err = resumePoint(r, head); err != nil {
		return err
	}

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	r.hold.Shrink(0) // nothing that was read so far is kept
	if s.seq < head.Seq {
		// The headers go first, because the replay may have to wait for room.
		err = cmp.Or(s.control.Flush(), s.catchUp())
	}
	if err == nil && head.State.Status != session.Terminated && head.State.Thread(string(from)) != nil {
		err = s.follow(updates, a.Closing)
	}
	if revoked(s.ctx) {
		err = errRevoked
	}
	if lapse, ok := errors.AsType[*httpError](err); ok {
		err = s.frame("", "error", lapse.body(w.Header().Get("Request-Id"), nil))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		a.Log.Debug("a stream broke off", "session", s.sessionID, "error", err)
		// Unlike a clean end, this makes an SDK report an error.
		_ = s.control.Flush()
		panic(http.ErrAbortHandler)
	}
	return nil
}

// resumePoint returns the position after which the stream begins.
func resumePoint(r *request, head *store.Head) (int64, error) {
	id := r.Header.Get("Last-Event-ID")
	switch id {
	case "":
		return head.Seq, nil
	case "0": // no event yet: replay them all
		return 0, nil
	}
	last, err := r.view().Entry(head.ID, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !last.Public() {
		return 0, refusal.Invalid("Last-Event-ID: %s is not a processed event of this session", wire.Quote(id))
	}
	return last.Seq, err
}

// A stream writes a session's events to one client, at that client's pace.
// Its methods return io.EOF once the session can have no more.
type stream struct {
	w       io.Writer
	control *http.ResponseController
	ctx     context.Context
	view    store.View

	checkKey    func() error
	stillAtWork func(session.Entry) error
	sessionID   string
	from        wire.Viewpoint
	seq         int64 // of the last entry passed

	toolOutput bool            // the client wants the output of running commands
	previewed  []string        // the event types that the client wants previews of
	previewing map[string]bool // the events for which the client has had every preview so far
	requestEnd int64           // the position of the last end of a model request
}

var errClosing = errors.New("the server is shutting down")

func (s *stream) follow(updates *store.Subscription, closing <-chan struct{}) error {
	ping := time.NewTicker(pingEvery)
	defer ping.Stop()
	for {
		if err := s.control.Flush(); err != nil {
			return err
		}
		select {
		case <-updates.Ready:
			if err := s.updates(updates.Take()); err != nil {
				return err
			}
		case <-ping.C:
			if err := s.ping(updates); err != nil {
				return err
			}
		case <-s.ctx.Done():
			return io.EOF
		case <-closing:
			return errClosing
		}
	}
}

// ping sends a ping. It also checks for a commit that was never announced, as when the
// database's answer to it was lost. Such a commit may have revoked the stream's key.
func (s *stream) ping(subscription *store.Subscription) error {
	if err := s.checkKey(); errors.Is(err, errRevoked) {
		return err
	}
	head, err := s.view.Head(s.sessionID)
	updates := subscription.Take()
	switch {
	case errors.Is(err, store.ErrNotFound):
		updates = append(updates, store.Update{Deleted: true})
	case err == nil && head.Seq > s.seq:
		updates = append(updates, store.Update{Gap: true})
	}
	if err := s.updates(updates); err != nil {
		return err
	}
	return s.frame("", "ping", []byte(`{"type":"ping"}`))
}

func (s *stream) updates(list []store.Update) error {
	for _, u := range list {
		// After an outage, the next update or ping finds the same gap.
		if err := s.update(u); err != nil && !errors.Is(err, store.ErrUnavailable) {
			return err
		}
	}
	return nil
}

func (s *stream) update(u store.Update) error {
	switch {
	case len(u.Entries) > 0 && u.Entries[0].Seq > s.seq+1, u.Seq > s.seq:
		return s.catchUp() // an earlier commit's update is late or lost, or another node made the commit
	case u.Gap:
		clear(s.previewing)
		return s.catchUp()
	case u.Preview != nil && u.Preview.EventType == wire.ToolOutput:
		return s.output(*u.Preview)
	case u.Preview != nil:
		return s.preview(*u.Preview)
	case u.Deleted:
		e := session.NewEvent("session.deleted", nil)
		e.ID = ids.New("sevt")
		e.Time = ids.Now()
		return cmp.Or(s.frame(e.ID, e.Type, e.Event()), io.EOF)
	}
	for _, e := range u.Entries {
		if err := s.entry(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) catchUp() error {
	err := s.view.Replay(s.sessionID, s.seq, s.entry)
	if errors.Is(err, store.ErrNotFound) {
		return s.update(store.Update{Deleted: true})
	}
	return err
}

func (s *stream) entry(e session.Entry) (err error) {
	own := e.Thread == string(s.from)
	if own && e.Type == session.RequestEnd && e.Seq > s.requestEnd {
		s.requestEnd = e.Seq
		clear(s.previewing)
	}
	if e.Seq <= s.seq {
		return nil
	}
	if err := s.stillAtWork(e); err != nil {
		return err
	}
	s.seq = e.Seq
	if s.from.Sees(e) {
		err = s.frame(e.ID, e.Type, s.from.Event(e))
	}
	if err == nil && (e.Type == session.StatusTerminated || e.Type == session.ThreadTerminated && own && s.from != "") {
		return io.EOF
	}
	return err
}

// preview passes a preview on only if those before it were passed on too, so
// that the deltas which a client has are always a prefix of the event.
func (s *stream) preview(p wire.Preview) error {
	if p.Text == "" && p.Thread == string(s.from) && p.After >= s.requestEnd && slices.Contains(s.previewed, p.EventType) {
		if s.previewing == nil {
			s.previewing = map[string]bool{}
		}
		s.previewing[p.EventID] = true
	}
	if !s.previewing[p.EventID] {
		return nil
	}
	name, data := p.Frame()
	return s.frame("", name, data)
}

func (s *stream) output(p wire.Preview) error {
	if !s.toolOutput || p.Thread != string(s.from) {
		return nil
	}
	name, data := p.Frame()
	return s.frame("", name, data)
}

// frame writes one frame. Only events have ids, so Last-Event-ID names one.
func (s *stream) frame(id, name string, data []byte) error {
	if s.ctx.Err() != nil && name != "error" {
		return io.EOF // a revoked key gets nothing more, however much is waiting
	}
	_ = s.control.SetWriteDeadline(time.Now().Add(transferLimit))
	if id != "" {
		id = "id: " + id + "\n"
	}
	// In parts, so that a large event is not copied once more.
	for _, part := range [][]byte{fmt.Appendf(nil, "%sevent: %s\ndata: ", id, name), data, []byte("\n\n")} {
		if _, err := s.w.Write(part); err != nil {
			return err
		}
	}
	return nil
}
