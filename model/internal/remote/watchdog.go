package remote

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/wakeful/wakeful/model"
)

// The limits on an attempt's silences, unless it is given others.
const (
	defaultByteTimeout    = 3 * time.Minute
	DefaultContentTimeout = 30 * time.Minute
)

const (
	// Room for the longest reply sent with one token per event.
	maxResponseBytes = 128 << 20
	// How long the end of a response may trail the end of its reply.
	drainTimeout = 250 * time.Millisecond
)

// A Watchdog ends an attempt that stalls, with the reason as its context's cause.
type Watchdog struct {
	byteTimeout, contentTimeout time.Duration
	cancel                      context.CancelCauseFunc
	bytes, content              *time.Timer
	silenceAllowed              bool
}

// Watch returns a context that ends after byteTimeout with nothing received, or
// contentTimeout with only pings. A zero limit takes its default.
func Watch(ctx context.Context, byteTimeout, contentTimeout time.Duration) (context.Context, *Watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	limit := func(d time.Duration, what string) *time.Timer {
		return time.AfterFunc(d, func() {
			cancel(Failure(model.Unavailable, "the model service sent %s for %s", what, d))
		})
	}
	w := &Watchdog{
		byteTimeout:    cmp.Or(byteTimeout, defaultByteTimeout),
		contentTimeout: cmp.Or(contentTimeout, DefaultContentTimeout),
		cancel:         cancel,
	}
	w.bytes = limit(w.byteTimeout, "nothing")
	w.content = limit(w.contentTimeout, "no content")
	return ctx, w
}

// SawContent notes that the reply has grown.
func (w *Watchdog) SawContent() { w.content.Reset(w.contentTimeout) }

// AllowSilence turns the byte timeout off or on. While silence is allowed, only the content
// timeout applies.
func (w *Watchdog) AllowSilence(allowed bool) {
	if w.silenceAllowed == allowed {
		return
	}
	w.silenceAllowed = allowed
	w.bytes.Stop()
	w.sawBytes()
}

func (w *Watchdog) sawBytes() {
	if !w.silenceAllowed {
		w.bytes.Reset(w.byteTimeout)
	}
}

// Stop ends the attempt.
func (w *Watchdog) Stop() {
	w.bytes.Stop()
	w.content.Stop()
	w.cancel(nil)
}

// Drain reads what follows a whole reply, briefly: only a response that was
// read to its end leaves its connection reusable.
func (w *Watchdog) Drain(body io.Reader) {
	defer time.AfterFunc(drainTimeout, w.Stop).Stop()
	_, _ = io.Copy(io.Discard, body)
}

// Guard bounds a response's body and reports its bytes to w.
func (w *Watchdog) Guard(body io.ReadCloser) io.ReadCloser {
	w.sawBytes()
	return &guardedBody{ReadCloser: body, w: w}
}

type guardedBody struct {
	io.ReadCloser
	w    *Watchdog
	size int
}

func (b *guardedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.w.sawBytes()
	}
	b.size += n
	if b.size > maxResponseBytes {
		return 0, Failure(model.Unavailable, "the model service's response is over %d MB", maxResponseBytes>>20)
	}
	return n, err
}
