package access

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/wakeful/wakeful/internal/format/framed"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/store"
)

// maxHandshakes bounds the connections that have yet to prove who they are. Others wait in the kernel.
const maxHandshakes = 128

// joinPeers opens this node's port, and tells the other nodes of it and of its key.
func (d *Dialer) joinPeers(ctx context.Context) (err error) {
	d.identity, err = newIdentity()
	if err != nil {
		return err
	}
	me := store.Peer{Key: d.identity.key, Temporary: d.Temporary}
	if !d.NoSandboxes {
		me.Address, err = d.listen(ctx)
		if err != nil {
			return err
		}
	}
	return d.Store.Announce(ctx, me)
}

// listen returns the address by which other nodes reach the port.
func (d *Dialer) listen(ctx context.Context) (address string, err error) {
	local := d.Store.LocalAddr()
	config := net.ListenConfig{KeepAliveConfig: peerKeepAlive}
	d.listener, err = config.Listen(ctx, "tcp", cmp.Or(d.PeerListen, netip.AddrPortFrom(local, 0).String()))
	if err != nil {
		return "", fmt.Errorf("listening for other nodes: %w; choose another address with --peer-listen", err)
	}
	bound := d.listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		return cmp.Or(d.PeerAddress, netip.AddrPortFrom(local, uint16(bound.Port)).String()), nil
	}
	return cmp.Or(d.PeerAddress, bound.String()), nil
}

func (d *Dialer) acceptPeers() {
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		conn, err := d.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // short of descriptors or memory, for now
			time.Sleep(100 * time.Millisecond)
			continue
		}
		handshakes <- struct{}{}
		d.serving.Go(func() {
			defer conn.Close()
			stopWatching := context.AfterFunc(d.ctx, func() { conn.Close() })
			defer stopWatching()
			secure, to, err := d.greetPeer(conn)
			<-handshakes
			if err == nil { // a node that is turned away logs that itself
				d.servePeer(secure, to)
			}
		})
	}
}

// greetPeer checks that a connection is from a running node, and reads what it wants.
func (d *Dialer) greetPeer(conn net.Conn) (secure *tls.Conn, to target, err error) {
	ctx, cancel := context.WithTimeout(d.ctx, handshakeLimit)
	defer cancel()
	secure = tls.Server(conn, d.identity.tlsConfig(func(key string) error {
		known, err := d.Store.IsPeerKey(ctx, key)
		if !known {
			return cmp.Or(err, errUnknownKey)
		}
		return nil
	}))
	if err := conn.SetDeadline(time.Now().Add(handshakeLimit)); err != nil {
		return nil, to, err
	}
	if err := readMessage(secure, &to); err != nil {
		return nil, to, err
	}
	return secure, to, conn.SetDeadline(time.Time{})
}

// servePeer never relays further, so a stream cannot go round in circles.
func (d *Dialer) servePeer(conn net.Conn, to target) {
	var stream *hands.Stream
	box, err := d.sandboxOf(d.ctx, to)
	if err == nil {
		stream, err = d.openHere(d.ctx, box, to)
	}
	reply, known := answerOf(err)
	if !known && d.ctx.Err() == nil {
		d.Log.Error("could not open a stream for another node", "session", to.Session, "error", err)
	}
	_ = writeMessage(conn, reply) // Join notices a broken connection
	if err != nil {
		return
	}
	defer stream.Close()
	_ = framed.Over(conn).Join(stream) // the peer sees an abort for itself
}
