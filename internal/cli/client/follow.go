package client

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
)

// reconnectFor is how long a conversation waits for a server that has gone away.
const reconnectFor = 30 * time.Second

// FromStart is the Last-Event-ID that replays a session's whole history.
const FromStart = "0"

// Follow shows the session's events until it goes idle. If the server stops, Follow connects
// to the next one, which may be a temporary server that it starts.
func (v *Conversation) Follow(ctx context.Context) error {
	var giveUp time.Time
	for !v.Screen.Ended {
		gotEvent, err := v.Stream(ctx, nil)
		if status := StatusOf(err); v.Screen.Ended || status != 0 && status < http.StatusInternalServerError {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		if giveUp.IsZero() || gotEvent {
			giveUp = time.Now().Add(reconnectFor)
			v.Screen.EndLine()
			fmt.Fprintln(os.Stderr, "lost the server; reconnecting")
		} else if time.Now().After(giveUp) {
			return fmt.Errorf("lost the server; session %s goes on when it is back", v.SessionID)
		}
		time.Sleep(200 * time.Millisecond)
		conn, err := v.Conn.reconnect(ctx, v.Settings)
		if err != nil {
			return err
		}
		v.Conn = conn
		v.Wake()
	}
	return nil
}

// An eventStream is an open stream of a session's events.
type eventStream struct {
	*apiclient.Stream
	cancel context.CancelFunc
}

// listen opens a stream that starts after the last event read. It stays open until ctx ends or
// it is closed.
func (v *Conversation) listen(ctx context.Context) *eventStream {
	ctx, cancel := context.WithCancel(ctx)
	query := url.Values{"event_deltas[]": {"agent.message"}}
	if v.Screen.Status.On {
		query.Set("tool_output", "true")
	}
	return &eventStream{v.Conn.StreamEvents(ctx, v.SessionID, query,
		apiclient.Header("Last-Event-ID", cmp.Or(v.LastEventID, FromStart)), apiclient.NoRetries()), cancel}
}

// Stream shows events until the turn ends, the connection drops or enough returns true. It
// reports whether any event arrived.
func (v *Conversation) Stream(ctx context.Context, enough func(gjson.Result) bool) (gotEvent bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream := v.earlyStream
	v.earlyStream = nil
	if stream == nil {
		stream = v.listen(ctx)
	}
	context.AfterFunc(ctx, stream.cancel)
	events := make(chan gjson.Result)
	go func() {
		defer close(events)
		defer stream.Close()
		for stream.Next() {
			select {
			case events <- stream.Current():
			case <-ctx.Done():
				return
			}
		}
	}()
	seconds := time.NewTicker(time.Second)
	defer seconds.Stop()
	defer v.Screen.Clear()
	for !v.Screen.Ended {
		select {
		case event, open := <-events:
			if !open {
				return gotEvent, stream.Err()
			}
			v.LastEventID = cmp.Or(event.Get("id").Str, v.LastEventID)
			v.Screen.Show(event)
			if enough != nil && enough(event) {
				return true, nil
			}
		case <-seconds.C:
			v.updateStatusLine(ctx)
		}
		gotEvent = true
	}
	return true, nil
}

// updateStatusLine draws the line, below whatever has been shown.
func (v *Conversation) updateStatusLine(ctx context.Context) {
	s := &v.Screen
	if !s.Status.On || s.MidLine || !s.Running {
		return
	}
	if !s.Status.Current { // events tell the cost only at a turn's end
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		var reply []byte
		s.Status.Current = v.Conn.Get(ctx, Sessions.At(v.SessionID), &reply) == nil
		if amount := gjson.GetBytes(reply, "usage.list_cost.amount"); amount.Exists() {
			s.Status.Cost = ", " + terminal.AsCost(amount)
		}
	}
	fmt.Fprint(s.Stderr, terminal.EraseLine+terminal.NoWrap+s.Faint(s.Status.Text(time.Since(s.Began), s.Workflows.Summary()))+terminal.Wrap)
	s.Status.Drawn = true
}
