package api

import (
	"crypto/tls"
	"net"
	"testing"
	"time"
)

// What the kernel has queued must drain before a write returns, which is all that shows a client's progress.
func TestTheKernelQueuesLittleForAClient(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	ConnContext(t.Context(), tls.Server(conn, nil))
	page := make([]byte, maxPageBytes)
	_ = conn.SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
	if queued, _ := conn.Write(page); queued > 1<<20 {
		t.Errorf("%d bytes were queued for a client that has read nothing", queued)
	}
}
