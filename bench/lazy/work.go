package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

const modelID, task, word = "claude-sonnet-5-6", "Run it.", "ok"

// respond plays the model, which says a few words before its one call.
func respond(r *standin.Request) standin.Reply {
	if r.Step() == 0 {
		return standin.Answer(standin.Say("I will run it."), standin.Bash("echo "+word))
	}
	return standin.Answer(standin.Say("Done."))
}

// callModel asks the stand-in directly for the reply that begins every turn.
func (r *rig) callModel(ctx context.Context) (firstToken time.Duration, err error) {
	start := time.Now()
	stream := r.model.Messages.NewStreaming(ctx, anthropic.MessageNewParams{
		Model: modelID, MaxTokens: 1024,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(task))},
	})
	defer stream.Close()
	for stream.Next() {
		if firstToken == 0 && stream.Current().Delta.Text != "" {
			firstToken = time.Since(start)
		}
	}
	if firstToken == 0 {
		return 0, cmp.Or(stream.Err(), errors.New("the stand-in sent no text"))
	}
	return firstToken, stream.Err()
}

// A timeline says when a client saw what, counted from before it created the session.
type timeline struct {
	firstToken, idle time.Duration
	ran              bool
}

// turn runs the task in a new session, under a hold if h is not
// nil. It returns when the session and its sandbox are gone, so that nothing
// spills into the next sample.
func (r *rig) turn(ctx context.Context, h *hold) (t timeline, err error) {
	r.sandboxes.hold.Store(h)
	sessions := &r.server.Beta.Sessions

	start := time.Now()
	session, err := sessions.New(ctx, anthropic.BetaSessionNewParams{
		Agent:         anthropic.BetaSessionNewParamsAgentUnion{OfString: anthropic.String(r.agentID)},
		EnvironmentID: r.environmentID,
	})
	if err != nil {
		return t, err
	}
	stream := sessions.Events.StreamEvents(ctx, session.ID, anthropic.BetaSessionEventStreamParams{
		EventDeltas: []anthropic.BetaManagedAgentsDeltaType{"agent.message"},
	})
	defer stream.Close()
	if _, err := sessions.Events.Send(ctx, session.ID, message(task)); err != nil {
		return t, err
	}
	for t.idle == 0 && stream.Next() {
		event := stream.Current()
		if err := t.note(event, time.Since(start)); err != nil {
			return t, err
		}
		// By the call, the first token has come or never will, so the rest of
		// the wait would only lengthen the run.
		if event.Type == "agent.tool_use" && h != nil && h.release != nil {
			close(h.release)
		}
	}
	if t.firstToken == 0 || !t.ran || t.idle == 0 {
		return t, cmp.Or(stream.Err(), fmt.Errorf("a turn lacks events: %+v", t))
	}

	if _, err := sessions.Delete(ctx, session.ID, anthropic.BetaSessionDeleteParams{}); err != nil {
		return t, err
	}
	return t, r.sandboxes.awaitNone(ctx)
}

func (t *timeline) note(event anthropic.BetaManagedAgentsStreamSessionEventsUnion, at time.Duration) error {
	switch event.Type {
	case "event_delta":
		t.firstToken = cmp.Or(t.firstToken, at)
	case "agent.tool_result":
		if content := event.AsAgentToolResult().Content; len(content) != 1 || strings.TrimSpace(content[0].Text) != word {
			return fmt.Errorf("the command failed: %s", event.RawJSON())
		}
		t.ran = true
	case "session.error":
		return fmt.Errorf("the session failed: %s", event.Error.Message)
	case "session.status_idle":
		t.idle = at
	}
	return nil
}

func message(text string) anthropic.BetaSessionEventSendParams {
	return anthropic.BetaSessionEventSendParams{Events: []anthropic.BetaManagedAgentsEventParamsUnion{{
		OfUserMessage: &anthropic.BetaManagedAgentsUserMessageEventParams{
			Content: []anthropic.BetaManagedAgentsUserMessageEventParamsContentUnion{
				{OfText: &anthropic.BetaManagedAgentsTextBlockParam{Text: text}},
			},
		},
	}}}
}
