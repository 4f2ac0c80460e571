package mcp

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/egress/vault"
)

const (
	maxRedirects = 5
	maxErrorBody = 1 << 20

	jsonType   = "application/json"
	streamType = "text/event-stream"
)

// do makes an HTTP request with the server's token, and follows its redirects. It
// returns a response that is not a success as a [*statusError]. It also reports
// whether the server may have acted on the request, which an error does not rule out.
func (c *conn) do(ctx context.Context, method, address string, header http.Header, body []byte) (_ *http.Response, sent bool, _ error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, false, errNotMCP
	}
	req.Header = header
	t := &tokenTransport{conn: c}
	resp, err := (&http.Client{Transport: t, CheckRedirect: checkRedirect}).Do(req)
	return resp, t.sent, err
}

// openStream asks the server's URL for a stream of events.
func (c *conn) openStream(ctx context.Context, header http.Header) (io.ReadCloser, error) {
	header.Set("Accept", streamType)
	resp, _, err := c.do(ctx, http.MethodGet, c.key.url, header, nil)
	if err != nil {
		return nil, err
	}
	if mediaType(resp) != streamType {
		resp.Body.Close()
		return nil, errNotMCP
	}
	return resp.Body, nil
}

// A tokenTransport carries one request and its redirects.
type tokenTransport struct {
	conn *conn
	sent bool // the server may have acted on one of those requests
}

// RoundTrip sends req with the current token, and after a 401 with a new one.
func (t *tokenTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.conn.url.Scheme == "https" && req.URL.Scheme != "https" {
		return nil, errDowngrade
	}
	server := t.conn.server.Load()
	if server.Bearer == nil || !t.atServerOrigin(req) {
		return t.send(req, server.Transport, vault.Bearer{})
	}
	bearer, err := server.Bearer(req.Context(), "")
	if err != nil {
		return nil, &bearerError{err: err}
	}
	resp, err := t.send(req, server.Transport, bearer)
	if bearer.Token == "" || !isUnauthorized(err) {
		return resp, err
	}
	fresh, refreshErr := server.Bearer(req.Context(), bearer.Token)
	if refreshErr != nil {
		return nil, &bearerError{refreshErr, err}
	}
	if fresh.Token == "" || fresh.Token == bearer.Token {
		return nil, err
	}
	return t.send(req, server.Transport, fresh)
}

// atServerOrigin reports whether req, and every redirect before it, is at the server's origin.
func (t *tokenTransport) atServerOrigin(req *http.Request) bool {
	for ; origin(req.URL) == origin(t.conn.url); req = req.Response.Request {
		if req.Response == nil {
			return true
		}
	}
	return false
}

func origin(u *url.URL) [3]string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return [3]string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port)}
}

// send makes one HTTP request, and notes whether the server may have acted on it.
func (t *tokenTransport) send(req *http.Request, transport http.RoundTripper, bearer vault.Bearer) (*http.Response, error) {
	out, body := t.outgoing(req, bearer)
	resp, err := transport.RoundTrip(out)
	if err != nil {
		wasRead := body.seal()
		t.sent = wasRead || t.sent
		return nil, &networkError{err}
	}
	t.sent = t.sent || !notActedOn(resp.StatusCode)
	resp.Request = req
	if resp.StatusCode/100 == 2 || isRedirect(resp) {
		return resp, nil
	}
	defer resp.Body.Close()
	status := &statusError{
		code: resp.StatusCode, contentType: resp.Header.Get("Content-Type"),
		token: bearer.Token != "", otherOrigin: !t.atServerOrigin(req),
	}
	// A part of a body could end in a part of a secret, so the body is kept whole or not at
	// all.
	status.body, err = readAll(resp.Body, maxErrorBody)
	status.bodyLost = err != nil
	return nil, status
}

func (t *tokenTransport) outgoing(req *http.Request, bearer vault.Bearer) (*http.Request, *bodyGate) {
	ctx := req.Context()
	if bearer.Token != "" {
		ctx = egress.WithCredential(ctx, bearer.CredentialID)
	}
	out := req.Clone(ctx)
	out.Header.Del("Referer") // a server's URL may hold a key
	if bearer.Token != "" {
		t.conn.remember(bearer.Token)
		out.Header.Set("Authorization", "Bearer "+bearer.Token)
	}
	body := &bodyGate{}
	if req.ContentLength > 0 {
		// net/http calls this again only for a request that the server did not take up.
		out.GetBody = func() (io.ReadCloser, error) {
			r, err := req.GetBody()
			return gatedBody{r, body}, err
		}
		out.Body, _ = out.GetBody() // the body is in memory
	}
	return out, body
}

// notActedOn reports whether a status says that the server did not act on the request.
func notActedOn(code int) bool {
	switch code {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect, http.StatusBadRequest,
		http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed,
		http.StatusNotAcceptable, http.StatusProxyAuthRequired, http.StatusGone, http.StatusRequestEntityTooLarge,
		http.StatusUnsupportedMediaType, http.StatusMisdirectedRequest, http.StatusTooManyRequests:
		return true
	}
	return false
}

// isRedirect reports whether resp is a redirect that keeps the request as it is.
func isRedirect(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther:
		if resp.Request.Method != http.MethodGet {
			return false
		}
	default:
		return false
	}
	_, err := resp.Location()
	return err == nil
}

func checkRedirect(_ *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errRedirects
	}
	return nil
}

func mediaType(resp *http.Response) string {
	name, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return name
}

func readAll(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	switch {
	case err != nil:
		return nil, &networkError{err}
	case len(data) > limit:
		return nil, errTooLarge
	}
	return data, nil
}

// A bodyGate knows whether any of a request's body has been read for sending.
type bodyGate struct{ state atomic.Int32 }

const (
	untouched = iota
	opened
	sealed
)

// seal reports whether the body was read. If it was not, seal blocks all later reads, since a
// transport may still be trying to send it.
func (g *bodyGate) seal() bool { return !g.state.CompareAndSwap(untouched, sealed) }

type gatedBody struct {
	io.ReadCloser
	gate *bodyGate
}

func (g gatedBody) Read(p []byte) (int, error) {
	g.gate.state.CompareAndSwap(untouched, opened)
	if g.gate.state.Load() == sealed {
		return 0, io.ErrClosedPipe
	}
	return g.ReadCloser.Read(p)
}
