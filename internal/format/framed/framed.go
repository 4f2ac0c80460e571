// Package framed carries a TCP connection over a byte stream that has only one way to end.
//
// A relay must tell a half-close from an abort. Otherwise a download that was cut short looks
// complete, and a server keeps writing to a client that has gone. So data travels in frames,
// each after its length in four bytes. An empty frame is a half-close, and the end of the
// stream itself is an abort.
package framed

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	prefixSize = 4
	maxFrame   = 64 << 10 // of those that are written; no frame is held in memory to be read
)

// ErrAborted means that the stream ended without a half-close.
var ErrAborted = errors.New("the connection was cut")

// A Conn is a connection in frames. One read and any writes may run at once.
type Conn struct {
	net.Conn

	prefix     [prefixSize]byte
	prefixRead int    // a deadline may interrupt a prefix
	left       uint32 // of the frame that is being read
	ended      bool

	sentEnd atomic.Bool
	writing sync.Mutex
	frame   []byte
}

// Over returns the connection that a stream carries. Closing it closes the stream.
func Over(stream net.Conn) *Conn { return &Conn{Conn: stream} }

func (c *Conn) Read(p []byte) (int, error) {
	for c.left == 0 {
		if c.ended {
			return 0, io.EOF
		}
		n, err := io.ReadFull(c.Conn, c.prefix[c.prefixRead:])
		c.prefixRead += n
		if err != nil {
			return 0, asAbort(err)
		}
		c.prefixRead = 0
		c.left = binary.BigEndian.Uint32(c.prefix[:])
		c.ended = c.left == 0
	}
	n, err := c.Conn.Read(p[:min(int64(len(p)), int64(c.left))])
	c.left -= uint32(n)
	if n > 0 {
		return n, nil // the next read meets any error again
	}
	return 0, asAbort(err)
}

func asAbort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrAborted
	}
	return err
}

func (c *Conn) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, maxFrame) {
		if err := c.writeFrame(part); err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}

// CloseWrite makes the other side's reads end with [io.EOF].
func (c *Conn) CloseWrite() error {
	c.sentEnd.Store(true)
	return c.writeFrame(nil)
}

func (c *Conn) writeFrame(data []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.frame = binary.BigEndian.AppendUint32(c.frame[:0], uint32(len(data)))
	c.frame = append(c.frame, data...)
	_, err := c.Conn.Write(c.frame)
	return err
}

// A HalfCloser is a connection whose directions end separately.
type HalfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// Join copies in both directions, and passes on the end of each. It returns nil once both
// have ended, and an error as soon as either side fails or aborts. The caller must then
// close both sides, which ends the copying.
func (c *Conn) Join(other HalfCloser) error {
	ended := make(chan error, 3)
	go func() { ended <- pass(c, other) }()
	go func() {
		err := pass(other, c)
		ended <- err
		if err == nil {
			_, _ = c.Conn.Read(make([]byte, 1)) // nothing but an abort can follow a half-close
			if !c.sentEnd.Load() {              // or else the other side has seen both ends, and closed
				ended <- ErrAborted
			}
		}
	}()
	if err := <-ended; err != nil {
		return err
	}
	return <-ended
}

func pass(to HalfCloser, from io.Reader) error {
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	return to.CloseWrite()
}
