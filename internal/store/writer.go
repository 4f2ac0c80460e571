package store

import (
	"context"
	"database/sql"
	"errors"
)

// maxGroup bounds how long the first write of a group waits for the last.
const maxGroup = 256

// The writer commits all writes that are waiting for SQLite as one group, so
// that they share an fsync. It never waits for a group to fill.
type writer struct {
	conn              *sql.Conn
	db                *statements
	queue             chan *queuedWrite
	tasks             chan func() // run between transactions
	stopping, stopped chan struct{}
}

type queuedWrite struct {
	*write
	err  error
	done chan struct{}
}

func startWriter(ctx context.Context, db *sql.DB) (*writer, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{
		conn: conn, db: &statements{on: conn}, queue: make(chan *queuedWrite), tasks: make(chan func()),
		stopping: make(chan struct{}), stopped: make(chan struct{}),
	}
	// The savepoint journal would otherwise go to a temporary file, on a disk that may be
	// full.
	if err := w.set(`temp_store = MEMORY`); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	go func() {
		defer close(w.stopped)
		defer conn.Close()
		for {
			select {
			case first := <-w.queue:
				w.commit(first)
			case task := <-w.tasks:
				task()
			case <-w.stopping:
				w.db.close()
				return
			}
		}
	}()
	return w, nil
}

func (w *writer) stop() {
	close(w.stopping)
	<-w.stopped
}

func (w *writer) write(ctx context.Context, job *write) error {
	m := &queuedWrite{write: job, done: make(chan struct{})}
	select {
	case w.queue <- m:
	case <-w.stopping:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	<-m.done
	return m.err
}

// between runs fn while no transaction is open.
func (w *writer) between(ctx context.Context, fn func() error) error {
	done := make(chan error, 1)
	select {
	case w.tasks <- func() { done <- fn() }:
		return <-done
	case <-w.stopping:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) commit(first *queuedWrite) {
	group := []*queuedWrite{first}
	err := w.do("BEGIN IMMEDIATE")
	for i := 0; err == nil && i < len(group); i++ {
		err = w.apply(group[i])
		if err == nil && len(group) < maxGroup {
			select {
			case next := <-w.queue:
				group = append(group, next)
			default:
			}
		}
	}
	if err == nil {
		err = w.do("COMMIT")
	}
	if err != nil {
		_ = w.do("ROLLBACK") // fails if the error has rolled back already
	}

	for _, m := range group {
		// Even a write's own error may depend on an earlier write of this group that is now
		// undone.
		if err != nil {
			m.err = err
		}
		if m.err == nil {
			m.notify()
		}
		close(m.done)
	}
}

// apply runs one write in a savepoint, so that its failure does not affect the others. An
// error that apply returns fails the whole group.
func (w *writer) apply(m *queuedWrite) error {
	if err := w.do("SAVEPOINT member"); err != nil {
		return err
	}
	// The transaction is shared, so no one caller may cancel it.
	m.err = m.run(context.Background(), w.db)
	if m.err != nil {
		if w.do("ROLLBACK TO member") != nil {
			return m.err // such as a full disk, which ends the transaction
		}
	}
	return w.do("RELEASE member")
}

func (w *writer) do(statement string) error {
	_, err := w.db.exec(context.Background(), statement)
	return err
}

// set runs a pragma that acts when it is compiled, and so cannot be a prepared statement.
func (w *writer) set(pragma string) error {
	_, err := w.conn.ExecContext(context.Background(), `PRAGMA `+pragma)
	return err
}
