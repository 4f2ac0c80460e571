//go:build linux

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

func TestPreviews(t *testing.T) {
	t.Parallel()
	const text = "Words come one at a time, até o fim."
	reply, release := held(says(text))
	r := start(t, reply)
	s := r.session()
	live := s.watch("", "agent.message")
	s.send(message("hello"))

	frames := live.until("event_delta") // while the model is still held
	late := s.watch("", "agent.message")
	release()
	frames = append(frames, live.untilIdle("end_turn")...)

	deltas, id := frames.of("event_delta"), frames.of("agent.message").last().Get("id").Str
	inOrder(t, frames, wakes, "user.message", opens, "event_start", strings.Repeat("event_delta ", len(deltas)), "agent.message", closes, rests)
	has(t, frames.of("event_start")[0], obj{"event": obj{"type": "agent.message", "id": id}})
	equal(t, "the deltas' event", slices.Compact(deltas.each("event_id")), []string{id})
	if previewed := strings.Join(deltas.each("delta.content.text"), ""); !strings.HasPrefix(text, previewed) {
		t.Errorf("the deltas say %q, which is no prefix of %q", previewed, text)
	}
	inOrder(t, late.untilIdle("end_turn"), "agent.message", closes, rests)
	inOrder(t, s.untilIdle("end_turn"), wakes, "user.message", speaks, rests)
	inOrder(t, s.history(), wakes, "user.message", speaks, rests)

	thoughts := s.watch("", "agent.thinking")
	s.send(message("think"))
	frames = thoughts.untilIdle("end_turn")
	equal(t, "the previews of thinking", frames.of("event_start").each("event.id"), frames.of("agent.thinking").ids())
	equal(t, "the deltas of thinking", len(frames.of("event_delta")), 0)

	r.refuses(400, "event_deltas", "GET "+s.path+"/events/stream?event_deltas[]=agent.tool_use", nil)
}

func TestAQuietStreamIsPinged(t *testing.T) {
	r := startTenant(t)
	var resp *http.Response // raw, since the SDK hides pings
	must(t, r.sdk.Get(t.Context(), r.session().path[1:]+"/events/stream?beta=true", nil, &resp))
	defer resp.Body.Close()
	const want = "event: ping\n"
	got := make([]byte, len(want))
	read := make(chan error, 1)
	go func() {
		_, err := io.ReadFull(resp.Body, got)
		read <- err
	}()
	t.Parallel() // only now, so that the time to the ping passes while other tests run
	must(t, <-read)
	equal(t, "the first line", string(got), want)
}

func TestResumeAStream(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	s := r.session()
	first := s.turn("one")
	fresh, whole, resumed := s.watch(""), s.watch("0"), s.watch(first[3].Get("id").Str)
	second := s.turn("two")

	equal(t, "a new stream", fresh.untilIdle("end_turn").raw(), second.raw())
	equal(t, "a stream from the start", whole.untilIdle("end_turn").raw(), first.raw())
	equal(t, "a resumed stream", resumed.untilIdle("end_turn").raw(), first[4:].raw())
	equal(t, "its live events", resumed.untilIdle("end_turn").raw(), second.raw())

	foreign := option.WithHeader("Last-Event-ID", first[0].Get("id").Str)
	r.refuses(400, "Last-Event-ID", "GET "+r.session().path+"/events/stream", nil, foreign)
}

// Clients open the stream, list the history and drop what they get twice.
func TestNothingFallsBetweenAStreamAndAList(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	s := r.session()
	for i := range 30 {
		s.send(message(fmt.Sprint("round ", i)))
		joined := s.watch("")
		listed := r.get(s.path + "/events?order=desc&limit=20").Get("data").Array()
		turn := s.untilIdle("end_turn").ids()

		r.post(s.path, obj{"title": fmt.Sprint("round ", i)})
		s.until("session.updated")
		streamed := joined.through("session.updated").ids()
		joined.sdk.Close()
		for _, id := range turn {
			if !slices.Contains(items(listed).ids(), id) && !slices.Contains(streamed, id) {
				t.Fatalf("round %d: event %s was neither listed nor streamed", i, id)
			}
		}
	}
}

func TestASlowReaderHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s := newRig(t).serve("--scripted-delay", "0s").sessionOn("scripted")
	s.sdk.Close()
	slow := s.watch("", "agent.message")

	// Linux buffers up to 4 MB for a socket that is not read. As images, 6 MB
	// fit in a model's window.
	picture := obj{"type": "image", "source": obj{"type": "base64", "media_type": "image/png", "data": noise(t, 1<<20)}}
	s.send(slices.Repeat([]obj{{"type": "user.message", "content": list{picture}}}, 6)...)
	idle := s.path + "/events?types[]=session.status_idle"
	eventually(t, "the turn to end", func() bool { return len(s.rig.all(idle)) == 1 })

	got := slow.untilIdle("end_turn").ids()
	isPreview := func(id string) bool { return id == "" }
	equal(t, "the slow reader's events", slices.DeleteFunc(got, isPreview), s.history().ids())
}

// noise returns a PNG whose base64 has about this many bytes.
func noise(t *testing.T, size int) string {
	t.Helper()
	picture := image.NewGray(image.Rect(0, 0, 1500, size*3/4/1500))
	_, _ = rand.Read(picture.Pix) // never fails
	var data bytes.Buffer
	must(t, (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&data, picture))
	return base64.StdEncoding.EncodeToString(data.Bytes())
}
