package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync/atomic"
)

func readAll(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	switch {
	case err != nil:
		return nil, &networkError{err}
	case len(data) > limit:
		return nil, errTooLarge
	}
	return data, nil
}

// A gate knows whether any of a request's body has left.
type gate struct{ state atomic.Int32 }

const (
	untouched = iota
	opened
	sealed
)

// seal reports whether the body was read. If it was not, it never will be,
// though a transport may still be trying.
func (g *gate) seal() bool { return !g.state.CompareAndSwap(untouched, sealed) }

type gated struct {
	io.ReadCloser
	gate *gate
}

func (g gated) Read(p []byte) (int, error) {
	g.gate.state.CompareAndSwap(untouched, opened)
	if g.gate.state.Load() == sealed {
		return 0, io.ErrClosedPipe
	}
	return g.ReadCloser.Read(p)
}

// A finisher calls done when it is closed.
type finisher struct {
	io.ReadCloser
	done func()
}

func (f *finisher) Close() error {
	defer f.done()
	return f.ReadCloser.Close()
}

// events passes on a stream of server-sent events within an exchange's
// allowance. No Read spans two events, because the SDK drops whatever it has
// read past the older transport's first.
type events struct {
	io.Closer
	r       *bufio.Reader
	x       *exchange
	pending []byte
	err     error
}

func newEvents(body io.ReadCloser, x *exchange) *events {
	return &events{Closer: body, r: bufio.NewReader(body), x: x}
}

func (e *events) Read(p []byte) (int, error) {
	for len(e.pending) == 0 {
		if e.err != nil {
			return 0, e.err
		}
		e.pending, e.err = e.next()
	}
	n := copy(p, e.pending)
	e.pending = e.pending[n:]
	return n, nil
}

// next returns one event, or nothing for one that the SDK must not see.
func (e *events) next() ([]byte, error) {
	var event []byte
	for start := 0; ; {
		part, err := e.r.ReadSlice('\n')
		event = append(event, part...)
		if e.x.allowance.Add(-int64(len(part))) < 0 || len(event) > maxMessage {
			e.x.fail(errTooLarge)
			return nil, errTooLarge
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case err == nil && len(bytes.TrimRight(event[start:], "\r\n")) > 0:
			start = len(event)
			continue
		case isForeign(event):
			return nil, err
		}
		return event, err
	}
}

// isForeign reports whether an event has a name that MCP does not use, such as
// a keep-alive's, which would end a session on the SDK's older transport.
func isForeign(event []byte) bool {
	for line := range bytes.Lines(event) {
		if name, ok := bytes.CutPrefix(line, []byte("event:")); ok {
			name := string(bytes.TrimSpace(name))
			return name != "" && name != "message" && name != "endpoint"
		}
	}
	return false
}
