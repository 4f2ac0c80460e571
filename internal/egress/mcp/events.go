package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"sync/atomic"
	"time"
)

// An eventReader reads server-sent events. No event may be over maxMessage.
type eventReader struct {
	lines     *bufio.Reader
	allowance atomic.Int64 // how many more bytes it may read

	// What is needed to resume the stream, if the server has given it.
	lastID string
	retry  time.Duration
}

func newEventReader(r io.Reader) *eventReader {
	e := &eventReader{lines: bufio.NewReader(r)}
	e.allowance.Store(maxMessage)
	return e
}

// next returns the data of the next event with the given name. It skips those
// without data, and those with other names, such as keep-alives.
func (e *eventReader) next(name string) ([]byte, error) {
	for {
		event, err := e.readEvent()
		if err != nil {
			return nil, err
		}
		if found, data := e.parse(event); found == name && len(data) > 0 {
			return data, nil
		}
	}
}

// readEvent returns the lines up to a blank one, or up to the stream's orderly end.
func (e *eventReader) readEvent() ([]byte, error) {
	var event []byte
	for lineStart := 0; ; {
		part, err := e.lines.ReadSlice('\n')
		event = append(event, part...)
		switch {
		case e.allowance.Add(-int64(len(part))) < 0 || len(event) > maxMessage:
			return nil, errTooLarge
		case errors.Is(err, bufio.ErrBufferFull):
		case errors.Is(err, io.EOF) && len(event) == 0:
			return nil, io.EOF
		case err != nil && !errors.Is(err, io.EOF):
			return nil, &networkError{err}
		case errors.Is(err, io.EOF) || len(bytes.TrimRight(event[lineStart:], "\r\n")) == 0:
			return event, nil
		default:
			lineStart = len(event)
		}
	}
}

func (e *eventReader) parse(event []byte) (name string, data []byte) {
	for line := range bytes.Lines(event) {
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch string(field) {
		case "event":
			name = string(value)
		case "data":
			data = append(append(data, value...), '\n')
		case "id":
			e.lastID = cmp.Or(string(value), e.lastID)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				e.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
	return cmp.Or(name, "message"), bytes.TrimSpace(data)
}
