package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/session"
)

// maxEventSize is above that of the largest reply that an adapter takes.
const maxEventSize = 64 << 20

// copyTime is what `wakeful run` gets beside the turn's time, to take a project in and bring its patch out.
const copyTime = 2 * time.Minute

// The ways in which a turn ends.
const (
	byAnswer    = "answer"
	byError     = "error"
	byStepLimit = "step limit"
	byTimeLimit = "time limit"
)

// A turn is what the events of one `wakeful run` show.
type turn struct {
	tally
	events     bytes.Buffer // one to a line
	replies    int          // the steps that did not fail
	answer     string       // the words of the last reply
	lastError  string
	stopReason string
	limit      string // the limit that the turn reached, if any
	began      time.Time
}

func (t *turn) record(event gjson.Result) {
	fmt.Fprintln(&t.events, event.Raw)
	switch event.Get("type").Str {
	case session.StatusRunning:
		if t.began.IsZero() {
			t.began = event.Get("processed_at").Time()
		}
	case session.RequestStart:
		t.answer = ""
	case session.RequestEnd:
		t.recordRequest(event)
	case session.AgentMessage:
		for _, block := range event.Get("content").Array() {
			t.answer += block.Get("text").Str
		}
	case session.AgentToolUse:
		t.calls++
	case session.AgentToolResult:
		if event.Get("is_error").Bool() {
			t.failedCalls++
		}
	case session.Error:
		t.lastError = event.Get("error.message").Str
	case session.StatusIdle:
		t.stopReason = event.Get("stop_reason.type").Str
		t.elapsed = event.Get("processed_at").Time().Sub(t.began)
	}
}

func (t *turn) recordRequest(end gjson.Result) {
	usage := end.Get("model_usage")
	cached := usage.Get("cache_read_input_tokens").Int()
	t.cachedTokens += cached
	t.inputTokens += cached + usage.Get("input_tokens").Int() + usage.Get("cache_creation_input_tokens").Int()
	t.outputTokens += usage.Get("output_tokens").Int()
	if !end.Get("is_error").Bool() {
		t.replies++
	}
}

func (t *turn) ending() string {
	switch {
	case t.limit != "":
		return t.limit
	case t.stopReason == "end_turn":
		return byAnswer
	default:
		return byError
	}
}

// limits bound a turn.
type limits struct {
	steps int
	time  time.Duration
}

// runTurn runs `wakeful run` in dir, interrupts it at a limit, and deletes its session.
func (s *server) runTurn(ctx context.Context, dir string, most limits, args ...string) (*turn, error) {
	var stderr bytes.Buffer
	cmd := s.command(dir, append([]string{"run", "--json", "--environment", environment}, args...)...)
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	interrupt := sync.OnceFunc(func() { _ = cmd.Process.Signal(os.Interrupt) }) // it may have just ended
	defer context.AfterFunc(ctx, interrupt)()
	defer time.AfterFunc(most.time+copyTime, func() { _ = cmd.Process.Kill() }).Stop()
	t, readErr := follow(stdout, most, interrupt)
	runErr := cmd.Wait()
	deleteErr := runQuietly(s.command(dir, "sessions", "rm", "last"))

	if err := errors.Join(ctx.Err(), readErr); err != nil {
		return nil, err
	}
	// The command also exits with 1 after a turn that ended badly, which is a result like any other.
	expected := runErr == nil || t.ending() != byAnswer && cmd.ProcessState.ExitCode() == 1
	if t.stopReason == "" || !expected {
		return nil, fmt.Errorf("wakeful run ended with %s:\n%s", cmd.ProcessState, &stderr)
	}
	return t, deleteErr
}

// follow reads a turn's events to their end, and calls interrupt at a limit.
func follow(events io.Reader, most limits, interrupt func()) (*turn, error) {
	t := &turn{}
	var clock *time.Timer // from the first step
	lines := bufio.NewScanner(events)
	lines.Buffer(nil, maxEventSize)
	for lines.Scan() {
		event := gjson.Parse(lines.Text())
		t.record(event)
		switch event.Get("type").Str {
		case session.RequestStart:
			if clock == nil {
				clock = time.AfterFunc(most.time, interrupt)
			}
			if t.steps < int64(most.steps) {
				t.steps++
			} else {
				t.limit = byStepLimit
				interrupt()
			}
		case session.StatusIdle:
			if clock != nil && !clock.Stop() && t.limit == "" {
				t.limit = byTimeLimit
			}
		}
	}
	return t, lines.Err()
}
