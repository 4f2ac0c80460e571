package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	maxConnections = 16
	maxDeadlocks   = 10 // that one write may meet

	// answerLimit is the timeout for one connection that has gone silent. The heartbeat
	// notices far sooner if the whole database has.
	answerLimit = 70 * time.Second
)

// postgres is the engine on a PostgreSQL server. Each write is a transaction
// of its own, because the server groups their fsyncs itself.
type postgres struct {
	pool   *sql.DB
	member *membership
}

// openPostgres gives a store its engine, which must be closed also after an error.
func (s *Store) openPostgres(ctx context.Context, c Config, prepare func() error) error {
	config, err := parseDatabase(c.Database)
	if err != nil {
		return err
	}
	if s.node.id, err = nodeID(c.Dir); err != nil {
		return err
	}
	poolConfig := setAfterConnect(config, nil)
	e := &postgres{pool: stdlib.OpenDB(*poolConfig)}
	e.pool.SetMaxOpenConns(maxConnections)
	e.pool.SetMaxIdleConns(maxConnections)
	s.relay = &relay{store: s, db: stdlib.OpenDB(*poolConfig), ready: make(chan struct{}, 1), lastPayload: map[string]int64{}, watched: map[string]time.Time{}}
	e.member = &membership{node: s.node, config: setAfterConnect(config, heartbeatSettings), relay: s.relay, onReconnect: func() {
		// The connections from before an outage may lead nowhere.
		e.pool.SetMaxIdleConns(0)
		e.pool.SetMaxIdleConns(maxConnections)
	}}
	s.engine = e
	s.dialect = postgresDialect
	err = e.join(ctx, c.copying, func() error {
		s.member = e.member
		return prepare()
	})
	if err != nil && s.member == nil {
		return fmt.Errorf("opening the database %q on %s: %w", config.Database, config.Host, err)
	}
	return err
}

func (e *postgres) close() error {
	err := errors.Join(e.member.relay.close(), e.pool.Close())
	e.member.close()
	return err
}

func (e *postgres) writeUnzeroed(ctx context.Context, w *write) error { return e.write(ctx, w) }

// scrub leaves deleted rows to the server's own vacuum.
func (*postgres) scrub(context.Context, bool) (bool, error) { return true, nil }

// admit cannot see the server's disk.
func (*postgres) admit(int64) error { return nil }

func (*postgres) afterRemoval(context.Context) error { return nil }

var errSilent = &Outage{unreachable, fmt.Errorf("no answer in %v", answerLimit)}

// limit returns a context that also ends when the database is found to be away.
func (e *postgres) limit(ctx context.Context) (context.Context, func()) {
	ctx, release := e.member.bind(ctx)
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit, errSilent)
	return ctx, func() { cancel(); release() }
}

func (e *postgres) each(ctx context.Context, query string, args []any, fn func(*sql.Rows) error) error {
	ctx, release := e.limit(ctx)
	defer release()
	return remote{e.pool}.each(ctx, query, args, fn)
}

func (e *postgres) write(ctx context.Context, w *write) error {
	for deadlocks := 0; ctx.Err() == nil; deadlocks++ {
		// A caller that cancels during the commit must not keep others from being notified.
		err := e.attempt(context.WithoutCancel(ctx), w)
		if err == nil {
			w.notify()
		}
		if sqlState(err) != deadlockDetected || deadlocks == maxDeadlocks {
			return err
		}
	}
	return ctx.Err()
}

func (e *postgres) attempt(ctx context.Context, w *write) error {
	ctx, release := e.limit(ctx)
	defer release()
	// At this level, what is read after taking a lock is current.
	tx, err := e.pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return postgresFault(ctx, err)
	}
	if err := w.run(ctx, remote{tx}); err != nil {
		_ = tx.Rollback() // if this fails, the end of the connection rolls back
		return err
	}
	return postgresFault(ctx, tx.Commit())
}

// remote runs SQL on the pool or in a transaction. The driver prepares each
// query once per connection.
type remote struct {
	on interface {
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	}
}

func (r remote) each(ctx context.Context, query string, args []any, fn func(*sql.Rows) error) error {
	rows, err := r.on.QueryContext(ctx, postgresDialect.macros.Replace(query), args...)
	if err == nil {
		err = scanAll(rows, fn)
	}
	return postgresFault(ctx, err)
}

func (r remote) exec(ctx context.Context, query string, args ...any) (int64, error) {
	changed, err := rowsChanged(r.on.ExecContext(ctx, postgresDialect.macros.Replace(query), args...))
	return changed, postgresFault(ctx, err)
}

const (
	deadlockDetected = "40P01"
	lockNotAvailable = "55P03"
)

// outageStates maps SQLSTATEs and their classes to causes. The first match counts.
var outageStates = []struct{ prefix, cause string }{
	{"53100", diskFull},
	{"58", diskFailing},
	{"25006", readOnly},
	{"53", overloaded}, {"40", overloaded}, {lockNotAvailable, overloaded},
	{"57014", overloaded}, {"25P03", overloaded}, // timeouts
	{"57", unreachable}, {"08", unreachable},
}

func sqlState(err error) string {
	if outage, ok := errors.AsType[*Outage](err); ok {
		err = outage.err
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// postgresFault wraps an error in an [Outage] if the statement did not cause it.
func postgresFault(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, state := range outageStates {
		if strings.HasPrefix(sqlState(err), state.prefix) {
			return &Outage{state.cause, err}
		}
	}
	_, network := errors.AsType[net.Error](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	if network || connecting || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, pgconn.ErrConnClosed) {
		return &Outage{unreachable, err}
	}
	return err
}
