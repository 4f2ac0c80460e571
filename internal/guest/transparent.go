package guest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"

	"github.com/wakeful/wakeful/internal/guest/tun"
)

// A transparent serves the programs that ignore the proxy's variables. It answers their DNS
// queries, and turns each of their connections into a CONNECT request to the proxy. So the
// server treats them like any other, and trusts nothing that is done here.
type transparent struct {
	forwarder *forwarder
	resolver  tun.Resolver
}

// serveTransparent serves a TUN device for as long as the guest runs.
func serveTransparent(device *os.File, f *forwarder) error {
	t := &transparent{forwarder: f}
	t.resolver.Hostname, _ = os.Hostname() // without it, that name is resolved like any other
	queries, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(tun.ResolverAddress(), 0)))
	if err != nil {
		return err
	}
	var plain net.ListenConfig
	plain.SetMultipathTCP(false)
	listener, err := plain.Listen(context.Background(), "tcp4", ":0")
	if err != nil {
		return errors.Join(err, queries.Close())
	}
	ports := tun.Ports{TCP: uint16(listener.Addr().(*net.TCPAddr).Port), DNS: uint16(queries.LocalAddr().(*net.UDPAddr).Port)}
	go routePackets(device, ports)
	go t.answerQueries(queries)
	go serveEach(listener, t.connect)
	return nil
}

func routePackets(device *os.File, ports tun.Ports) {
	buffer := make([]byte, tun.MTU)
	for {
		n, err := device.Read(buffer)
		if err != nil {
			return
		}
		if packet := ports.Route(buffer[:n]); packet != nil {
			_, _ = device.Write(packet) // a packet that is lost is sent again
		}
	}
}

func (t *transparent) answerQueries(conn *net.UDPConn) {
	buffer := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		if reply := t.resolver.Answer(buffer[:n]); reply != nil {
			_, _ = conn.WriteToUDPAddrPort(reply, from) // likewise
		}
	}
}

// connect blocks only until the connection has its stream, as [serveEach] requires.
func (t *transparent) connect(conn *net.TCPConn) {
	target, ok := t.targetOf(conn)
	if !ok {
		reset(conn)
		return
	}
	stream := t.forwarder.stream()
	go func() {
		status, err := openTunnel(stream, target)
		if err != nil || !bytes.HasPrefix(status, []byte("HTTP/1.1 200 ")) {
			t.forwarder.refusals.note(target, status)
			stream.Close()
			reset(conn)
			return
		}
		relay(conn, stream, stream)
	}()
}

// targetOf returns the host and port that a command has asked for.
func (t *transparent) targetOf(conn *net.TCPConn) (target string, ok bool) {
	destination, ok := tun.Destination(conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort())
	host, named := t.resolver.Name(destination.Addr())
	if !named {
		host = destination.Addr().String()
	}
	return net.JoinHostPort(host, strconv.Itoa(int(destination.Port()))), ok
}

// openTunnel returns the head of the proxy's answer. It reads no further, because the
// host's first bytes may follow at once.
func openTunnel(stream io.ReadWriter, target string) (head []byte, err error) {
	if _, err := fmt.Fprintf(stream, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target); err != nil {
		return nil, err
	}
	var next [1]byte
	for !bytes.HasSuffix(head, []byte("\r\n\r\n")) {
		if _, err := io.ReadFull(stream, next[:]); err != nil {
			return nil, err
		}
		head = append(head, next[0])
	}
	return head, nil
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // or else it is closed in the usual way
	conn.Close()
}
