package terminal

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
)

// ProgressEvery is the interval between a transfer's progress reports.
const ProgressEvery = time.Second

// A Meter reports the progress of a slow transfer. It prints nothing for a quick one.
type Meter struct {
	stderr      io.Writer
	what        string
	done, total int64
	next        time.Time
}

// NewMeter returns a writer that counts the bytes of a transfer, and reports its progress.
func NewMeter(stderr io.Writer, what string, total int64) *Meter {
	return &Meter{stderr: stderr, what: Printable(what), total: total, next: time.Now().Add(ProgressEvery)}
}

// Write counts p.
func (m *Meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	if time.Now().After(m.next) {
		m.next = time.Now().Add(ProgressEvery)
		fmt.Fprintf(m.stderr, "%s: %s of %s (%d%%)\n", m.what, humanize.Bytes(uint64(m.done)), humanize.Bytes(uint64(m.total)), 100*m.done/max(m.total, m.done))
	}
	return len(p), nil
}
