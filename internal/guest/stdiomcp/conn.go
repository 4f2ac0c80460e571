package stdiomcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/internal/guest/stdio"
)

const (
	// maxChatter bounds what a server writes on both outputs between one request or answer and the next.
	maxChatter = 2 * MaxMessage

	maxID     = 2000 // bytes of the id of a server's request
	maxQueued = 16   // messages that a server has yet to read

	// drainTimeout bounds the wait for a server's last output, since its children may hold the pipes open.
	drainTimeout = 500 * time.Millisecond
)

var (
	errTooLarge = fmt.Errorf("the server sent a message over the limit of %d MiB, and was stopped; ask it for less", MaxMessage>>20)
	errFlood    = fmt.Errorf("the server wrote over %d MiB that answered no request, and was stopped", maxChatter>>20)
)

// A conn is the JSON-RPC connection to one process.
type conn struct {
	process stdio.Process
	life    context.Context // ends, with the cause, when the process is of no more use
	end     context.CancelCauseFunc
	closed  chan struct{} // once the process is gone
	outbox  chan []byte
	chatter atomic.Int64

	stderr stdio.Tail
	stray  stdio.Tail // standard output that is not JSON-RPC

	mu      sync.Mutex
	lastID  int64
	waiting map[string]chan message // by a request's id
}

// A message is a request, a notification or a response.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

func (m message) refused() bool { return len(m.Error) > 0 && string(m.Error) != "null" }

type object = map[string]any

func newConn(process stdio.Process) *conn {
	c := &conn{process: process, closed: make(chan struct{}), outbox: make(chan []byte, maxQueued), waiting: map[string]chan message{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	var readers sync.WaitGroup
	readers.Go(c.readMessages)
	readers.Go(c.readStderr)
	go c.writeMessages()
	go c.watchExit(&readers)
	context.AfterFunc(c.life, c.release)
	return c
}

func (c *conn) alive() bool { return c.life.Err() == nil }

// stop kills the server, and waits until it is gone.
func (c *conn) stop(cause error) {
	c.end(cause)
	<-c.closed
}

func (c *conn) release() {
	c.process.Kill()
	c.process.ClosePipes()
	close(c.closed)
}

func (c *conn) watchExit(readers *sync.WaitGroup) {
	status := c.process.Wait()
	exited := fmt.Errorf("the server exited with status %d", status)
	giveUp := time.AfterFunc(drainTimeout, func() { c.end(exited) })
	defer giveUp.Stop()
	readers.Wait()
	c.end(exited)
}

// writeMessages is the only writer, so that a server which does not read blocks no caller.
func (c *conn) writeMessages() {
	for {
		select {
		case line := <-c.outbox:
			_, _ = c.process.Stdin.Write(line) // the caller sees the server exit or stay silent
		case <-c.life.Done():
			return
		}
	}
}

func (c *conn) readStderr() {
	buf := make([]byte, 32<<10)
	for {
		n, err := c.process.Stderr.Read(buf)
		c.stderr.Add(buf[:n])
		if !c.count(n) || err != nil {
			return
		}
	}
}

func (c *conn) readMessages() {
	lines := bufio.NewScanner(c.process.Stdout)
	lines.Buffer(make([]byte, 32<<10), MaxMessage)
	for lines.Scan() && c.count(len(lines.Bytes())+1) {
		c.receive(lines.Bytes())
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		c.end(errTooLarge)
	}
}

// count notes that the server has written n bytes, and reports whether that is within the limit.
func (c *conn) count(n int) bool {
	if c.chatter.Add(int64(n)) > maxChatter {
		c.end(errFlood)
		return false
	}
	return true
}

// receive handles one line. Many servers print a banner or logs among their messages, so
// other text is only kept for errors.
func (c *conn) receive(line []byte) {
	var m message
	line = bytes.TrimSpace(line)
	switch {
	case len(line) == 0:
	case line[0] != '{' || json.Unmarshal(line, &m) != nil || m.Method == "" && m.ID == nil:
		c.stray.Add(line)
		c.stray.Add([]byte("\n"))
	case m.Method == "":
		c.deliver(m)
	case m.ID == nil || len(m.ID) > maxID: // a notification; a change of tools is found by listing them again
	case m.Method == "ping":
		c.notify(message{ID: m.ID, Result: json.RawMessage("{}")})
	default:
		c.notify(message{ID: m.ID, Error: json.RawMessage(`{"code":-32601,"message":"Wakeful only calls tools"}`)})
	}
}

func (c *conn) deliver(response message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := strings.Trim(string(response.ID), `"`)
	if answered := c.waiting[id]; answered != nil {
		delete(c.waiting, id)
		c.chatter.Store(0)
		answered <- response
	}
}

// notify sends a message that gets no answer, unless the server has stopped reading.
func (c *conn) notify(m message) {
	select {
	case c.outbox <- encodeLine(m):
	default:
	}
}

// request sends a request once, and waits for its response. After an error, sent says
// whether the server may have acted on it.
func (c *conn) request(ctx context.Context, method string, params object) (_ message, sent bool, _ error) {
	if ctx.Err() != nil {
		return message{}, false, context.Cause(ctx)
	}
	answered := make(chan message, 1)
	c.mu.Lock()
	c.lastID++
	id := strconv.FormatInt(c.lastID, 10)
	c.waiting[id] = answered
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, id)
	}()

	c.chatter.Store(0)
	select {
	case c.outbox <- encodeLine(message{ID: json.RawMessage(id), Method: method, Params: encode(params)}):
	case <-c.life.Done():
		return message{}, false, context.Cause(c.life)
	case <-ctx.Done():
		return message{}, false, context.Cause(ctx)
	}
	select {
	case response := <-answered:
		return response, true, nil
	case <-c.life.Done():
		if len(answered) > 0 { // it answered, and then exited
			return <-answered, true, nil
		}
		return message{}, true, context.Cause(c.life)
	case <-ctx.Done():
		c.notify(message{Method: "notifications/cancelled", Params: encode(object{"requestId": json.RawMessage(id)})})
		return message{}, true, context.Cause(ctx)
	}
}

// explain adds the end of the server's output to an error.
func (c *conn) explain(err error) error {
	if text := c.stray.String(); text != "" {
		err = fmt.Errorf("%w\nIts standard output has text that is not MCP, which ends:\n%s", err, text)
	}
	if text := c.stderr.String(); text != "" {
		err = fmt.Errorf("%w\nIts standard error ends:\n%s", err, text)
	}
	return err
}

func encodeLine(m message) []byte {
	m.Version = "2.0"
	return append(encode(m), '\n')
}

// encode writes JSON on one line, and no longer than its raw parts were.
func encode(v any) []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // every raw part has been through the decoder
	return bytes.TrimSpace(buf.Bytes())
}
