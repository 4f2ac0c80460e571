package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/wakeful/wakeful/internal/egress/redact"
)

var errProxyLogin = errors.New("the server's upstream proxy wants another login: its operator should check HTTPS_PROXY and HTTP_PROXY")

// dialProxy skips the guard, because the operator chose the address.
func (g *Gateway) dialProxy(ctx context.Context, proxy *url.URL) (net.Conn, error) {
	address := proxy.Host
	if proxy.Port() == "" {
		address = net.JoinHostPort(proxy.Hostname(), strconv.Itoa(defaultPorts[proxy.Scheme]))
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := g.config.Dial(ctx, "tcp", address)
	if err == nil && proxy.Scheme == "https" {
		secure := tls.Client(conn, &tls.Config{ServerName: proxy.Hostname(), RootCAs: g.config.Roots})
		conn = secure
		err = secure.HandshakeContext(ctx)
		if err != nil {
			conn.Close()
		}
	}
	if err != nil {
		return nil, &failure{fmt.Errorf("the server's upstream proxy cannot be reached: %w", err)}
	}
	return conn, nil
}

// dialThrough opens a tunnel through an upstream proxy.
func (g *Gateway) dialThrough(ctx context.Context, proxy *url.URL, t target) (net.Conn, error) {
	conn, err := g.dialProxy(ctx, proxy)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	early, err := requestTunnel(conn, proxy, t)
	if !stop() {
		err = fmt.Errorf("the server's upstream proxy did not answer: %w", ctx.Err())
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &prefixedConn{conn, early}, nil
}

// requestTunnel returns what it read past the proxy's answer. Its errors quote
// nothing from that answer, which may repeat the password.
func requestTunnel(conn net.Conn, proxy *url.URL, t target) ([]byte, error) {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: t.String()}, Host: t.String(), Header: http.Header{}}
	if proxy.User != nil {
		req.Header.Set("Proxy-Authorization", "Basic "+proxyLogin(proxy))
	}
	if err := req.Write(conn); err != nil {
		return nil, fmt.Errorf("the server's upstream proxy hung up: %w", err)
	}
	r := bufio.NewReader(io.LimitReader(conn, maxHeader))
	resp, err := http.ReadResponse(r, req) //nolint:bodyclose // the body is the tunnel
	switch {
	case err != nil:
		return nil, errors.New("the server's upstream proxy gave no HTTP answer")
	case resp.StatusCode == http.StatusProxyAuthRequired:
		return nil, errProxyLogin
	case resp.StatusCode/100 != 2:
		return nil, fmt.Errorf("the server's upstream proxy answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return r.Peek(r.Buffered())
}

// sendThrough hands plain HTTP to an upstream proxy, whose error pages may quote the request
// with its login. An error page is buffered and redacted whole. If it were streamed, the bytes
// held back would show a hostile host how much of its guess is right.
func sendThrough(transport *http.Transport, proxy *url.URL, req *http.Request) (*http.Response, error) {
	req.Host = req.URL.Host // the proxy goes where this says
	if proxy.User != nil {
		limitEncodings(req.Header)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusProxyAuthRequired {
		resp.Body.Close()
		return nil, &failure{errProxyLogin}
	}
	if proxy.User == nil {
		return resp, nil
	}
	redactions := map[string]string{proxyLogin(proxy): "[redacted]"}
	if password, _ := proxy.User.Password(); password != "" {
		redactions[password] = "[redacted]"
	}
	redactor := redact.Secrets(redactions)
	resp.Header = redactHeader(resp.Header, redactor, redactions)
	if resp.StatusCode < http.StatusBadRequest || resp.Body == http.NoBody {
		return resp, nil
	}

	defer resp.Body.Close()
	body, err := decode(resp)
	if err != nil {
		return nil, err
	}
	page, err := io.ReadAll(io.LimitReader(redactor.Reader(body), maxBuffered))
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(page))
	resp.ContentLength = int64(len(page))
	resp.Header.Set("Content-Length", strconv.Itoa(len(page)))
	return resp, nil
}

func proxyLogin(proxy *url.URL) string {
	password, _ := proxy.User.Password()
	return base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
}
