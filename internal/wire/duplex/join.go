package duplex

import (
	"context"
	"io"
)

// Join copies between a socket and a connection, and passes on the end of each direction. It
// returns nil once both directions have ended. It returns early, with the cause, if either
// side fails or ctx ends. The caller must then close both sides, which ends the copying.
func Join(ctx context.Context, socket *Socket, conn io.ReadWriter) error {
	sent := make(chan error, 1)
	received := make(chan error, 1)
	go func() { sent <- pass(socket, conn) }()
	go func() { received <- pass(conn, socket) }()

	for sent != nil || received != nil {
		var err error
		select {
		case err = <-sent:
			sent = nil
		case err = <-received:
			received = nil
		case <-socket.Gone():
			if socket.ended.Load() && socket.sentEnd.Load() {
				return nil // the other side closes as soon as it has seen both ends
			}
			err = context.Cause(socket.ctx)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func pass(to io.Writer, from io.Reader) error {
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	if half, ok := to.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
