package mcp

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wakeful/wakeful/internal/egress/redact"
)

const (
	maxTokens        = 256 // remembered for each connection
	tokenPlaceholder = "[redacted]"
)

// A conn is one session's connection to one server. It outlives its clients.
type conn struct {
	poolEntry
	pool    *Pool
	url     *url.URL
	server  atomic.Pointer[Server]
	dialing chan struct{} // a lock that a waiter can give up on

	mu     sync.Mutex
	client *client
	tokens []string // the tokens that were sent, the latest last
}

func newConn(p *Pool, key connKey) (*conn, error) {
	u, err := url.Parse(key.url)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, &Error{Message: "the server's URL must be an http or https address"}
	}
	return &conn{poolEntry: poolEntry{key: key}, pool: p, url: u, dialing: make(chan struct{}, 1)}, nil
}

// connect returns a client, and whether it was open already. The caller must
// call its users.Done.
func (c *conn) connect(ctx context.Context) (cl *client, kept bool, err error) {
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	cl = c.current()
	if cl != nil {
		if cl.alive() {
			return cl, true, nil
		}
		c.retire(cl)
		cl.users.Done()
	}
	if cl, err = c.dial(ctx); err != nil {
		return nil, false, err
	}
	cl.users.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.client = cl
	return cl, false, nil
}

func (c *conn) current() *client {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		c.client.users.Add(1)
	}
	return c.client
}

// dial tries streamable HTTP, and the older transport if the server refuses it.
func (c *conn) dial(ctx context.Context) (*client, error) {
	cl, err := c.open(ctx, false)
	if status, ok := errors.AsType[*statusError](err); !ok || !status.isBadRequest() {
		return cl, err
	}
	cl, sseErr := c.open(ctx, true)
	if handshake, ok := errors.AsType[*handshakeError](sseErr); ok && !handshake.reached && !isAuth(sseErr) {
		return nil, err // there is no stream either, so the first answer says more
	}
	return cl, sseErr
}

// retire stops handing out cl, and closes it once its current users are done.
func (c *conn) retire(cl *client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cl != nil && cl == c.client {
		c.client = nil
		c.pool.closing.Go(cl.close)
	}
}

// remember notes a token before it is sent, since the server may echo it later.
func (c *conn) remember(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tokens = append(slices.DeleteFunc(c.tokens, func(t string) bool { return t == token }), token)
	c.tokens = c.tokens[max(len(c.tokens)-maxTokens, 0):]
}

// scrubber returns a scrubber for the secrets of s, the secrets of the connection's latest
// caller, and every token sent so far.
func (c *conn) scrubber(s Server) scrubber {
	secrets := map[string]string{}
	c.mu.Lock()
	for _, token := range c.tokens {
		secrets[token] = tokenPlaceholder
	}
	c.mu.Unlock()
	maps.Copy(secrets, c.server.Load().Secrets)
	maps.Copy(secrets, s.Secrets)
	return scrubber{redact.Secrets(secrets)}
}
