package remote

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"Retry-After-Ms: 250":                        250 * time.Millisecond,
		"Retry-After: 1.5":                           1500 * time.Millisecond,
		"Retry-After: Tue, 01 Jan 2030 00:01:00 GMT": time.Minute,
		"Retry-After: 1e99":                          maxRetryAfter,
		"Retry-After: -1":                            0,
		"Retry-After: NaN":                           0,
		"Retry-After: soon":                          0,
	} {
		name, value, _ := strings.Cut(header, ": ")
		if got := RetryAfter(http.Header{name: {value}}, now); got != want {
			t.Errorf("%s: got %s, want %s", header, got, want)
		}
	}
}

func TestALongSilentThinkSurvivesTheDefaultLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, w := Watch(t.Context(), 0, 0)
		defer w.Stop()
		pings := w.Guard(io.NopCloser(strings.NewReader(strings.Repeat(".", 100))))
		think := func(minutes int) {
			for range minutes {
				time.Sleep(time.Minute) // on a fake clock
				_, _ = pings.Read(make([]byte, 1))
			}
		}
		think(25)
		w.SawContent()
		think(25)
		if ctx.Err() != nil {
			t.Fatal("a think of 25 minutes was ended")
		}
		think(10)
		if ctx.Err() == nil {
			t.Fatal("pings for 35 minutes were not ended")
		}
	})
}
