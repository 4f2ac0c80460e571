package program

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxConnections = 128
	// maxArriving bounds the bodies that are being read, all together, in bytes.
	maxArriving = 2 * MaxItem
)

// timeouts are a gateway's. The wait for a response has none.
type timeouts struct {
	head, body time.Duration // for a caller to send each
	write      time.Duration // for a caller to read a response
	linger     time.Duration // for a caller to hang up after that

	beginStream time.Duration // until a caller that wants a stream gets its headers
	keepAlive   time.Duration // between keep-alives from then on
}

var defaultTimeouts = timeouts{
	head: time.Minute, body: 5 * time.Minute, write: 10 * time.Minute, linger: 2 * time.Second,
	beginStream: 30 * time.Second, keepAlive: 15 * time.Second,
}

var (
	errWrongKey = reject(401, "the key is missing or wrong; send $WAKEFUL_GATEWAY_KEY as x-api-key or as a bearer token")
	errBacklog  = reject(503, "too many large requests are waiting; send fewer at once")
	errCrowded  = reject(503, "the limit of %d open connections is reached; send fewer requests at once", maxConnections)
)

// A gateway turns the requests to its port into items of its journal.
type gateway struct {
	listener net.Listener
	key      string
	journal  *journal
	timeouts timeouts

	open        context.Context
	stop        context.CancelFunc
	serving     sync.WaitGroup
	connections atomic.Int64
	arriving    atomic.Int64
}

func openGateway(host string, timeouts timeouts) (*gateway, error) {
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // probing for it is slow
	listener, err := plain.Listen(context.Background(), "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, err
	}
	g := &gateway{listener: listener, key: "wakeful-gateway-" + rand.Text(), journal: newJournal(), timeouts: timeouts}
	g.open, g.stop = context.WithCancel(context.Background())
	g.serving.Go(g.accept)
	return g, nil
}

func (g *gateway) url() string { return "http://" + g.listener.Addr().String() }

// close hangs up on every caller, and returns once their requests are withdrawn.
func (g *gateway) close() {
	g.stop()
	g.listener.Close()
	g.serving.Wait()
}

func (g *gateway) accept() {
	for {
		conn, err := g.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // short of descriptors or memory
			time.Sleep(100 * time.Millisecond)
		case g.connections.Load() >= maxConnections:
			_ = g.write(conn, errCrowded.response().encode()) // it fits in the socket's buffer
			conn.Close()
		default:
			g.connections.Add(1)
			g.serving.Go(func() {
				defer g.connections.Add(-1)
				g.serve(conn.(*net.TCPConn))
			})
		}
	}
}

func (g *gateway) serve(conn *net.TCPConn) {
	defer conn.Close()
	stopWatching := context.AfterFunc(g.open, func() { conn.Close() })
	defer stopWatching()

	waiting, err := g.admit(conn)
	rejected, isRejected := errors.AsType[*rejection](err)
	if err != nil && !isRejected {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	hungUp := make(chan struct{})
	g.serving.Go(func() {
		defer close(hungUp)
		_, _ = io.Copy(io.Discard, conn)
	})
	if isRejected {
		_ = g.write(conn, rejected.response().encode()) // the caller may have gone
	} else {
		g.answer(conn, waiting, hungUp)
	}
	// Closing while the caller still sends would reset the connection, and could lose the response.
	_ = conn.CloseWrite()
	_ = conn.SetReadDeadline(time.Now().Add(g.timeouts.linger))
	<-hungUp
}

// A waitingRequest is one that is in the journal.
type waitingRequest struct {
	entry     *entry
	keepAlive string // empty unless the caller wants a stream
}

// admit reads a request, and adds it to the journal.
func (g *gateway) admit(conn net.Conn) (waitingRequest, error) {
	r := bufio.NewReader(conn)
	_ = conn.SetReadDeadline(time.Now().Add(g.timeouts.head))
	h, err := readHead(r)
	if err != nil {
		return waitingRequest{}, err
	}
	if err := g.check(h); err != nil {
		return waitingRequest{}, err
	}
	length, err := h.bodyLength()
	if err != nil {
		return waitingRequest{}, err
	}
	if strings.EqualFold(h.header.Get("Expect"), "100-continue") {
		_ = g.write(conn, continueHead) // or else the read fails too
	}

	var reserved int64
	defer func() { g.arriving.Add(-reserved) }()
	_ = conn.SetReadDeadline(time.Now().Add(g.timeouts.body))
	body, err := readBody(r, length, func(size int64) error {
		reserved += size
		if g.arriving.Add(size) > maxArriving {
			return errBacklog
		}
		return nil
	})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = reject(408, "the body did not arrive within %v", g.timeouts.body)
	}
	if err != nil {
		return waitingRequest{}, err
	}
	request := Request{Method: h.method, Path: h.path, Body: body}
	e := g.journal.addRequest(request)
	if e == nil {
		return waitingRequest{}, errBacklog
	}
	return waitingRequest{entry: e, keepAlive: keepAliveFor(request)}, nil
}

// check rejects what the server has no need to see.
func (g *gateway) check(h head) error {
	scheme, token, _ := strings.Cut(h.header.Get("Authorization"), " ")
	hasKey := g.isKey(h.header.Get("X-Api-Key")) || strings.EqualFold(scheme, "Bearer") && g.isKey(token)
	switch {
	case !hasKey:
		return errWrongKey
	case h.method == "POST":
		return nil
	case h.path == "/mcp" || strings.HasPrefix(h.path, "/mcp/"):
		return reject(405, "only POST is served") // which tells an MCP client that there is no event stream
	}
	return reject(404, "only POST is served")
}

func (g *gateway) isKey(given string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(g.key)) == 1
}

// keepAliveFor returns an event that a request's caller will skip, or "" if it wants no stream.
// A comment would not do, since some clients time out unless they parse an event.
func keepAliveFor(request Request) string {
	var wants struct {
		Stream bool `json:"stream"`
	}
	if !strings.HasPrefix(request.Path, "/v1/") || json.Unmarshal([]byte(request.Body), &wants) != nil || !wants.Stream {
		return ""
	}
	if request.Path == "/v1/chat/completions" {
		return ": ping\n\n" // this API's clients take every event for a part of the reply
	}
	return "event: ping\ndata: {\"type\":\"ping\"}\n\n"
}

// answer waits for a request's response, and writes it.
func (g *gateway) answer(conn net.Conn, waiting waitingRequest, hungUp <-chan struct{}) {
	defer g.journal.withdraw(waiting.entry) // which does nothing once it has a response
	var tick <-chan time.Time
	if waiting.keepAlive != "" {
		tick = time.After(g.timeouts.beginStream)
	}
	streaming := false
	for {
		select {
		case response := <-waiting.entry.response:
			_ = g.write(conn, finish(response, streaming)) // the caller may have gone
			return
		case <-hungUp:
			return
		case <-tick:
		}
		text := chunk(waiting.keepAlive)
		if !streaming {
			text = streamHead + text
		}
		if g.write(conn, text) != nil {
			return
		}
		streaming = true
		tick = time.After(g.timeouts.keepAlive)
	}
}

// finish returns what is still to be written of a response.
func finish(response Response, streaming bool) string {
	switch {
	case !streaming:
		return response.encode()
	case !response.failed():
		return chunk(response.Body) + lastChunk
	case response.StreamError != "":
		return chunk(response.StreamError) + lastChunk
	}
	return "" // a stream without its last chunk does not look complete
}

func (g *gateway) write(conn net.Conn, text string) error {
	_ = conn.SetWriteDeadline(time.Now().Add(g.timeouts.write))
	_, err := io.WriteString(conn, text)
	return err
}
