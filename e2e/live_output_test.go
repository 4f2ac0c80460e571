//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

func TestARunningCommandsOutputStreamsToThoseWhoAsk(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	s := r.serve().session()
	s.sh("true")
	live := s.watchWith("", nil, option.WithQuery("tool_output", "true"))
	messagesOnly := s.watch("", "agent.message")
	// The command ends only once the test has seen its output.
	s.send(message("$ echo até; until [ -e flood ]; do sleep 0.05; done; seq 100000; until [ -e done ]; do sleep 0.05; done"))

	frames := live.until("event_delta")
	call := frames.of("agent.tool_use").last().Get("id").Str
	has(t, frames.last(), obj{"event_id": call, "delta": obj{"type": "tool_output", "text": "até\n", "skipped_bytes": 0}})

	writeFile(t, s.file("flood"), "")
	var accounted int64
	for text := ""; !strings.HasSuffix(text, "\n100000\n"); {
		piece := live.until("event_delta").last().Get("delta")
		text += piece.Get("text").Str
		accounted += int64(len(piece.Get("text").Str)) + piece.Get("skipped_bytes").Int()
	}
	equal(t, "the bytes that were shown or skipped", accounted, int64(588_895))

	writeFile(t, s.file("done"), "")
	contains(t, said(live.untilIdle("end_turn").of("agent.tool_result")), "até\n1\n2\n")
	equal(t, "the deltas that another client got", slices.Compact(messagesOnly.untilIdle("end_turn").of("event_delta").each("delta.type")), []string{"content_delta"})
	equal(t, "the output in the log", len(s.history().of("event_delta")), 0)
}
