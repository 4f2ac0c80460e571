package duplex

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
)

// A pipeListener accepts connections in memory, so that a test's clock can run ahead.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	conn, open := <-l
	if !open {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (pipeListener) Close() error   { return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func socketPair(t *testing.T) (client, server *Socket) {
	ours, theirs := net.Pipe()
	listener := make(pipeListener, 1)
	listener <- theirs
	close(listener)
	accepted := make(chan *Socket)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if ws, err := websocket.Accept(w, r, nil); err == nil {
				accepted <- Over(ws)
			}
		}))
	}()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return ours, nil }}
	ws, _, err := websocket.Dial(t.Context(), "ws://pipe", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}}) //nolint:bodyclose // the library does
	if err != nil {
		t.Fatal(err)
	}
	client = Over(ws)
	server = <-accepted
	t.Cleanup(func() {
		ours.Close()
		client.Close()
		server.Close()
	})
	return client, server
}

func TestAStreamOutlastsSilenceAndAStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := socketPair(t)
		sent := strings.Repeat("x", 1<<20)
		go func() { // any failure shows in what the client reads
			request, _ := io.ReadAll(server)
			_, _ = server.Write(request)
			_ = server.CloseWrite()
		}()
		time.Sleep(4*keepAliveInterval + time.Second)
		if err := pass(client, strings.NewReader(sent)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(4 * keepAliveInterval)
		reply, err := io.ReadAll(client)
		if err != nil || string(reply) != sent {
			t.Fatalf("got %d bytes, and %v", len(reply), err)
		}
	})
}

func TestAStreamThatIsCutDoesNotLookComplete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := socketPair(t)
		go server.Abort(strings.Repeat("é", 100))
		if _, err := io.ReadAll(client); err == nil || err.Error() != strings.Repeat("é", 61) {
			t.Fatal("the reader got", err)
		}
	})
}
