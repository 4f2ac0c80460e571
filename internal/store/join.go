package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// joinLimit is how long a node waits for another to finish starting.
const joinLimit = 10 * time.Minute

// join migrates the database, registers this node, and calls prepare. Nodes join one at a
// time.
func (e *postgres) join(ctx context.Context, copying bool, prepare func() error) error {
	conn, err := e.pool.Conn(ctx)
	if err != nil {
		return postgresFault(ctx, err)
	}
	defer conn.Close()
	var encoding string
	var schema sql.NullString
	var number uint32
	err = conn.QueryRowContext(ctx, `SELECT current_setting('server_encoding'), current_schema(),
		coalesce((SELECT oid FROM pg_namespace WHERE nspname = current_schema()), 0)::bigint`).Scan(&encoding, &schema, &number)
	switch {
	case err != nil:
		return postgresFault(ctx, err)
	case encoding != "UTF8":
		return fmt.Errorf("its encoding is %s; create one with ENCODING 'UTF8'", encoding)
	case !schema.Valid:
		return errors.New("no schema on its search_path exists; create one")
	}
	e.member.relay.channel = fmt.Sprint("wakeful_", number)

	for locked, deadline := false, time.Now().Add(joinLimit); ; pause(ctx, 50*time.Millisecond) {
		if err := conn.QueryRowContext(ctx, `SELECT pg_try_advisory_lock(hashtext(current_schema()), 0)`).Scan(&locked); err != nil {
			return postgresFault(ctx, err)
		} else if locked {
			break
		} else if time.Now().After(deadline) {
			return fmt.Errorf("another server has been starting on it for %v; stop that one", joinLimit)
		}
	}
	defer func() { _, _ = conn.ExecContext(ctx, `SELECT pg_advisory_unlock_all()`) }() // or else the connection's end does it

	if err := e.migrate(ctx, copying); err != nil {
		return postgresFault(ctx, err)
	}
	n := e.member.node
	_, err = remote{conn}.exec(ctx, `INSERT INTO nodes (id, life, brains, seen_at, alive_until) VALUES ($1, $2, $3, {now}, {now} + $4)
		ON CONFLICT (id) DO UPDATE SET life = $2, brains = $3, seen_at = excluded.seen_at, alive_until = excluded.alive_until`,
		n.id, n.life, n.brains, leaseTerm.Microseconds())
	if err == nil {
		err = e.member.start(ctx)
	}
	if err != nil {
		return err
	}
	e.member.relay.start()
	return prepare()
}

func (e *postgres) migrate(ctx context.Context, copying bool) error {
	var hasNodes, halfCopied, others bool
	err := e.pool.QueryRowContext(ctx, `SELECT `+hasTable("nodes")+`, `+hasTable(copyMarker)).Scan(&hasNodes, &halfCopied)
	if err == nil && hasNodes {
		query := postgresDialect.macros.Replace(`SELECT EXISTS (SELECT FROM nodes WHERE id <> $1 AND ` + running + `)`)
		err = e.pool.QueryRowContext(ctx, query, e.member.id).Scan(&others)
	}
	if err != nil {
		return err
	}
	if halfCopied && !copying {
		return errors.New("a `wakeful migrate` to it has not finished; run that again")
	}
	m, err := migrator(ctx, e.pool, postgresDialect)
	if err != nil {
		return err
	}
	if pending, err := m.HasPending(ctx); err != nil || !pending {
		return err
	} else if others {
		return errors.New("this version of Wakeful must migrate it, and older nodes are running; stop them first")
	}
	if _, err = m.Up(ctx); err == nil {
		_, err = e.pool.ExecContext(ctx, dismissOthers, e.member.id)
	}
	return err
}

func hasTable(name string) string {
	return `EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = '` + name + `')`
}
