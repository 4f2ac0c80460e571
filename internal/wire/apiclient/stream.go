package apiclient

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	"github.com/tidwall/gjson"
)

// idleTimeout ends a stream on which not even a ping arrives.
const idleTimeout = 5 * time.Minute

// A Stream reads a session's events as they happen.
type Stream struct {
	events  ssestream.Decoder // nil if the stream did not open
	cancel  context.CancelCauseFunc
	current gjson.Result
	err     error
}

// StreamEvents opens the stream of a session's events. If that fails, the
// stream is empty and its Err says why. The caller closes it either way.
func (c Client) StreamEvents(ctx context.Context, sessionID string, query url.Values, options ...Option) *Stream {
	ctx, cancel := context.WithCancelCause(ctx)
	path := "v1/sessions/" + url.PathEscape(sessionID) + "/events/stream?" + query.Encode()
	res, err := c.Open(ctx, path, options...) //nolint:bodyclose // Close does
	if err != nil {
		return &Stream{cancel: cancel, err: err}
	}
	res.Body = watchedBody{res.Body, cancel}
	return &Stream{cancel: cancel, events: ssestream.NewDecoder(res)}
}

// Next waits for an event. It returns false once the stream has ended or failed.
func (s *Stream) Next() bool {
	for s.err == nil && s.events.Next() {
		event := s.events.Event()
		data := bytes.TrimSpace(event.Data)
		switch {
		case event.Type == "error":
			s.err = newError(http.StatusOK, data)
		case event.Type != "ping" && event.Type != "" && len(data) > 0:
			s.current = gjson.ParseBytes(data)
			return true
		}
	}
	if s.err == nil {
		s.err = s.events.Err()
	}
	return false
}

// Current returns the event that Next found.
func (s *Stream) Current() gjson.Result { return s.current }

// Err returns the reason why the stream failed, if it has.
func (s *Stream) Err() error { return s.err }

// Close ends the stream.
func (s *Stream) Close() {
	s.cancel(nil)
	if s.events != nil {
		_ = s.events.Close() // it was only read
	}
}

// A watchedBody cancels its request if one read takes longer than idleTimeout.
type watchedBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b watchedBody) Read(p []byte) (int, error) {
	timer := time.AfterFunc(idleTimeout, func() { b.cancel(fmt.Errorf("the server sent nothing for %s", idleTimeout)) })
	defer timer.Stop()
	return b.ReadCloser.Read(p)
}
