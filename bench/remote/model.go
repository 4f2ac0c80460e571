package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// The command is no shell builtin, so each step starts a process.
const command, output = "/bin/echo ok", "ok\n"

// A turn is a session's one endless turn, and the Messages API that it calls. That parses nothing,
// so its work does not grow with the prompt. It holds each request until the next step is wanted.
type turn struct {
	model, session string

	arrived chan struct{}
	answer  chan struct{}
	steps   int
}

func newTurn(model string) *turn {
	return &turn{model: model, arrived: make(chan struct{}), answer: make(chan struct{})}
}

// advance returns how long each of some steps took, from one request's arrival to the next's.
// A request must be waiting, and another is when it returns.
func (t *turn) advance(ctx context.Context, steps int, delay time.Duration) (took []time.Duration, err error) {
	for range steps {
		began := time.Now()
		time.Sleep(delay)
		select {
		case t.answer <- struct{}{}:
		case <-ctx.Done():
		}
		if err := t.awaitRequest(ctx); err != nil {
			return nil, err
		}
		took = append(took, time.Since(began))
		t.steps++
	}
	return took, nil
}

func (t *turn) awaitRequest(ctx context.Context) error {
	select {
	case <-t.arrived:
		return nil
	case <-time.After(time.Minute):
		return fmt.Errorf("the session %s made no request for a minute", t.session)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *turn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"type":"model","id":%q,"max_input_tokens":1000000,"max_tokens":64000}`, modelID)
		return
	}
	size, err := io.Copy(io.Discard, r.Body)
	if err != nil {
		return
	}
	select {
	case t.arrived <- struct{}{}:
	case <-r.Context().Done():
		return
	}
	select {
	case <-t.answer:
	case <-r.Context().Done():
		return
	}

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event, fields string, args ...any) {
		fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", event, fmt.Sprintf(fields, args...))
	}
	id := time.Now().UnixNano()
	send("message_start", `,"message":{"id":"msg_%d","type":"message","role":"assistant","model":%q,"content":[],"usage":{"input_tokens":%d,"output_tokens":1}}`, id, modelID, size/4)
	send("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`)
	send("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":"Very well."}`)
	send("content_block_stop", `,"index":0`)
	send("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":"toolu_%d","name":"bash","input":{}}`, id)
	send("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":%q}`, `{"command":"`+command+`"}`)
	send("content_block_stop", `,"index":1`)
	send("message_delta", `,"delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":10}`)
	send("message_stop", "")
}
