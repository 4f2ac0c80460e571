package mcp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// In the streamable HTTP transport, each request is a POST whose response holds
// the answer, either as JSON or in a stream of events.

const (
	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"

	maxResumes   = 5           // resumes in a row that bring no new event
	resumeDelay  = time.Second // times the attempt's number, unless the server sets a delay
	drainTimeout = 10 * time.Millisecond
)

// header returns the headers that name the client's version and session.
func (cl *client) header() http.Header {
	header := http.Header{}
	if cl.sse == nil && cl.version != "" {
		header.Set(versionHeader, cl.version)
	}
	if cl.sessionID != "" {
		header.Set(sessionHeader, cl.sessionID)
	}
	return header
}

// post sends a message in either transport, and reports whether the server may have acted on it.
func (cl *client) post(ctx context.Context, msg jsonrpc.Message, extra http.Header) (_ *http.Response, sent bool, _ error) {
	body, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return nil, false, err
	}
	header := cl.header()
	header.Set("Content-Type", jsonType)
	header.Set("Accept", jsonType+", "+streamType)
	maps.Copy(header, extra)
	address := cl.conn.key.url
	if cl.sse != nil {
		address = cl.sse.endpoint
	}
	return cl.conn.do(ctx, http.MethodPost, address, header, body)
}

func (cl *client) roundTripStreamable(ctx context.Context, req *request) (*jsonrpc.Response, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	resp, sent, err := cl.post(ctx, req.Request, req.header)
	req.sent = sent
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if req.Method == methodInitialize {
		cl.sessionID = resp.Header.Get(sessionHeader)
	}
	switch mediaType(resp) {
	case streamType:
		answer, err := cl.followStream(ctx, resp.Body, req.ID)
		if err == nil {
			// Only a response that is read to its end leaves its connection reusable.
			defer time.AfterFunc(drainTimeout, hangUp).Stop()
			_, _ = io.Copy(io.Discard, resp.Body)
		}
		return answer, err
	case jsonType:
		data, err := readAll(resp.Body, maxMessage)
		if err != nil {
			return nil, err
		}
		if answer := answerIn(data, req.ID); answer != nil {
			return answer, nil
		}
	}
	return nil, errNotMCP
}

// followStream reads events until one answers the request. If the stream breaks
// and the server numbers its events, it asks for the rest, and never sends the
// request again.
func (cl *client) followStream(ctx context.Context, body io.Reader, id jsonrpc.ID) (*jsonrpc.Response, error) {
	events := newEventReader(body)
	answer, err := cl.awaitAnswer(ctx, events, id)
	for attempt := 1; canResume(err) && events.lastID != "" && attempt <= maxResumes; attempt++ {
		select {
		case <-time.After(cmp.Or(events.retry, time.Duration(attempt)*resumeDelay)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		before := events.lastID
		answer, err = cl.resume(ctx, events, id)
		if events.lastID != before {
			attempt = 0
		}
	}
	return answer, err
}

func canResume(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.code >= http.StatusInternalServerError
	}
	return errors.Is(err, io.EOF) || is[*networkError](err)
}

func (cl *client) resume(ctx context.Context, events *eventReader, id jsonrpc.ID) (*jsonrpc.Response, error) {
	header := cl.header()
	header.Set("Last-Event-ID", events.lastID)
	body, err := cl.conn.openStream(ctx, header)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	events.lines.Reset(body)
	return cl.awaitAnswer(ctx, events, id)
}

func (cl *client) awaitAnswer(ctx context.Context, events *eventReader, id jsonrpc.ID) (*jsonrpc.Response, error) {
	for {
		data, err := events.next("message")
		if err != nil {
			return nil, err
		}
		answer, err := cl.receive(ctx, data)
		if err != nil || answer != nil && answer.ID == id {
			return answer, err
		}
	}
}

func (cl *client) deleteSession() {
	ctx, stop := context.WithTimeout(cl.life, graceTimeout)
	defer stop()
	if resp, _, err := cl.conn.do(ctx, http.MethodDelete, cl.conn.key.url, cl.header(), nil); err == nil {
		resp.Body.Close()
	}
}
