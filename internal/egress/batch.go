package egress

import (
	"bytes"
	"net"
	"sync"
	"time"
)

var batchBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A batcher merges the writes that arrive while an earlier write is in progress, and adds no
// delay. TLS writes each record alone, and a write to a sandbox's stream is costly.
type batcher struct {
	net.Conn

	mu      sync.Mutex
	changed sync.Cond
	pending *bytes.Buffer
	sending bool
	err     error
}

func newBatcher(conn net.Conn) *batcher {
	b := &batcher{Conn: conn}
	b.changed.L = &b.mu
	return b
}

func (b *batcher) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.pending != nil && b.pending.Len()+len(p) > maxBuffer {
		b.changed.Wait()
	}
	if b.err != nil {
		return 0, b.err
	}
	if b.pending == nil {
		b.pending = batchBuffers.Get().(*bytes.Buffer)
	}
	if !b.sending {
		b.sending = true
		go b.send()
	}
	return b.pending.Write(p)
}

func (b *batcher) send() {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.Broadcast()
	for b.pending != nil {
		batch, err := b.pending, b.err
		b.pending = nil
		b.changed.Broadcast()
		b.mu.Unlock()
		if err == nil {
			_, err = batch.WriteTo(b.Conn)
		}
		batch.Reset()
		batchBuffers.Put(batch)
		b.mu.Lock()
		b.err = err
	}
	b.sending = false
}

// Close waits until what was written has gone.
func (b *batcher) Close() error {
	_ = b.Conn.SetWriteDeadline(time.Now().Add(halfClosedSilence))
	b.mu.Lock()
	for b.sending {
		b.changed.Wait()
	}
	b.mu.Unlock()
	return b.Conn.Close()
}

// SetWriteDeadline does nothing. crypto/tls sets a deadline in the past once it believes that
// its last record is sent, but that record may still be queued.
func (b *batcher) SetWriteDeadline(time.Time) error { return nil }
