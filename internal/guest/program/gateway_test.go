package program

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// patience only turns a hang into a failure.
const patience = time.Minute

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A testGateway has a test in the place of the server.
type testGateway struct {
	*gateway
	t     *testing.T
	after int64
}

func newTestGateway(t *testing.T, timeouts timeouts) *testGateway {
	g, err := openGateway("127.0.0.1", timeouts)
	check(t, err)
	t.Cleanup(g.close)
	return &testGateway{gateway: g, t: t}
}

type caller struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

// send opens a connection and writes to it, with the key in the place of KEY.
func (g *testGateway) send(text string) caller {
	conn, err := net.Dial("tcp", g.listener.Addr().String())
	check(g.t, err)
	g.t.Cleanup(func() { conn.Close() })
	check(g.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, strings.ReplaceAll(text, "KEY", g.key))
	check(g.t, err)
	return caller{conn, g.t, bufio.NewReader(conn)}
}

func (g *testGateway) post(path, body string) caller {
	return g.send(fmt.Sprintf("POST %s HTTP/1.1\r\nX-Api-Key: KEY\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body))
}

// take logs the next item, which must be the only one.
func (g *testGateway) take() Item {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	defer cancel()
	items, err := g.journal.next(ctx, g.after)
	check(g.t, err)
	if len(items) != 1 || items[0].Seq != g.after+1 {
		g.t.Fatalf("after item %d came %+v", g.after, items)
	}
	check(g.t, items[0].Check())
	g.after++
	check(g.t, g.journal.acknowledge(g.after))
	return items[0]
}

// awaitEntries waits until the journal has n entries, and numbers none.
func (g *testGateway) awaitEntries(n int) {
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	defer cancel()
	g.journal.mu.Lock()
	defer g.journal.mu.Unlock()
	for len(g.journal.entries) != n {
		check(g.t, g.journal.wait(ctx))
	}
}

// read returns the next response, and its body as far as it came.
func (c caller) read() (status int, header http.Header, body string, err error) {
	c.t.Helper()
	response, err := http.ReadResponse(c.replies, nil)
	check(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, response.Header, string(text), err
}

func TestRequestsBecomeItems(t *testing.T) {
	t.Parallel()
	g := newTestGateway(t, defaultTimeouts)
	for _, text := range []string{
		"POST /v1/messages?beta=true HTTP/1.1\r\nx-api-key: KEY\r\nContent-Length: 5\r\n\r\nhello",
		"POST /v1/messages HTTP/1.1\r\nX-Api-Key: other\r\nAuthorization: bearer KEY\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nA: b\r\n\r\n",
		"POST /v1/messages HTTP/1.1\r\nAuthorization: Bearer KEY\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n",
	} {
		c := g.send(text)
		if strings.Contains(text, "Expect") {
			if status, _, _, _ := c.read(); status != http.StatusContinue {
				t.Fatalf("Expect got %d", status)
			}
			fmt.Fprint(c, "hello")
		}
		item := g.take()
		if want := (Request{Method: "POST", Path: "/v1/messages", Body: "hello"}); item.Request == nil || *item.Request != want {
			t.Fatalf("%q became %+v", text, item.Request)
		}
		g.journal.respond(Response{To: item.Seq, Status: 429, ContentType: "text/plain", Body: "later"})
		status, header, body, err := c.read()
		if err != nil || status != 429 || body != "later" || header.Get("Content-Type") != "text/plain" || header.Get("X-Should-Retry") != "false" {
			t.Errorf("got %d, %v, %q, %v", status, header, body, err)
		}
		c.Close() // which must withdraw nothing
	}
}

func TestTheGatewayAnswersBadRequestsItself(t *testing.T) {
	t.Parallel()
	g := newTestGateway(t, defaultTimeouts)
	const post = "POST /v1/messages HTTP/1.1\r\nX-Api-Key: KEY\r\n"
	const inChunks = post + "Transfer-Encoding: chunked\r\n\r\n"
	for text, want := range map[string]int{
		"POST /mcp HTTP/1.1\r\n\r\n": 401,
		"POST /mcp HTTP/1.1\r\nX-Api-Key: KEYx\r\nContent-Length: 1000000\r\n\r\n" + strings.Repeat("x", 1000000): 401,
		"POST /mcp HTTP/1.1\r\nAuthorization: Basic KEY\r\n\r\n":                                                  401,
		"GET /v1/models HTTP/1.1\r\nX-Api-Key: KEY\r\n\r\n":                                                       404,
		"GET /mcp HTTP/1.1\r\nX-Api-Key: KEY\r\n\r\n":                                                             405,
		"DELETE /mcp/files HTTP/1.1\r\nX-Api-Key: KEY\r\n\r\n":                                                    405,
		"hello\r\n\r\n":          400,
		"PRI * HTTP/2.0\r\n\r\n": 505,
		"POST /" + strings.Repeat("x", maxPath) + " HTTP/1.1\r\n\r\n":     400,
		post + "no colon\r\n\r\n":                                         400,
		post + "A: " + strings.Repeat("x", 2*maxHead):                     431,
		post + "Content-Length: -1\r\n\r\n":                               400,
		post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n":  400,
		post + "Content-Length: 33554433\r\nExpect: 100-continue\r\n\r\n": 413,
		post + "Content-Encoding: zstd\r\n\r\n":                           415,
		post + "Content-Length: 1\r\n\r\n\xff":                            400,
		inChunks + "1\r\nx\r\n2000000\r\n":                                413,
		inChunks + "1\r\nxx\r\n":                                          400,
		inChunks + "z\r\n":                                                400,
	} {
		status, header, body, err := g.send(text).read()
		if err != nil || status != want || header.Get("X-Should-Retry") != "false" || !strings.Contains(body, "Wakeful gateway: ") {
			t.Errorf("%.120q got %d, %q, %v; want %d", text, status, body, err, want)
		}
	}
	g.post("/first", "")
	if item := g.take(); item.Request.Path != "/first" {
		t.Errorf("the journal got %+v", item.Request)
	}
}

func TestTheGatewayLimitsWhatCallersHold(t *testing.T) {
	t.Parallel()
	const announce = "POST /a HTTP/1.1\r\nX-Api-Key: KEY\r\nContent-Length: %d\r\n\r\n"
	t.Run("time", func(t *testing.T) {
		hasty := defaultTimeouts
		hasty.body = time.Millisecond
		if status, _, _, _ := newTestGateway(t, hasty).send(fmt.Sprintf(announce, 1)).read(); status != http.StatusRequestTimeout {
			t.Errorf("a late body got %d", status)
		}
		hasty.head = time.Millisecond
		if _, err := newTestGateway(t, hasty).send("").replies.ReadByte(); err != io.EOF {
			t.Errorf("a silent caller got %v", err)
		}
	})
	t.Run("connections", func(t *testing.T) {
		g := newTestGateway(t, defaultTimeouts)
		for range maxConnections {
			g.send("")
		}
		if status, _, _, _ := g.send("").read(); status != http.StatusServiceUnavailable {
			t.Errorf("one too many got %d", status)
		}
	})
	t.Run("bytes", func(t *testing.T) {
		g := newTestGateway(t, defaultTimeouts)
		statuses := make(chan string, 3)
		for range cap(statuses) {
			c := g.send(fmt.Sprintf(announce, MaxItem))
			go func() {
				line, _ := c.replies.ReadString('\n')
				statuses <- line
			}()
		}
		if line := <-statuses; !strings.Contains(line, " 503 ") {
			t.Errorf("three of the largest bodies at once got %q", line)
		}
	})
}

func TestACallerThatHangsUpIsWithdrawn(t *testing.T) {
	t.Parallel()
	g := newTestGateway(t, defaultTimeouts)
	unseen := g.post("/unseen", "")
	g.awaitEntries(1)
	unseen.Close()
	g.awaitEntries(0)

	seen := g.post("/seen", "")
	request := g.take()
	seen.Close()
	if item := g.take(); request.Request.Path != "/seen" || item.Withdrawn != request.Seq {
		t.Errorf("%+v was followed by %+v", request, item)
	}
	g.journal.respond(Response{To: request.Seq, Status: 200}) // too late, and harmless
}

func TestAStreamIsKeptAlive(t *testing.T) {
	t.Parallel()
	hasty := defaultTimeouts
	hasty.beginStream = time.Millisecond
	hasty.keepAlive = time.Millisecond
	g := newTestGateway(t, hasty)
	const ping = "event: ping\ndata: {\"type\":\"ping\"}\n\n"
	for _, tc := range []struct {
		path, keepAlive string
		response        Response
		want            string
	}{
		{"/v1/messages", ping, Response{Status: 200, Body: "reply", StreamError: "failure"}, "reply"},
		{"/v1/responses", ping, Response{Status: 500, Body: "reply", StreamError: "failure"}, "failure"},
		{"/v1/chat/completions", ": ping\n\n", Response{Status: 500, Body: "reply"}, ""},
	} {
		c := g.post(tc.path, `{"stream": true}`)
		tc.response.To = g.take().Seq
		response, err := http.ReadResponse(c.replies, nil)
		check(t, err)
		early := make([]byte, 2*len(tc.keepAlive))
		_, err = io.ReadFull(response.Body, early)
		check(t, err)
		g.journal.respond(tc.response)
		late, err := io.ReadAll(response.Body)
		response.Body.Close()

		got := strings.ReplaceAll(string(early)+string(late), tc.keepAlive, "")
		isStream := response.StatusCode == http.StatusOK && response.Header.Get("Content-Type") == "text/event-stream"
		if wantCut := tc.want == ""; !isStream || got != tc.want || (err != nil) != wantCut {
			t.Errorf("%s got %d, %v, %q, %v", tc.path, response.StatusCode, response.Header, got, err)
		}
	}
	for _, request := range []Request{{Path: "/mcp", Body: `{"stream":true}`}, {Path: "/v1/messages", Body: `{"a":{"stream":true}}`}} {
		if keepAliveFor(request) != "" {
			t.Errorf("%+v would get a stream", request)
		}
	}
}

// Whatever both accept, the gateway must read as net/http does.
func FuzzReadRequest(f *testing.F) {
	f.Add("POST /v1/messages?a=b HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}")
	f.Add("POST /mcp HTTP/1.1\nTransfer-Encoding: chunked\n\n1;a\r\n{\r\n01 \r\n}\r\n0\r\nA: b\r\n\r\n")
	f.Add("GET / HTTP/1.1\r\nA: b\r\n c\r\n\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		r := bufio.NewReader(strings.NewReader(text))
		h, err := readHead(r)
		if err != nil {
			return
		}
		length, err := h.bodyLength()
		if err != nil {
			return
		}
		var reserved int64
		body, err := readBody(r, length, func(size int64) error {
			reserved += size
			return nil
		})
		if err != nil {
			return
		}
		check(t, Item{Seq: 1, Request: &Request{Method: "POST", Path: h.path, Body: body}}.Check())
		if reserved != int64(len(body)) {
			t.Errorf("%d bytes were reserved for a body of %d", reserved, len(body))
		}
		theirs, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
		if err != nil {
			return
		}
		theirBody, err := io.ReadAll(theirs.Body)
		theirPath, _, _ := strings.Cut(theirs.RequestURI, "?")
		if err == nil && (string(theirBody) != body || theirs.Method != h.method || theirPath != h.path) {
			t.Errorf("got %s %s %q; net/http got %s %s %q", h.method, h.path, body, theirs.Method, theirPath, theirBody)
		}
	})
}
