package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	"github.com/tidwall/gjson"
)

// reconnectFor is how long a conversation waits for a server that has gone away.
const reconnectFor = 30 * time.Second

// fromStart is the Last-Event-ID that replays a session's whole history.
const fromStart = "0"

// follow shows the session's events until it goes idle. If the server goes
// away, the turn goes on under the next one, which may be our own.
func (v *conversation) follow(ctx context.Context) error {
	var giveUp time.Time
	for !v.screen.ended {
		lasted, err := v.stream(ctx, nil)
		if status := statusOf(err); v.screen.ended || status != 0 && status < http.StatusInternalServerError {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		if giveUp.IsZero() || lasted {
			giveUp = time.Now().Add(reconnectFor)
			v.screen.endLine()
			fmt.Fprintln(os.Stderr, "lost the server; reconnecting")
		} else if time.Now().After(giveUp) {
			return fmt.Errorf("lost the server; session %s goes on when it is back", v.sessionID)
		}
		time.Sleep(200 * time.Millisecond)
		conn, err := v.conn.reconnect(ctx, v.settings)
		if err != nil {
			return err
		}
		v.conn = conn
		v.wake()
	}
	return nil
}

// A feed is an open stream of a session's events.
type feed struct {
	*ssestream.Stream[anthropic.BetaManagedAgentsStreamSessionEventsUnion]
	hangUp context.CancelFunc
}

// listen opens a feed that goes on from the last event read, and lasts until ctx ends or it is hung up.
func (v *conversation) listen(ctx context.Context) *feed {
	ctx, cancel := context.WithCancel(ctx)
	return &feed{v.conn.Beta.Sessions.Events.StreamEvents(ctx, v.sessionID,
		anthropic.BetaSessionEventStreamParams{EventDeltas: []anthropic.BetaManagedAgentsDeltaType{"agent.message"}},
		option.WithHeader("Last-Event-ID", cmp.Or(v.lastEventID, fromStart)), option.WithMaxRetries(0)), cancel}
}

// stream shows events until the turn or the connection ends, or one is enough.
// It reports whether the connection was of any use.
func (v *conversation) stream(ctx context.Context, enough func(gjson.Result) bool) (lasted bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream := v.early
	v.early = nil
	if stream == nil {
		stream = v.listen(ctx)
	}
	context.AfterFunc(ctx, stream.hangUp)
	events := make(chan gjson.Result)
	go func() {
		defer close(events)
		defer stream.Close()
		for stream.Next() {
			select {
			case events <- gjson.Parse(stream.Current().RawJSON()):
			case <-ctx.Done():
				return
			}
		}
	}()
	seconds := time.NewTicker(time.Second)
	defer seconds.Stop()
	defer v.screen.clear()
	for !v.screen.ended {
		select {
		case event, open := <-events:
			if !open {
				return lasted, stream.Err()
			}
			v.lastEventID = cmp.Or(event.Get("id").Str, v.lastEventID)
			v.screen.show(event)
			if enough != nil && enough(event) {
				return true, nil
			}
		case <-seconds.C:
			v.tick(ctx)
		}
		lasted = true
	}
	return true, nil
}
