package mcp

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"
)

// A Pool keeps connections while they are used. An empty pool has no goroutine.
type Pool struct {
	limits limits // may be changed before the first use

	life    context.Context
	end     context.CancelCauseFunc
	closing sync.WaitGroup // counts connections and clients until they are closed

	mu     sync.Mutex
	conns  map[connKey]*conn
	idle   list.List // of *conn, the longest unused first
	closed bool
}

// limits bound what a Pool waits for and holds.
type limits struct {
	connect     time.Duration // to connect; for List, to connect and list
	call        time.Duration
	idle        time.Duration // before an unused connection is closed
	connections int
}

var defaultLimits = limits{connect: 10 * time.Second, call: 10 * time.Minute, idle: 5 * time.Minute, connections: 4096}

// A connKey includes the URL, since a session may reuse a name for another server.
type connKey struct{ key, url string }

// A poolEntry is what the pool knows of a connection, guarded by the pool's lock.
type poolEntry struct {
	key   connKey
	users int
	idle  *list.Element
	timer *time.Timer
}

// NewPool returns an empty pool with the default limits.
func NewPool() *Pool {
	life, end := context.WithCancelCause(context.Background())
	return &Pool{limits: defaultLimits, life: life, end: end, conns: map[connKey]*conn{}}
}

// Close ends every connection. Calls still under way fail after a short grace.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for p.idle.Len() > 0 {
		p.remove(p.idle.Front().Value.(*conn))
	}
	p.mu.Unlock()

	grace := time.AfterFunc(graceTimeout, func() { p.end(errClosed) })
	defer grace.Stop()
	p.closing.Wait()
	p.end(errClosed)
}

// acquire returns the connection for s, which the caller must release.
func (p *Pool) acquire(s Server) (*conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, &Error{Message: errClosed.Error()}
	}
	key := connKey{s.Key, s.URL}
	c := p.conns[key]
	if c == nil {
		var err error
		if c, err = p.add(key); err != nil {
			return nil, err
		}
	}
	p.markBusy(c)
	c.users++
	c.server.Store(&s)
	return c, nil
}

func (p *Pool) add(key connKey) (*conn, error) {
	c, err := newConn(p, key)
	if err != nil {
		return nil, err
	}
	if len(p.conns) >= p.limits.connections {
		if p.idle.Len() == 0 {
			return nil, &Error{Message: fmt.Sprintf("all %d MCP connections are in use; try again later", len(p.conns))}
		}
		p.remove(p.idle.Front().Value.(*conn))
	}
	p.conns[key] = c
	p.closing.Add(1)
	return c, nil
}

func (p *Pool) release(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.users--
	if c.users > 0 {
		return
	}
	if p.closed {
		p.remove(c)
		return
	}
	since := p.idle.PushBack(c)
	c.idle = since
	c.timer = time.AfterFunc(p.limits.idle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if c.idle == since {
			p.remove(c)
		}
	})
}

func (p *Pool) markBusy(c *conn) {
	if c.idle != nil {
		p.idle.Remove(c.idle)
		c.timer.Stop()
		c.idle = nil
	}
}

// remove closes a connection that has no users.
func (p *Pool) remove(c *conn) {
	p.markBusy(c)
	delete(p.conns, c.key)
	c.retire(c.client)
	p.closing.Done()
}
