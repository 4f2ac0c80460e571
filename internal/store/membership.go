package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	heartbeat      = time.Second
	heartbeatLimit = 5 * time.Second
	reconnectEvery = 250 * time.Millisecond

	// leaseTerm is how long after a heartbeat the other nodes leave a node's work alone. The
	// node itself relies on only leaseTerm minus leaseMargin.
	leaseTerm, leaseMargin = 6 * time.Second, time.Second

	// outageGrace is how long the first node back from an outage waits for the others.
	outageGrace = 2 * time.Second
)

// heartbeatSettings hold for the connection of the heartbeat.
var heartbeatSettings = map[string]string{
	// A frozen listener would keep PostgreSQL from freeing any notification.
	"idle_session_timeout": "10s",
	"tcp_user_timeout":     "10s",
	// A slow disk must not look like a dead node. The margin covers what a crash loses.
	"synchronous_commit": "off",
}

// A membership keeps this node registered among the nodes of a PostgreSQL database. It has
// one connection, which receives the other nodes' notifications and sends the heartbeat. The
// heartbeat renews the node's leases and detects outages of the database.
type membership struct {
	node
	config      *pgx.ConnConfig
	relay       *relay
	onReconnect func() // is called after each outage

	// connected ends, with an [Outage] as its cause, when the connection is lost.
	connected atomic.Pointer[context.Context]
	tenure    atomic.Pointer[tenure]
	left      atomic.Bool
	localAddr atomic.Pointer[net.TCPAddr]

	stop    context.CancelFunc
	stopped chan struct{}
}

// A tenure is a period during which no other node can have declared this node dead.
type tenure struct{ since, until, lastBeat time.Time }

// covers reports whether a lease that this node held at a time must still be its own.
func (m *membership) covers(at time.Time) bool {
	t := m.tenure.Load()
	return !at.Before(t.since) && time.Now().Before(t.until)
}

// start keeps the connection up until close. The node must have its row.
func (m *membership) start(ctx context.Context) error {
	m.tenure.Store(&tenure{lastBeat: time.Now()})
	conn, err := m.connect(ctx)
	if err != nil {
		return err
	}
	ctx, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	m.stopped = make(chan struct{})
	lose := m.renew()
	go func() {
		defer close(m.stopped)
		for conn != nil {
			lose(m.watch(ctx, conn))
			conn = m.reconnect(ctx)
			if conn != nil {
				m.onReconnect()
				lose = m.renew()
				m.relay.resync()
			}
		}
	}()
	return nil
}

func (m *membership) close() {
	if m.stop != nil {
		m.stop()
		<-m.stopped
	}
}

// renew replaces m.connected with a new context, and returns its cancel function.
func (m *membership) renew() context.CancelCauseFunc {
	connected, lose := context.WithCancelCause(context.Background())
	m.connected.Store(&connected)
	return lose
}

// bind returns a context that also ends when the connection is lost.
func (m *membership) bind(ctx context.Context) (_ context.Context, release func()) {
	connected := *m.connected.Load()
	ctx, cancel := context.WithCancelCause(ctx)
	if connected.Err() != nil {
		cancel(context.Cause(connected))
	}
	unbind := context.AfterFunc(connected, func() { cancel(context.Cause(connected)) })
	return ctx, func() { unbind(); cancel(nil) }
}

func (m *membership) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, m.config)
	if err != nil {
		return nil, &Outage{unreachable, err}
	}
	ctx, cancel := context.WithTimeout(ctx, heartbeatLimit)
	defer cancel()
	if _, err = conn.Exec(ctx, "LISTEN "+m.relay.channel); err != nil {
		err = &Outage{unreachable, err}
	} else if err = m.beat(ctx, conn); err == nil {
		m.noteLocalAddr(conn.PgConn().Conn())
		return conn, nil
	}
	_ = conn.Close(ctx)
	return nil, err
}

// reconnect returns nil only if ctx ends first.
func (m *membership) reconnect(ctx context.Context) *pgx.Conn {
	for ctx.Err() == nil {
		conn, err := m.connect(ctx)
		if err == nil {
			return conn
		}
		m.renew()(err) // report the latest cause
		pause(ctx, reconnectEvery)
	}
	return nil
}

// watch returns why a connection has ended, having closed it.
func (m *membership) watch(ctx context.Context, conn *pgx.Conn) error {
	defer conn.Close(ctx)
	for {
		quiet, wake := context.WithTimeout(ctx, heartbeat)
		for quiet.Err() == nil {
			n, err := conn.WaitForNotification(quiet)
			if n != nil {
				m.relay.receive(n.Payload)
			} else if err != nil {
				break
			}
		}
		wake()
		if ctx.Err() != nil {
			return ErrClosed
		}
		if err := m.beat(ctx, conn); err != nil {
			return err
		}
	}
}

var errReplaced = &Outage{replaced, errors.New("the format or the vault key has changed while it was away, so restart it; " +
	"or two servers have copies of one data directory, so stop this one and delete the file named node in its copy")}

// The nodes that were alive at this node's last heartbeat may have been silent only because
// the database was down. They get a grace period before this node can declare them dead.
const (
	beatQuery = `UPDATE nodes SET seen_at = {now}, alive_until = {now} + $3 WHERE id = $1 AND life = $2
		RETURNING (SELECT count(*) FROM nodes WHERE id <> $1 AND ` + running + `)`
	graceQuery = `UPDATE nodes SET alive_until = {now} + $2 WHERE id IN ` + alive + ` AND id <> $1 AND alive_until < {now} + $2`
)

func (m *membership) beat(ctx context.Context, conn *pgx.Conn) (err error) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatLimit)
	defer cancel()
	expand := postgresDialect.macros.Replace
	t := *m.tenure.Load()
	sent := time.Now()
	if sent.Sub(t.lastBeat) > 2*heartbeat {
		_, err = conn.Exec(ctx, expand(graceQuery), m.id, outageGrace.Microseconds())
	}
	var peers int64
	if err == nil {
		err = conn.QueryRow(ctx, expand(beatQuery), m.id, m.life, leaseTerm.Microseconds()).Scan(&peers)
	}
	switch {
	case errors.Is(err, pgx.ErrNoRows) && m.left.Load():
		return nil
	case errors.Is(err, pgx.ErrNoRows):
		return errReplaced
	case err != nil:
		if outage, ok := errors.AsType[*Outage](postgresFault(context.Background(), err)); ok {
			return outage
		}
		return &Outage{unreachable, fmt.Errorf("its heartbeat failed: %w", err)}
	}
	if now := time.Now(); now.After(t.until) {
		t.since = now
	}
	m.tenure.Store(&tenure{t.since, sent.Add(leaseTerm - leaseMargin), sent})
	m.relay.setPeers(peers)
	return nil
}
