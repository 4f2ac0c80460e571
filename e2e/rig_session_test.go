//go:build linux

package e2e

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/store"
)

// The runs of event types that turns are made of, as the hosted service orders them.
const (
	wakes  = "session.status_running session.thread_status_running"
	rests  = "session.thread_status_idle session.usage session.status_idle"
	opens  = "span.model_request_start"
	closes = "span.model_request_end"
	speaks = opens + " agent.message " + closes
)

// inOrder checks the exact types of events. A part may hold several.
func inOrder(t *testing.T, events items, parts ...string) {
	t.Helper()
	equal(t, "the order of events", events.types(), strings.Fields(strings.Join(parts, " ")))
}

// A session comes with a stream that is open from before its first event.
type session struct {
	*stream
	rig      *rig
	id, path string
}

// session starts a session of a new Claude agent with these tools, or with the
// standard toolset if there are none.
func (r *rig) session(tools ...obj) *session {
	r.t.Helper()
	return r.sessionOn(claude, tools...)
}

func (r *rig) sessionOn(model string, tools ...obj) *session {
	r.t.Helper()
	if tools == nil {
		tools = []obj{toolset()}
	}
	agent := r.create("/v1/agents", obj{"name": "tester", "model": model, "tools": tools})
	return r.attach(r.create("/v1/sessions", obj{"agent": agent, "environment_id": r.environment()}))
}

func (r *rig) environment() string {
	r.t.Helper()
	return r.create("/v1/environments", obj{"name": "tests"})
}

// attach streams an existing session from now on.
func (r *rig) attach(id string) *session {
	r.t.Helper()
	s := &session{rig: r, id: id, path: "/v1/sessions/" + id}
	s.stream = s.watch("")
	return s
}

// send returns the events as the server acknowledged them.
func (s *session) send(events ...obj) items {
	s.t.Helper()
	return s.rig.post(s.path+"/events", batch(events...)).Get("data").Array()
}

// turn sends a message, and returns the events up to the end of its turn.
func (s *session) turn(text string) items {
	s.t.Helper()
	s.send(message(text))
	return s.untilIdle("end_turn")
}

// stillWorks checks that a further turn can use the model and the sandbox.
func (s *session) stillWorks() {
	s.t.Helper()
	events := s.turn("$ echo $((6 * 7))")
	equal(s.t, "a further turn's results", events.of("agent.tool_result").texts(), []string{"42\n"})
	contains(s.t, events.answer(), "42")
}

func (s *session) history() items {
	s.t.Helper()
	return s.rig.all(s.path + "/events")
}

func (s *session) status() string {
	s.t.Helper()
	return s.rig.get(s.path).Get("status").Str
}

// reconnect replaces a broken stream with one that goes on where it stopped.
func (s *session) reconnect() {
	s.t.Helper()
	s.stream = s.watch(s.lastID)
}

// folder returns where the host keeps the session's sandbox.
func (s *session) folder() string {
	return filepath.Join(s.rig.data, "sandboxes", store.SandboxID(s.id))
}

// file returns the host's path of a file in the session's workspace.
func (s *session) file(name string) string { return filepath.Join(s.folder(), "workspace", name) }

func (s *session) awaitFile(name string) {
	s.t.Helper()
	eventually(s.t, "the file "+name, func() bool { return exists(s.file(name)) })
}

// A stream reads from the server only as far as the test asks it to.
type stream struct {
	t      *testing.T
	sdk    *ssestream.Stream[anthropic.BetaManagedAgentsStreamSessionEventsUnion]
	giveUp context.CancelFunc
	lastID string
}

// watch opens another stream, after an event if one is named.
func (s *session) watch(lastEventID string, previews ...anthropic.BetaManagedAgentsDeltaType) *stream {
	s.rig.t.Helper()
	return s.watchWith(lastEventID, previews)
}

func (s *session) watchWith(lastEventID string, previews []anthropic.BetaManagedAgentsDeltaType, opts ...option.RequestOption) *stream {
	t := s.rig.t
	t.Helper()
	// A stream lasts as long as its test, so patience bounds each wait and not the request.
	ctx, giveUp := context.WithCancel(t.Context())
	defer time.AfterFunc(patience, giveUp).Stop()
	opts = append(opts, option.WithHTTPClient(&http.Client{Transport: s.rig.http.Transport}))
	if lastEventID != "" {
		opts = append(opts, option.WithHeader("Last-Event-ID", lastEventID))
	}
	sdk := s.rig.sdk.Beta.Sessions.Events.StreamEvents(ctx, s.id, anthropic.BetaSessionEventStreamParams{EventDeltas: previews}, opts...)
	must(t, sdk.Err())
	t.Cleanup(func() { sdk.Close() })
	return &stream{t: t, sdk: sdk, giveUp: giveUp, lastID: lastEventID}
}

func (s *stream) next() bool {
	defer time.AfterFunc(patience, s.giveUp).Stop()
	return s.sdk.Next()
}

// through returns the events up to and including the next one of these types.
func (s *stream) through(eventTypes ...string) items {
	s.t.Helper()
	var events items
	for s.next() {
		event := gjson.Parse(s.sdk.Current().RawJSON())
		events = append(events, event)
		s.lastID = cmp.Or(event.Get("id").Str, s.lastID)
		if slices.Contains(eventTypes, event.Get("type").Str) {
			return events
		}
	}
	s.t.Fatalf("the stream ended (%v) before %v, after %v", s.sdk.Err(), eventTypes, events.types())
	return nil
}

// until is through, but fails at once if the session goes idle first.
func (s *stream) until(eventType string) items {
	s.t.Helper()
	events := s.through(eventType, "session.status_idle")
	if events.last().Get("type").Str != eventType {
		s.t.Fatalf("the session went idle before %s: %.5000s", eventType, strings.Join(events.raw(), "\n"))
	}
	return events
}

// untilIdle returns the events up to the next idle, which must have this reason.
func (s *stream) untilIdle(reason string) items {
	s.t.Helper()
	events := s.until("session.status_idle")
	if got := events.last().Get("stop_reason.type").Str; got != reason {
		s.t.Fatalf("the session stopped with %s, want %s; errors: %v", got, reason, events.of("session.error").raw())
	}
	return events
}

// untilAsked reads to the next idle, and returns the calls that it waits on.
func (s *stream) untilAsked() []string {
	s.t.Helper()
	return asked(s.untilIdle("requires_action"))
}

func asked(events items) []string {
	return items(events.last().Get("stop_reason.event_ids").Array()).each("@this")
}

// ends checks that the server closes the stream cleanly, with no more events.
func (s *stream) ends() {
	s.t.Helper()
	if s.next() {
		s.t.Fatal("the stream went on with", s.sdk.Current().RawJSON())
	}
	must(s.t, s.sdk.Err())
}

func reversed(values []string) []string {
	values = slices.Clone(values)
	slices.Reverse(values)
	return values
}
