package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/session"
)

// A conversation follows one session on a screen, and speaks to it for the user.
type conversation struct {
	*client
	screen   screen
	keyboard keyboard

	sessionID   string
	lastEventID string
	early       *feed // opened ahead of the last send, and not yet read
	dismissed   bool  // by SIGTERM
}

func (c *client) conversation(sessionID string) *conversation {
	v := &conversation{client: c, sessionID: sessionID, screen: screen{out: c.out, aside: c.aside, timed: true, json: c.json}}
	v.screen.answerOnly = !isTerminal(c.out)
	v.screen.status.on = capable(c.aside) && !c.json
	return v
}

// catchUp takes in the session's history, and shows it if asked to.
func (v *conversation) catchUp(ctx context.Context, show bool) error {
	v.screen.ended = true // as a session with no events is
	err := v.each(ctx, sessions.at(v.sessionID)+"/events", url.Values{}, func(event gjson.Result) bool {
		if event.Get("processed_at").Type == gjson.Null { // queued, and so still to come on the stream
			return true
		}
		v.lastEventID = event.Get("id").Str
		if show {
			v.screen.show(event)
		} else {
			v.screen.track(event)
		}
		return true
	})
	if err != nil {
		return err
	}
	now, err := v.get(ctx, sessions.at(v.sessionID))
	if now.Get("status").Str == "running" {
		v.screen.ended = false
	}
	return err
}

// wake has this command's own server, if it has one, take up a turn that another left.
func (v *conversation) wake() {
	if v.conn.embedded != nil {
		v.conn.embedded.Wake(v.sessionID)
	}
}

// send returns the events as the server acknowledged them. No signal stops it halfway.
func (v *conversation) send(ctx context.Context, events ...fields) (gjson.Result, error) {
	ctx = context.WithoutCancel(ctx)
	if v.early == nil && !v.screen.answerOnly { // a message is previewed only to those who saw it begin
		v.early = v.listen(ctx)
	}
	reply, err := v.post(ctx, sessions.at(v.sessionID)+"/events", fields{"events": events})
	if err == nil {
		v.screen.ended = false
		v.screen.failure = nil
	}
	if v.early != nil && (err != nil || v.early.Err() != nil) {
		v.early.hangUp()
		v.early = nil
	}
	return reply.Get("data"), err
}

func userMessage(text string) fields {
	return fields{"type": session.UserMessage, "content": []fields{{"type": "text", "text": text}}}
}

// say sends a message, with any events that go with it.
func (v *conversation) say(ctx context.Context, text string, more ...fields) (gjson.Result, error) {
	sent, err := v.send(ctx, append([]fields{userMessage(text)}, more...)...)
	v.screen.awaited = sent.Get("0.id").Str
	return sent, err
}

// talk sees the present turn out and, at a terminal, goes on until the user leaves.
// The first turn is interrupted when ctx ends, and each later one by a signal.
func (v *conversation) talk(ctx context.Context) error {
	err := v.finishTurn(ctx)
	if !attended() || !isTerminal(v.out) || v.json {
		return err
	}
	hint := "Reply, or press Ctrl-D to leave."
	for v.screen.ended && !v.screen.closed && !v.dismissed {
		if err != nil {
			v.screen.note("%s", explain(err))
		}
		v.screen.murmur("%s", hint)
		hint = ""
		var left bool
		left, err = v.nextTurn(context.WithoutCancel(ctx))
		if left {
			v.screen.note("To go on: wakeful sessions attach %s", v.sessionID)
			return nil
		}
	}
	return err
}

func (v *conversation) nextTurn(ctx context.Context) (left bool, err error) {
	ctx, stop := untilSignal(ctx)
	defer stop()
	var text string
	for text == "" && err == nil {
		text, err = v.keyboard.line(ctx, "> ")
	}
	left = err != nil || text == "exit" || text == "quit"
	if left {
		v.dismissed = terminated(ctx)
		return left, nil
	}
	if _, err := v.say(ctx, text); err != nil {
		return false, err
	}
	return false, v.finishTurn(ctx)
}

// finishTurn shows a turn to its end, with the approvals that it needs, and
// returns why it did not end well. The end of ctx interrupts the agent.
func (v *conversation) finishTurn(ctx context.Context) error {
	for {
		err := v.follow(ctx)
		if err == nil && v.screen.ended && len(v.screen.waiting) > 0 {
			if err = v.answerCalls(ctx); err == nil {
				continue
			}
		}
		if errors.Is(err, errInterrupted) || ctx.Err() != nil && !v.screen.ended {
			err = v.interrupt(context.WithoutCancel(ctx))
		}
		v.screen.failure = cmp.Or(err, v.screen.failure)
		v.dismissed = terminated(ctx)
		return v.screen.failure
	}
}

func (v *conversation) interrupt(ctx context.Context) error {
	v.screen.note("interrupting")
	v.screen.awaited = ""
	if _, err := v.send(ctx, fields{"type": session.UserInterrupt}); err != nil {
		return err
	}
	// The turn may have stopped for a call just before, which the interrupt then closes.
	for {
		if err := v.follow(ctx); err != nil || len(v.screen.waiting) == 0 {
			return cmp.Or(err, errInterrupted)
		}
		v.screen.ended = false
	}
}

// answerCalls asks about each call that awaits approval. A call that a worker runs needs only patience.
func (v *conversation) answerCalls(ctx context.Context) error {
	var verdicts []fields
	for _, call := range v.screen.unapproved() {
		if !attended() {
			return fmt.Errorf("the agent asks to use %s, and there is no terminal to ask at; answer with `wakeful sessions attach %s`, or with `approve` or `deny`",
				call.Get("name").Str, v.sessionID)
		}
		v.screen.note("The agent asks to use %s:\n%s", call.Get("name").Str, inFull(call.Get("input")))
		answer, err := question(ctx, "Allow? [y/N, or say why not] ")
		if err != nil {
			return err
		}
		reason := answer
		if len(answer) < len("yes") {
			reason = ""
		}
		verdicts = append(verdicts, verdict(call.Get("id").Str, isYes(answer), reason))
	}
	if verdicts != nil {
		_, err := v.confirmCalls(ctx, verdicts)
		return err
	}
	for _, id := range v.screen.waiting {
		if call := v.screen.calls[id]; call.Get("type").Str == session.AgentCustomToolUse {
			return fmt.Errorf("session %s waits for the result of the custom tool %s, which your own program must send; `wakeful sessions interrupt` ends the wait",
				v.sessionID, call.Get("name").Str)
		}
	}
	v.screen.ended = false
	return nil
}

// confirmCalls notes its verdicts at once, so that no call is asked about twice.
func (v *conversation) confirmCalls(ctx context.Context, verdicts []fields) (gjson.Result, error) {
	sent, err := v.send(ctx, verdicts...)
	for _, event := range sent.Array() {
		v.screen.track(event)
	}
	return sent, err
}

func verdict(callID string, allow bool, reason string) fields {
	event := fields{"type": session.UserToolConfirmation, "tool_use_id": callID, "result": "deny"}
	if allow {
		event["result"] = "allow"
	} else if reason != "" {
		event["deny_message"] = reason
	}
	return event
}

// settle lets this command's own server, if it has one, take the turn's checkpoint before it ends.
func (v *conversation) settle() {
	for srv := v.conn.embedded; srv != nil && v.screen.ended; time.Sleep(5 * time.Millisecond) {
		info, err := srv.Log().Get(context.Background(), v.sessionID)
		if err != nil || info.Settled || info.Status != session.Idle {
			break
		}
	}
}
