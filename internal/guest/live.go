package guest

import (
	"io"
	"time"

	"golang.org/x/time/rate"

	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/sandbox"
)

// liveEvery is how often a guest sends a running command's output. A quicker call sends none.
const liveEvery = 100 * time.Millisecond

// maxLiveText allows for every byte being replaced by U+FFFD.
const maxLiveText = 3 * shell.MaxLive

// liveOutput is the content of a [reply] that is not a call's last.
type liveOutput struct {
	Text    string `json:"text"`
	Skipped int64  `json:"skipped,omitempty"`
}

// sendLive sends the output that a command has written since the last time, if there is any.
func sendLive(stream io.Writer, live *shell.Live) {
	if text, skipped := live.Take(); text != "" {
		_ = writeFrames(stream, encode(reply{Live: &liveOutput{text, skipped}})) // the reader notices a broken stream
	}
}

// readReply reads a stream's last reply, and passes the live output before it to show, which
// may be nil. It drops output that is larger or more frequent than a guest should send.
func readReply(stream io.Reader, limit int64, show func(sandbox.Output)) (*reply, error) {
	pace := rate.NewLimiter(rate.Every(liveEvery/2), 50) // a slow link delivers frames in bursts
	for {
		var r reply
		if err := readJSON(stream, limit, &r); err != nil {
			return nil, err
		}
		if r.Live == nil {
			return &r, nil
		}
		if show != nil && r.Live.Text != "" && len(r.Live.Text) <= maxLiveText && pace.Allow() {
			show(sandbox.Output{Text: r.Live.Text, Skipped: max(r.Live.Skipped, 0)})
		}
	}
}
