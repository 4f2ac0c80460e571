//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	"github.com/tidwall/gjson"
)

// A session is one client's conversation, which it records as it goes.
type session struct {
	record
	api       *api
	sandboxes sandboxes
	ledger    ledger
	hogs      []hog
	first     bool // of its client; it begins with every hog, so that a short trial meets them too
	rand      *rand.Rand

	stream   *ssestream.Stream[anthropic.BetaManagedAgentsStreamSessionEventsUnion]
	unseen   map[string]bool // acknowledged events that the stream has yet to show
	answered map[string]bool // calls
	messages int
	allowAll bool // it denies no call
}

func (s *session) eventsPath() string { return "v1/sessions/" + s.id + "/events" }

func (s *session) turn(ctx context.Context) error {
	disruption, suffix := s.chooseDisruption()
	return s.play(ctx, s.plan(suffix), disruption)
}

// play sends a plan, and acts as the client until everything that it sent has been handled.
func (s *session) play(ctx context.Context, plan object, disruption func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer s.hangUp()

	if err := s.send(ctx, plan); err != nil {
		return err
	}
	for n, at, idle := 0, 2+s.rand.IntN(14), false; !idle || len(s.unseen) > 0; n++ {
		event, err := s.next(ctx)
		if err != nil {
			return err
		}
		switch reason := event.Get("stop_reason.type").Str; event.Get("type").Str {
		case "session.status_running":
			idle = false
		case "session.status_idle":
			idle = reason == "end_turn"
			if reason == "requires_action" {
				err = s.answer(ctx, event.Get("stop_reason.event_ids").Array())
			} else if !idle {
				err = fmt.Errorf("a turn stopped with %s, after %v", reason, slices.DeleteFunc(slices.Clone(s.streamed), func(e gjson.Result) bool { return typeOf(e) != "session.error" }))
			}
		}
		if err == nil && n == at && disruption != nil && pause(ctx, upTo(s.rand, 60*time.Millisecond)) {
			err = disruption(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// chooseDisruption returns what to do in the middle of a turn, if anything, and
// how the turn's plan must end.
func (s *session) chooseDisruption() (disruption func(context.Context) error, suffix string) {
	switch s.rand.IntN(20) {
	case 0, 1, 2:
		return func(ctx context.Context) error { return s.send(ctx, object{"type": "user.interrupt"}) }, interruptible
	case 3, 4:
		return s.sendDuringTurn, ""
	case 5:
		return s.killSandbox, ""
	}
	return nil, ""
}

func (s *session) sendDuringTurn(ctx context.Context) error {
	err := s.send(ctx, s.plan(""))
	if status(err) == http.StatusBadRequest && strings.Contains(err.Error(), "waiting on responses") {
		return nil
	}
	return err
}

func (s *session) killSandbox(context.Context) error {
	if s.sandboxes.hand(s.id).kill() {
		s.sandboxKills = append(s.sandboxKills, len(s.streamed))
	}
	return nil
}

func (s *session) plan(suffix string) object {
	steps := []string{oneCommand, oneCommand, oneCommand, twoCommands, customCall, mixedCalls}
	var words []string
	for range 1 + s.rand.IntN(4) {
		words = append(words, steps[s.rand.IntN(len(steps))])
	}
	if s.first && s.messages == 0 {
		for _, h := range s.hogs {
			words = append(words, h.word)
		}
	} else if s.rand.IntN(10) == 0 && len(s.hogs) > 0 {
		words[s.rand.IntN(len(words))] = s.hogs[s.rand.IntN(len(s.hogs))].word
	}
	return s.message(strings.Join(words, " "), suffix)
}

func (s *session) message(steps, suffix string) object {
	s.messages++
	text := fmt.Sprintf("%s %s #%d%s", s.id, steps, s.messages, suffix)
	return object{"type": "user.message", "content": []object{{"type": "text", "text": text}}}
}

// answer deals with one of the calls that the session waits on. The session
// then asks again for any others.
func (s *session) answer(ctx context.Context, asked []gjson.Result) error {
	asked = slices.DeleteFunc(asked, func(id gjson.Result) bool { return s.answered[id.Str] })
	if len(asked) == 0 {
		return nil
	}
	id := asked[s.rand.IntN(len(asked))].Str
	s.answered[id] = true
	if slices.ContainsFunc(s.streamed, func(e gjson.Result) bool { return idOf(e) == id && typeOf(e) == "agent.custom_tool_use" }) {
		return s.send(ctx, object{"type": "user.custom_tool_result", "custom_tool_use_id": id, "content": []object{{"type": "text", "text": "found"}}})
	}
	verdict := "allow"
	if s.rand.IntN(5) == 0 && !s.allowAll {
		verdict = "deny"
	}
	return s.send(ctx, object{"type": "user.tool_confirmation", "tool_use_id": id, "result": verdict})
}

func (s *session) send(ctx context.Context, event object) error {
	reply, err := s.api.post(ctx, s.eventsPath(), object{"events": []object{event}})
	if err != nil {
		return err
	}
	// An answer to a call that an interrupt has closed is echoed, but not taken.
	ack := reply.Get("data.0")
	if queued := typeOf(ack) == "user.message" || typeOf(ack) == "user.interrupt"; queued || ack.Get("processed_at").Str != "" {
		s.acknowledged = append(s.acknowledged, ack)
		s.unseen[idOf(ack)] = true
	}
	return nil
}

// next returns the stream's next event, however many connections that takes.
func (s *session) next(ctx context.Context) (gjson.Result, error) {
	err := s.api.persist(ctx, func() error {
		if s.stream == nil {
			last := "0"
			if len(s.streamed) > 0 {
				last = idOf(s.streamed[len(s.streamed)-1])
			}
			s.stream = s.api.Beta.Sessions.Events.StreamEvents(ctx, s.id, anthropic.BetaSessionEventStreamParams{}, option.WithHeader("Last-Event-ID", last))
		}
		if s.stream.Next() {
			return nil
		}
		defer s.hangUp()
		return errors.Join(s.stream.Err(), io.EOF)
	})
	if err != nil {
		return gjson.Result{}, err
	}
	event := gjson.Parse(s.stream.Current().RawJSON())
	s.streamed = append(s.streamed, event)
	delete(s.unseen, idOf(event))
	return event, nil
}

func (s *session) hangUp() {
	if s.stream != nil {
		s.stream.Close()
		s.stream = nil
	}
}

// finish completes the record, and deletes the session.
func (s *session) finish(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer s.hangUp()

	if s.history, err = s.api.list(ctx, s.eventsPath()); err != nil {
		return err
	}
	s.effects, s.workspace, s.hand = s.ledger.effects(s.id), s.sandboxes.effects(s.id), s.sandboxes.hand(s.id)
	for s.failure == nil && len(s.streamed) < len(s.history) {
		if _, err := s.next(ctx); err != nil {
			return err
		}
	}
	err = s.api.deleteSession(ctx, s.id)
	s.deleted = err == nil
	return err
}
