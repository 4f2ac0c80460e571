package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

// kindStream opens a byte stream to one of the guest's services, such as a terminal. The
// guest answers with a [reply], and from then on the stream carries the service's own bytes.
const kindStream = "stream"

// streamHead names a service, and holds its parameters.
type streamHead struct {
	Service string          `json:"service"`
	Params  json.RawMessage `json:"params,omitempty"`
}

// A streamService checks a stream's parameters and takes what the stream needs. Unless it
// refuses, its serve function is then called exactly once, and owns the stream until it returns.
type streamService func(d *daemon, params json.RawMessage) (serve func(stream net.Conn), err error)

// streamServices holds the services by name. Each adds itself from its own file.
var streamServices = map[string]streamService{}

// OpenStream connects to one of the guest's services. The context limits only the opening.
// Closing the stream is a half-close: reading goes on until the guest closes its side.
func (l *Link) OpenStream(ctx context.Context, service string, params any) (net.Conn, error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	opened, err := l.mux.OpenStream()
	if err != nil {
		return nil, fmt.Errorf("reach the sandbox's guest: %w", err)
	}
	stream := proxyStream{opened, l.mux}
	stopWatching := cutAtEnd(ctx, stream)
	var r reply
	err = writeFrames(stream, encode(header{Version: version, Kind: kindStream, Stream: streamHead{service, encoded}}))
	if err == nil {
		err = readJSON(stream, maxHeader, &r)
	}
	switch {
	case !stopWatching():
		err = ctx.Err()
	case err != nil:
		err = fmt.Errorf("reach the sandbox's guest: %w", err)
	case r.Refusal != "":
		err = &StreamRefusal{Reason: fmt.Sprintf("%.300s", r.Refusal)}
	default:
		return stream, nil
	}
	stream.Close()
	return nil, err
}

// cutAtEnd makes a stream's reads and writes fail once ctx has ended.
func cutAtEnd(ctx context.Context, stream net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Unix(1, 0)) })
}

// A StreamRefusal says why a guest would not open a stream. Its text is not trusted.
type StreamRefusal struct{ Reason string }

func (r *StreamRefusal) Error() string { return r.Reason }

// errStreamServed tells [daemon.serveLink] that a stream needs no further reply.
var errStreamServed = errors.New("the stream has been served")

func (d *daemon) serveStream(stream net.Conn, head streamHead) error {
	open := streamServices[head.Service]
	if open == nil {
		return fmt.Errorf("this guest has no service %q; stop the sandbox to get a new guest", head.Service)
	}
	serve, err := open(d, head.Params)
	if err != nil {
		return err
	}
	_ = writeFrames(stream, encode(reply{})) // serve notices a broken stream
	serve(stream)
	return errStreamServed
}
