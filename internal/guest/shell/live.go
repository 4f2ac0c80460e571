package shell

import (
	"context"
	"slices"
	"sync"
	"unicode/utf8"
)

// MaxLive is how many bytes of the newest output a [Live] keeps.
const MaxLive = 8 << 10

// A Live holds the newest output of a running command for someone who watches it. It never
// makes the command wait: what nobody takes in time is skipped.
type Live struct {
	mu      sync.Mutex
	pending []byte
	skipped int64
}

type liveKey struct{}

// WithLive returns a context under which [Shell.RunRendered] also writes its output to live.
func WithLive(ctx context.Context, live *Live) context.Context {
	return context.WithValue(ctx, liveKey{}, live)
}

func liveOf(ctx context.Context) *Live {
	live, _ := ctx.Value(liveKey{}).(*Live)
	return live
}

func (l *Live) add(p []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	extra := max(len(l.pending)+len(p)-MaxLive, 0)
	fromPending := min(extra, len(l.pending))
	l.skipped += int64(extra)
	l.pending = append(slices.Delete(l.pending, 0, fromPending), p[extra-fromPending:]...)
}

// Take returns the output since the last call, and how many bytes were skipped before it.
// It keeps back a character that has not arrived whole.
func (l *Live) Take() (text string, skipped int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	whole := trimPartialRune(l.pending)
	if len(whole) == 0 {
		return "", 0
	}
	text, skipped = validUTF8(whole), l.skipped
	l.pending = slices.Delete(l.pending, 0, len(whole))
	l.skipped = 0
	return text, skipped
}

// trimPartialRune drops the start of a character from the end of p.
func trimPartialRune(p []byte) []byte {
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return p[:i]
		}
	}
	return p
}
