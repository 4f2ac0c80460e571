//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// The ports of testdata/devserver.
const webPort, echoPort = 3000, 3001

var devServerProgram = sync.OnceValues(func() ([]byte, error) {
	path := filepath.Join(filepath.Dir(binary), "devserver")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "./testdata/devserver")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, out)
	}
	return os.ReadFile(path)
})

// startDevServer runs testdata/devserver in the sandbox. It gets there as a mounted file,
// which works on every provider.
func (s *session) startDevServer() *session {
	s.t.Helper()
	program, err := devServerProgram()
	must(s.t, err)
	s.rig.post(s.path+"/resources", mounted(s.rig.upload("devserver", string(program)), "devserver"))
	contains(s.t, s.operate("main", `cp /mnt/session/uploads/devserver /tmp && chmod +x /tmp/devserver
		/tmp/devserver >/tmp/said 2>&1 & until [ -s /tmp/said ]; do sleep 0.01; done; cat /tmp/said`), "listening")
	return s
}

func (s *session) previews() string { return "/wakeful/v1/sessions/" + s.id + "/previews" }

// A preview is a client of a preview's URL, which reaches its host name at one node.
type preview struct {
	t                      *testing.T
	id, url, origin, token string
	http                   *http.Client
}

// preview has a key make a preview of the main hand, and reaches it at that key's node.
func (s *session) preview(by *rig, body obj) *preview {
	s.t.Helper()
	made := by.post(s.hands()+"/main/previews", body)
	link, err := url.Parse(made.Get("url").Str)
	must(s.t, err)
	p := &preview{t: s.t, id: made.Get("id").Str, url: link.String(), origin: link.Scheme + "://" + link.Host, token: link.Query().Get("wakeful_token")}
	return p.at(by)
}

func (p *preview) at(node *rig) *preview {
	there := *p
	there.http = &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(node.url, "http://"))
		}},
	}
	return &there
}

func (p *preview) cookie() string {
	if strings.HasPrefix(p.origin, "https:") {
		return "__Host-wakeful_preview=" + p.token
	}
	return "wakeful_preview=" + p.token
}

// open sends a GET with the preview's cookie, and with headers that may replace it.
func (p *preview) open(path string, headers ...string) *http.Response {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	p.t.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.origin+path, nil)
	must(p.t, err)
	req.Header.Set("Cookie", p.cookie())
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := p.http.Do(req)
	must(p.t, err)
	return resp
}

// get is open for a reply that must have a status.
func (p *preview) get(status int, path string, headers ...string) (http.Header, string) {
	p.t.Helper()
	resp := p.open(path, headers...)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(p.t, err)
	equal(p.t, fmt.Sprintf("the status of %s with %q, which says %q", path, headers, body), resp.StatusCode, status)
	return resp.Header, string(body)
}

// socket returns a WebSocket that has been seen to work.
func (p *preview) socket() net.Conn {
	p.t.Helper()
	options := &websocket.DialOptions{HTTPClient: p.http, HTTPHeader: http.Header{"Cookie": {p.cookie()}, "Origin": {p.origin}}}
	ws, _, err := websocket.Dial(p.t.Context(), p.origin+"/socket", options) //nolint:bodyclose // the library does
	must(p.t, err)
	p.t.Cleanup(func() { _ = ws.CloseNow() })
	conn := websocket.NetConn(p.t.Context(), ws, websocket.MessageText)
	echoes(p.t, conn)
	return conn
}

func echoes(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(conn, "ping")
	must(t, err)
	heard := make([]byte, 4)
	_, err = io.ReadFull(conn, heard)
	must(t, err)
	equal(t, "the echo", string(heard), "ping")
}

// isCut waits for a connection to fail, which neither a clean end nor the tests' patience counts as.
func isCut(t *testing.T, conn io.Reader) {
	t.Helper()
	began := time.Now()
	if _, err := io.Copy(io.Discard, conn); err == nil || time.Since(began) > patience/2 {
		t.Fatalf("the connection was not cut: %v, after %v", err, time.Since(began))
	}
}

// A forwarding is a run of `wakeful sessions forward`.
type forwarding struct {
	*process
	address string
}

// forward has a key forward a free local port to the main hand, through that key's node.
func (s *session) forward(by *rig, port int) forwarding {
	s.t.Helper()
	env := []string{"HOME=" + s.t.TempDir(), "WAKEFUL_URL=" + by.url, "WAKEFUL_API_KEY=" + by.key}
	return forwardingOf(launch(s.t, binary, env, []string{"sessions", "forward", s.id, fmt.Sprint("0:", port)}))
}

func forwardingOf(p *process) forwarding {
	p.t.Helper()
	p.await("of the sandbox.")
	return forwarding{p, regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(p.stdout.String())}
}

func (f forwarding) dial() *net.TCPConn {
	f.t.Helper()
	conn, err := f.tryDial()
	must(f.t, err)
	return conn
}

// tryDial is for a connection that may be reset before the dial has returned.
func (f forwarding) tryDial() (*net.TCPConn, error) {
	conn, err := net.Dial("tcp", f.address)
	if err != nil {
		return nil, err
	}
	f.t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn), conn.SetDeadline(time.Now().Add(patience))
}

// exchange sends text, half-closes, and reads to the end.
func (f forwarding) exchange(text string) (string, error) {
	f.t.Helper()
	conn, err := f.tryDial()
	if err != nil {
		return "", err
	}
	if _, err := io.WriteString(conn, text); err != nil {
		return "", err
	}
	if err := conn.CloseWrite(); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(conn)
	return string(reply), err
}

// isReachable checks HTTP, WebSockets and plain TCP to the dev server, through one node.
func (s *session) isReachable(node *rig) {
	s.t.Helper()
	p := s.preview(node, obj{"port": webPort})
	_, heard := p.get(http.StatusOK, "/page")
	contains(s.t, heard, "GET /page ")
	p.socket().Close()

	large := strings.Repeat("0123456789abcdef", 1<<16) // more than the link's window
	reply, err := s.forward(node, echoPort).exchange(large)
	must(s.t, err)
	equal(s.t, "that the echo is whole", reply == large, true)
}
