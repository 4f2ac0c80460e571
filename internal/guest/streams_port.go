package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/format/framed"
)

// ServicePort connects to a TCP port on the sandbox's loopback. Its parameters are a
// [PortParams], and its stream is in the format of package framed.
const ServicePort = "port"

// PortParams are the parameters of [ServicePort].
type PortParams struct {
	Port uint16 `json:"port"`
}

// portDialLimit is reached only if a server's backlog is full.
const portDialLimit = 10 * time.Second

func init() { streamServices[ServicePort] = (*daemon).openPort }

func (d *daemon) openPort(params json.RawMessage) (func(net.Conn), error) {
	var want PortParams
	if err := json.Unmarshal(params, &want); err != nil {
		return nil, err
	}
	// Whoever holds a preview's token must not get the use of the session's secrets.
	proxy, _ := d.proxy.forwarder.open() // if it cannot listen, there is nothing to guard
	if proxy == fmt.Sprint("127.0.0.1:", want.Port) {
		return nil, fmt.Errorf("port %d is the sandbox's outbound proxy; name the port of a server that a command has started", want.Port)
	}
	conn, err := dialLoopback(want.Port)
	if err != nil {
		return nil, err
	}
	return func(stream net.Conn) { joinPort(conn, stream) }, nil
}

// dialLoopback tries both families, because a server that listens on "localhost" may have either.
func dialLoopback(port uint16) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: portDialLimit}
	dialer.SetMultipathTCP(false)
	conn, err := dialer.Dial("tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String())
	if errors.Is(err, syscall.ECONNREFUSED) {
		conn, err = dialer.Dial("tcp", netip.AddrPortFrom(netip.IPv6Loopback(), port).String())
		if err != nil {
			return nil, fmt.Errorf("nothing listens on port %d in the sandbox; start the server there, on localhost or on all addresses", port)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the server on port %d in the sandbox takes no connection: %w", port, err)
	}
	return conn.(*net.TCPConn), nil
}

func joinPort(conn *net.TCPConn, stream net.Conn) {
	defer conn.Close()
	if err := framed.Over(stream).Join(conn); err == nil {
		return
	}
	_ = conn.SetLinger(0) // an upload that is cut short must not look complete
	go func() {
		_, _ = io.Copy(io.Discard, stream) // or the server's writes would wait until it closes
	}()
}
