package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/session"
)

// A Conversation shows one session's events on a screen, and sends the user's input to that session.
type Conversation struct {
	*Client
	Screen   terminal.Screen
	Keyboard terminal.Keyboard

	SessionID   string
	LastEventID string
	earlyStream *eventStream // opened ahead of the last send, and not yet read
	Terminated  bool         // by SIGTERM
}

// NewConversation returns a conversation with a session that exists.
func (c *Client) NewConversation(sessionID string) *Conversation {
	v := &Conversation{Client: c, SessionID: sessionID, Screen: terminal.Screen{Stdout: c.Stdout, Stderr: c.Stderr, Timed: true, JSON: c.JSON}}
	v.Screen.AnswerOnly = !terminal.IsTerminal(c.Stdout)
	v.Screen.Status.On = terminal.SupportsEscapes(c.Stderr) && !c.JSON
	return v
}

// CatchUp reads the session's history, and prints it if show is set.
func (v *Conversation) CatchUp(ctx context.Context, show bool) error {
	v.Screen.Ended = true // as a session with no events is
	err := v.Each(ctx, Sessions.At(v.SessionID)+"/events", url.Values{}, func(event gjson.Result) bool {
		if event.Get("processed_at").Type == gjson.Null { // queued, and so still to come on the stream
			return true
		}
		v.LastEventID = event.Get("id").Str
		if show {
			v.Screen.Show(event)
		} else {
			v.Screen.Track(event)
		}
		return true
	})
	if err != nil {
		return err
	}
	now, err := v.Get(ctx, Sessions.At(v.SessionID))
	if now.Get("status").Str == "running" {
		v.Screen.Ended = false
	}
	return err
}

// Wake makes this command's temporary server, if there is one, resume an unfinished turn.
func (v *Conversation) Wake() {
	if v.Conn.Embedded != nil {
		v.Conn.Embedded.Wake(v.SessionID)
	}
}

// Send sends events and returns the server's acknowledgement. A signal does not cancel it.
func (v *Conversation) Send(ctx context.Context, events ...Fields) (gjson.Result, error) {
	ctx = context.WithoutCancel(ctx)
	if v.earlyStream == nil && !v.Screen.AnswerOnly { // a message is previewed only to those who saw it begin
		v.earlyStream = v.listen(ctx)
	}
	reply, err := v.Post(ctx, Sessions.At(v.SessionID)+"/events", Fields{"events": events})
	if err == nil {
		v.Screen.Ended = false
		v.Screen.Failure = nil
	}
	if v.earlyStream != nil && (err != nil || v.earlyStream.Err() != nil) {
		v.earlyStream.cancel()
		v.earlyStream = nil
	}
	return reply.Get("data"), err
}

// UserMessage returns a user.message event.
func UserMessage(text string) Fields {
	return Fields{"type": session.UserMessage, "content": []Fields{{"type": "text", "text": text}}}
}

// Say sends a message, with any events that go with it.
func (v *Conversation) Say(ctx context.Context, text string, more ...Fields) (gjson.Result, error) {
	sent, err := v.Send(ctx, append([]Fields{UserMessage(text)}, more...)...)
	v.Screen.AwaitedMessage = sent.Get("0.id").Str
	return sent, err
}

// Converse waits for the current turn to end. At a terminal, it then prompts for further turns
// until the user leaves. Cancelling ctx interrupts the first turn, and a signal interrupts
// each later one.
func (v *Conversation) Converse(ctx context.Context) error {
	err := v.FinishTurn(ctx)
	if !terminal.IsInteractive() || !terminal.IsTerminal(v.Stdout) || v.JSON {
		return err
	}
	hint := "Reply, or press Ctrl-D to leave."
	for v.Screen.Ended && !v.Screen.Closed && !v.Terminated {
		if err != nil {
			v.Screen.Note("%s", Explain(err))
		}
		v.Screen.FaintNote("%s", hint)
		hint = ""
		var left bool
		left, err = v.nextTurn(context.WithoutCancel(ctx))
		if left {
			v.Screen.Note("To go on: wakeful sessions attach %s", v.SessionID)
			return nil
		}
	}
	return err
}

func (v *Conversation) nextTurn(ctx context.Context) (left bool, err error) {
	ctx, stop := terminal.UntilSignal(ctx)
	defer stop()
	var text string
	for text == "" && err == nil {
		text, err = v.Keyboard.Line(ctx, "> ")
	}
	left = err != nil || text == "exit" || text == "quit"
	if left {
		v.Terminated = terminal.Terminated(ctx)
		return left, nil
	}
	if _, err := v.Say(ctx, text); err != nil {
		return false, err
	}
	return false, v.FinishTurn(ctx)
}

// FinishTurn shows a turn until it ends, and asks for the approvals that it needs. It returns
// an error if the turn did not end normally. Cancelling ctx interrupts the agent.
func (v *Conversation) FinishTurn(ctx context.Context) error {
	for {
		err := v.Follow(ctx)
		if err == nil && v.Screen.Ended && len(v.Screen.Waiting) > 0 {
			if err = v.answerCalls(ctx); err == nil {
				continue
			}
		}
		if errors.Is(err, terminal.ErrInterrupted) || ctx.Err() != nil && !v.Screen.Ended {
			err = v.interrupt(context.WithoutCancel(ctx))
		}
		v.Screen.Failure = cmp.Or(err, v.Screen.Failure)
		v.Terminated = terminal.Terminated(ctx)
		return v.Screen.Failure
	}
}

func (v *Conversation) interrupt(ctx context.Context) error {
	v.Screen.Note("interrupting")
	v.Screen.AwaitedMessage = ""
	if _, err := v.Send(ctx, Fields{"type": session.UserInterrupt}); err != nil {
		return err
	}
	// The turn may have stopped for a call just before, which the interrupt then closes.
	for {
		if err := v.Follow(ctx); err != nil || len(v.Screen.Waiting) == 0 {
			return cmp.Or(err, terminal.ErrInterrupted)
		}
		v.Screen.Ended = false
	}
}

// answerCalls asks the user about each call that awaits approval. Calls that a worker runs need no answer.
func (v *Conversation) answerCalls(ctx context.Context) error {
	var verdicts []Fields
	for _, call := range v.Screen.Unapproved() {
		if !terminal.IsInteractive() {
			return fmt.Errorf("the agent asks to use %s, and there is no terminal to ask at; answer with `wakeful sessions attach %s`, or with `approve` or `deny`",
				call.Get("name").Str, v.SessionID)
		}
		v.Screen.Note("The agent asks to use %s:\n%s", call.Get("name").Str, terminal.FormatInput(call.Get("input")))
		answer, err := terminal.Question(ctx, "Allow? [y/N, or say why not] ")
		if err != nil {
			return err
		}
		reason := answer
		if len(answer) < len("yes") {
			reason = ""
		}
		verdicts = append(verdicts, Verdict(call.Get("id").Str, terminal.IsYes(answer), reason))
	}
	if verdicts != nil {
		_, err := v.ConfirmCalls(ctx, verdicts)
		return err
	}
	for _, id := range v.Screen.Waiting {
		if call := v.Screen.Calls[id]; call.Get("type").Str == session.AgentCustomToolUse {
			return fmt.Errorf("session %s waits for the result of the custom tool %s, which your own program must send; `wakeful sessions interrupt` ends the wait",
				v.SessionID, call.Get("name").Str)
		}
	}
	v.Screen.Ended = false
	return nil
}

// ConfirmCalls sends verdicts. It records them first, so that the user is not asked about a call twice.
func (v *Conversation) ConfirmCalls(ctx context.Context, verdicts []Fields) (gjson.Result, error) {
	sent, err := v.Send(ctx, verdicts...)
	for _, event := range sent.Array() {
		v.Screen.Track(event)
	}
	return sent, err
}

// Verdict returns the event that allows or denies a call.
func Verdict(callID string, allow bool, reason string) Fields {
	event := Fields{"type": session.UserToolConfirmation, "tool_use_id": callID, "result": "deny"}
	if allow {
		event["result"] = "allow"
	} else if reason != "" {
		event["deny_message"] = reason
	}
	return event
}

// WaitForCheckpoint waits until this command's temporary server, if there is one, has saved
// the turn's checkpoint.
func (v *Conversation) WaitForCheckpoint() {
	for srv := v.Conn.Embedded; srv != nil && v.Screen.Ended; time.Sleep(5 * time.Millisecond) {
		info, err := srv.Log().Get(context.Background(), v.SessionID)
		if err != nil || info.Settled || info.Status != session.Idle {
			break
		}
	}
}

// Stop ends the turn under way, if there is one, even after ctx has ended.
func (v *Conversation) Stop(ctx context.Context) {
	if v.Screen.Ended && len(v.Screen.Waiting) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), CleanUpLimit)
	defer cancel()
	_ = v.interrupt(ctx) // a failure shows in whatever is asked of the session next
}

// Discard deletes a trial session, even after ctx has ended.
func (v *Conversation) Discard(ctx context.Context) {
	v.Stop(ctx) // a running session cannot be deleted
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), CleanUpLimit)
	defer cancel()
	if _, err := v.Delete(ctx, Sessions.At(v.SessionID)); err != nil {
		v.Remark("The trial session %s is left behind: %s", v.SessionID, Explain(err))
	}
}

// CleanUpLimit is how long a command that is ending may take to stop or delete a session.
const CleanUpLimit = 30 * time.Second
