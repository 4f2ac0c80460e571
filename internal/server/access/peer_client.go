package access

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/wakeful/wakeful/internal/format/framed"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
)

// handshakeLimit covers connecting to a peer, and saying what for.
const handshakeLimit = 5 * time.Second

// peerKeepAlive ends the streams of a node that has vanished within about half a minute.
var peerKeepAlive = net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4}

// openThrough opens a stream through the node that has the sandbox.
func (d *Dialer) openThrough(ctx context.Context, peer store.Peer, to target) (net.Conn, error) {
	conn, reply, err := d.askPeer(ctx, peer, to)
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		d.Log.Warn("cannot reach the node that has a sandbox; if it is running, check its --peer-listen and --peer-address",
			"node", peer.ID, "address", peer.Address, "error", err)
		return nil, refusal.TooMany("the node that has the sandbox cannot be reached; try again, and if that lasts see this server's log")
	}
	if err := reply.err(); err != nil {
		conn.Close()
		return nil, err
	}
	return framed.Over(conn), nil
}

func (d *Dialer) askPeer(ctx context.Context, peer store.Peer, to target) (_ net.Conn, reply answer, err error) {
	dialer := tls.Dialer{
		NetDialer: &net.Dialer{Timeout: handshakeLimit, KeepAliveConfig: peerKeepAlive},
		Config: d.identity.tlsConfig(func(key string) error {
			if key != peer.Key {
				return errUnknownKey
			}
			return nil
		}),
	}
	dialed, err := dialer.DialContext(ctx, "tcp", peer.Address)
	if err != nil {
		return nil, reply, err
	}
	conn := peerConn{dialed.(*tls.Conn)}
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	err = writeMessage(conn, to)
	if err == nil {
		err = readMessage(conn, &reply) // which may wait for the sandbox to start
	}
	if !stopWatching() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, reply, err
	}
	return conn, reply, nil
}

// A peerConn closes without TLS's farewell, which can block. The frames say whether a stream was complete.
type peerConn struct{ *tls.Conn }

func (c peerConn) Close() error { return c.NetConn().Close() }
