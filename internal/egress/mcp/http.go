package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/egress/vault"
)

const (
	maxRedirects = 5
	maxErrorBody = 1 << 20

	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
)

// RoundTrip carries the SDK's requests. It returns a bad response as an error,
// which fails one request where the SDK would fail the whole session.
func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	detach := context.AfterFunc(l.life, cancel)
	done := func() { detach(); cancel() }

	resp, err := l.authorized(req.WithContext(ctx))
	if err == nil {
		resp.Body = &finisher{resp.Body, done}
		if err = l.bound(req, resp); err == nil {
			return resp, nil
		}
		resp.Body.Close()
	}
	done()
	if x := exchangeOf(ctx); x != nil && req.Header.Get("Last-Event-ID") != "" {
		if status, ok := errors.AsType[*statusError](err); ok && status.code < http.StatusInternalServerError || isAuth(err) {
			x.fail(err) // the SDK would go on trying to resume the stream
		}
	}
	return nil, err
}

// authorized sends req with the current token, and after a 401 with a new one.
func (l *link) authorized(req *http.Request) (*http.Response, error) {
	if l.conn.url.Scheme == "https" && req.URL.Scheme != "https" {
		return nil, errDowngrade
	}
	server := l.conn.server.Load()
	if server.Bearer == nil || !l.atHome(req) {
		return l.send(req, server.Transport, vault.Bearer{})
	}
	bearer, err := server.Bearer(req.Context(), "")
	if err != nil {
		return nil, &bearerError{err: err}
	}
	resp, err := l.send(req, server.Transport, bearer)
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
	return l.send(req, server.Transport, fresh)
}

// atHome reports whether req, and every redirect before it, is at the server's origin.
func (l *link) atHome(req *http.Request) bool {
	for ; origin(req.URL) == origin(l.conn.url); req = req.Response.Request {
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
func (l *link) send(req *http.Request, transport http.RoundTripper, bearer vault.Bearer) (*http.Response, error) {
	out, body := l.outgoing(req, bearer)
	resp, err := transport.RoundTrip(out)
	if x := exchangeOf(req.Context()); x != nil && req.Method == http.MethodPost {
		x.sent = x.sent || err != nil && body.seal() || err == nil && !turnedAway(resp.StatusCode)
	}
	if err != nil {
		return nil, &networkError{err}
	}
	resp.Request = req
	if resp.StatusCode/100 == 2 || isRedirect(resp) {
		return resp, nil
	}
	defer resp.Body.Close()
	status := &statusError{
		code: resp.StatusCode, contentType: resp.Header.Get("Content-Type"),
		token: bearer.Token != "", session: req.Header.Get(sessionHeader) != "", elsewhere: !l.atHome(req),
	}
	// A part of a body could end in a part of a secret, so it is all or nothing.
	status.body, err = readAll(resp.Body, maxErrorBody)
	status.bodyLost = err != nil
	return nil, status
}

func (l *link) outgoing(req *http.Request, bearer vault.Bearer) (*http.Request, *gate) {
	ctx := req.Context()
	if bearer.Token != "" {
		ctx = egress.WithCredential(ctx, bearer.CredentialID)
	}
	out := req.Clone(ctx)
	out.Header.Del("Referer") // a server's URL may hold a key
	if bearer.Token != "" {
		l.conn.remember(bearer.Token)
		out.Header.Set("Authorization", "Bearer "+bearer.Token)
	}
	if version := l.version.Load(); version != nil && !l.sse {
		out.Header.Set(versionHeader, *version)
	}
	body := &gate{}
	if req.GetBody != nil {
		// net/http calls this again only for a request that the server did not take up.
		out.GetBody = func() (io.ReadCloser, error) {
			r, err := req.GetBody()
			return gated{r, body}, err
		}
		out.Body, _ = out.GetBody() // the SDK's bodies are in memory
	}
	return out, body
}

// turnedAway reports whether a status says that the request was not acted on.
func turnedAway(code int) bool {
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

// bound limits and checks a body that the SDK is going to read.
func (l *link) bound(req *http.Request, resp *http.Response) error {
	x := exchangeOf(req.Context())
	if x == nil || isRedirect(resp) || req.Method == http.MethodDelete || l.sse && req.Method == http.MethodPost {
		return nil
	}
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if mediaType == "text/event-stream" {
		resp.Body = newEvents(resp.Body, x)
		return nil
	}
	if mediaType != "application/json" || req.Method != http.MethodPost {
		return errNotMCP
	}
	data, err := readAll(resp.Body, maxMessage)
	if err != nil {
		return err
	}
	if x.answerIn(data) == nil {
		return errNotMCP
	}
	resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(data))
	return nil
}
