// Package duplex carries a two-way byte stream whose directions end separately, as those of
// TCP do, over a WebSocket.
//
// Binary messages hold the bytes, and may be empty. The text message "end" says that its
// sender has no more to send.
//
// A WebSocket that closes before that message was cut short, and its reader gets an error.
package duplex

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const (
	endMessage = "end"

	// keepAliveInterval is shorter than the time after which load balancers close a quiet stream.
	keepAliveInterval = 25 * time.Second
)

// A Conn is a connection that can be half-closed.
type Conn interface {
	io.ReadWriteCloser

	// CloseWrite makes the other side's reads end with [io.EOF].
	CloseWrite() error
}

// A Socket is a [Conn] over a WebSocket. One read and any writes may run at once.
type Socket struct {
	ws     *websocket.Conn
	ctx    context.Context // ends when the socket is closed
	cancel context.CancelCauseFunc

	message io.Reader   // the one that is being read
	ended   atomic.Bool // the other side has no more to send
	closed  sync.Once
	sentEnd atomic.Bool
	ending  sync.Mutex // keeps an empty message from following the end
}

// Over returns the stream that a WebSocket carries. It owns the WebSocket.
func Over(ws *websocket.Conn) *Socket {
	ws.SetReadLimit(-1) // no message is held in memory
	s := &Socket{ws: ws}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	go s.keepAlive()
	return s
}

// keepAlive sends empty messages, which also find out that the other side has gone while
// nothing is being read. Pings would not do: the library fails a read whose pong has to wait
// behind data for a slow reader.
func (s *Socket) keepAlive() {
	ticker := time.NewTicker(keepAliveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		s.ending.Lock()
		if !s.sentEnd.Load() {
			_, err := s.Write(nil)
			_ = s.explain(err)
		}
		s.ending.Unlock()
	}
}

func (s *Socket) Read(p []byte) (int, error) {
	for !s.ended.Load() && len(p) > 0 {
		if s.message == nil {
			if err := s.nextMessage(); err != nil {
				return 0, err
			}
			continue
		}
		n, err := s.message.Read(p)
		if err == io.EOF { // a wrapped EOF means that the connection broke
			s.message = nil
			err = nil
		}
		if n > 0 || err != nil {
			return n, s.explain(err)
		}
	}
	if s.ended.Load() {
		return 0, io.EOF
	}
	return 0, nil
}

func (s *Socket) nextMessage() error {
	kind, message, err := s.ws.Reader(context.Background())
	if err != nil {
		return s.explain(err)
	}
	if kind == websocket.MessageBinary {
		s.message = message
		return nil
	}
	if _, err := io.CopyN(io.Discard, message, int64(len(endMessage))+1); err != io.EOF { //nolint:errorlint // as in Read
		return errors.New("the stream has a text message other than " + endMessage)
	}
	s.ended.Store(true)
	go func() { // somebody must see the close
		_, _, err := s.ws.Reader(context.Background())
		if err == nil {
			err = errors.New("the stream went on after its end")
		}
		_ = s.explain(err)
	}()
	return nil
}

// explain notes that the WebSocket has failed. Its error never wraps [io.EOF].
func (s *Socket) explain(err error) error {
	if err == nil {
		return nil
	}
	closed, ok := errors.AsType[websocket.CloseError](err)
	if ok && closed.Reason != "" {
		s.cancel(errors.New(closed.Reason))
	} else {
		s.cancel(fmt.Errorf("the connection was cut: %s", err.Error()))
	}
	return context.Cause(s.ctx)
}

func (s *Socket) Write(p []byte) (int, error) {
	if err := s.ws.Write(context.Background(), websocket.MessageBinary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite implements [Conn].
func (s *Socket) CloseWrite() error {
	s.ending.Lock()
	defer s.ending.Unlock()
	s.sentEnd.Store(true)
	return s.ws.Write(context.Background(), websocket.MessageText, []byte(endMessage))
}

// Close ends both directions. It waits a few seconds at most for what was written to arrive.
func (s *Socket) Close() error {
	s.close(websocket.StatusNormalClosure, "")
	return nil
}

// Abort is [Socket.Close] with a reason, which the other side's Read returns as its error.
func (s *Socket) Abort(reason string) {
	const maxReason = 123 // bytes, by RFC 6455
	for runes := []rune(reason); len(reason) > maxReason; reason = string(runes) {
		runes = runes[:min(len(runes)-1, maxReason)]
	}
	s.close(websocket.StatusGoingAway, reason)
}

func (s *Socket) close(status websocket.StatusCode, reason string) {
	s.closed.Do(func() {
		_ = s.ws.Close(status, reason) // it closes the connection whatever happens
		s.cancel(net.ErrClosed)
	})
}

// Gone is closed once the WebSocket is known to have closed.
func (s *Socket) Gone() <-chan struct{} { return s.ctx.Done() }
