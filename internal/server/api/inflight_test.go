package api

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeful/wakeful/internal/quota/fair"
)

// A pipeServer serves one bounded route over connections with no buffers, under a fake clock.
type pipeServer struct {
	t     *testing.T
	conns chan net.Conn
}

func (p pipeServer) Accept() (net.Conn, error) {
	if conn, open := <-p.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipeServer) Close() error {
	close(p.conns)
	return nil
}

func (pipeServer) Addr() net.Addr { return new(net.TCPAddr) }

func servePipes(t *testing.T, limits *inFlight, pattern string, h handler) pipeServer {
	p := pipeServer{t, make(chan net.Conn)}
	bounded := limits.bound(pattern, h)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := bounded(w, &request{Request: r, tenant: r.Header.Get("Workspace")})
		if err != nil {
			new(api).fail(w, r, err)
		}
	})}
	server.ConnContext = ConnContext
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(p) }()
	t.Cleanup(func() { server.Close() })
	return p
}

// begin sends a request that announces a length, with only the given part of its body.
func (p pipeServer) begin(method, tenant string, length int, body []byte) net.Conn {
	client, server := net.Pipe()
	p.t.Cleanup(func() { client.Close() })
	p.conns <- server
	go fmt.Fprintf(client, "%s / HTTP/1.1\r\nHost: a\r\nWorkspace: %s\r\nContent-Length: %d\r\n\r\n%s", method, tenant, length, body)
	synctest.Wait()
	return client
}

// finish reads a reply, which must have a status and take a time.
func (p pipeServer) finish(conn net.Conn, status int, after time.Duration) error {
	p.t.Helper()
	began := time.Now()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return err
	}
	if took := time.Since(began); resp.StatusCode != status || took != after {
		p.t.Errorf("got %d after %v, want %d after %v", resp.StatusCode, took, status, after)
	}
	return nil
}

func (p pipeServer) expect(conn net.Conn, status int, after time.Duration) {
	p.t.Helper()
	if err := p.finish(conn, status, after); err != nil {
		p.t.Error(err)
	}
}

func TestSilentImportsBlockNoOtherWorkspace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := servePipes(t, newInFlight(), "POST /wakeful/v1/sessions/import", func(w http.ResponseWriter, r *request) error {
			_, err := io.Copy(io.Discard, paced{w, r})
			return err
		})
		var silent []net.Conn
		for range importsPerTenant {
			silent = append(silent, p.begin("POST", "silent", 100, nil))
		}
		p.expect(p.begin("POST", "other", 1, []byte("x")), http.StatusOK, 0)

		// Several tenants can take all places, but not keep them.
		for range maxImports - importsPerTenant {
			p.begin("POST", "silent too", 100, nil)
		}
		p.expect(p.begin("POST", "other", 1, []byte("x")), http.StatusOK, fair.StallLimit)
		p.expect(silent[0], http.StatusTooManyRequests, 0)
	})
}

func TestAnImportThatGetsNoPlaceIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := servePipes(t, newInFlight(), "POST /wakeful/v1/sessions/import", func(_ http.ResponseWriter, r *request) error {
			<-r.Context().Done() // as if it were at work
			return nil
		})
		for range importsPerTenant {
			p.begin("POST", "busy", 0, nil)
		}
		p.expect(p.begin("POST", "busy", 0, nil), http.StatusTooManyRequests, importWait)
	})
}

func TestAStalledReplyYieldsOnlyToOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := newInFlight()
		limits.reads.Share = 2 * uncounted
		p := servePipes(t, limits, "GET /list", read(func(*request, *query) ([]byte, error) { return make([]byte, 2*uncounted), nil }))
		patient := p.begin("GET", "a", 0, nil)
		time.Sleep(time.Minute)
		p.expect(p.begin("GET", "b", 0, nil), http.StatusOK, 0)
		p.expect(patient, http.StatusOK, 0)

		stalled := p.begin("GET", "a", 0, nil)
		p.expect(p.begin("GET", "a", 0, nil), http.StatusOK, fair.StallLimit)
		if p.finish(stalled, http.StatusOK, 0) == nil {
			t.Error("the stalled reply was kept")
		}
	})
}

// A stallingConn reads nothing more after some bytes, like that of a process which was suspended.
type stallingConn struct {
	net.Conn
	left int
	done <-chan struct{}
}

func (c *stallingConn) Read(data []byte) (int, error) {
	if c.left <= 0 {
		<-c.done
		return 0, io.EOF
	}
	n, err := c.Conn.Read(data)
	c.left -= n
	return n, err
}

func TestAStalledHTTP2ConnectionYields(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := newInFlight()
		limits.reads.Share = 2 * uncounted
		p := servePipes(t, limits, "GET /list", read(func(*request, *query) ([]byte, error) { return make([]byte, 2*uncounted), nil }))
		transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			p.conns <- server
			return &stallingConn{client, 4096, t.Context().Done()}, nil
		}}
		transport.Protocols.SetUnencryptedHTTP2(true)
		req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://a/", nil)
		req.Header.Set("Workspace", "a")
		resp, err := transport.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()

		next := p.begin("GET", "a", 0, nil)
		_ = next.SetReadDeadline(time.Now().Add(time.Minute))
		p.expect(next, http.StatusOK, fair.StallLimit+resetLimit)
	})
}

func TestAStalledBodyYieldsToOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := newInFlight()
		limits.bodies.Share = 2 * uncounted
		p := servePipes(t, limits, "POST /change", func(w http.ResponseWriter, r *request) error {
			_, err := readBody(w, r)
			return err
		})
		large := make([]byte, 2*uncounted)
		stalled := p.begin("POST", "a", len(large)+1, large)
		p.expect(p.begin("POST", "a", 2, []byte("{}")), http.StatusOK, 0)
		p.expect(p.begin("POST", "b", len(large), large), http.StatusOK, 0)
		p.expect(p.begin("POST", "a", len(large), large), http.StatusOK, fair.StallLimit)
		p.expect(stalled, http.StatusTooManyRequests, 0)
	})
}
