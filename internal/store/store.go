// Package store holds all of Wakeful's SQL, written once for SQLite and
// PostgreSQL. A write is durable before it returns or anyone hears of it, and
// it takes effect whole or not at all.
//
// The API and the brains never call each other. They meet here: in the rows,
// and in the notifications that follow a commit.
package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/wakeful/wakeful/internal/quota/disk"
	"github.com/wakeful/wakeful/internal/store/s3"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// ErrNotFound means that the tenant has no such object.
var ErrNotFound = errors.New("not found")

// DefaultTenant is the tenant that the first API key belongs to.
const DefaultTenant = "default"

// Config says where a store keeps its data.
type Config struct {
	Dir      string       // the data directory
	Database string       // a postgres:// URL; by default SQLite in Dir
	Bucket   *s3.Bucket   // for the bytes of new blobs; by default they are in the database
	Log      *slog.Logger // records when an outage begins and ends
	Quota    int64        // for a tenant with no quota of its own; by default [DefaultQuota] at most

	// Triggers run with every append. A store that has none refuses to append.
	Triggers *Triggers

	// Brains says that this node will work on sessions, so that those with a
	// sandbox here are left to it.
	Brains bool

	// Prepare, if set, is called with the open store while no other node can join.
	Prepare func(*Store) error

	copying bool // allow opening the target of an unfinished copy
}

// A Store is an open database.
type Store struct {
	Feed
	engine   engine
	dialect  *dialect
	bucket   *s3.Bucket
	triggers *Triggers
	node     node
	member   *membership // nil on SQLite
	health   health
	scrubber scrubber
	keys     keyCache
	dir      string
	lock     *os.File

	quota    int64 // zero if the operator has set none
	spare    *disk.Spare
	diskFull atomic.Bool // the state that was last logged

	bucketHealth health // only for the log: a node can do most things without its bucket
	lostObjects  lostObjects

	warnedOfSpared atomic.Bool

	blobWrites chan struct{} // a semaphore for the blob writes under way
	drafting   sync.Map      // the ids of the drafts that are open
}

// Open opens the database, creating or migrating it as needed, and owns the
// data directory until Close.
func (c Config) Open(ctx context.Context) (*Store, error) {
	lock, err := lockDir(c.Dir)
	if err != nil {
		return nil, err
	}
	s, err := c.open(ctx)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s.lock = lock
	return s, nil
}

func (c Config) open(ctx context.Context) (_ *Store, err error) {
	s := &Store{
		dir: c.Dir, bucket: c.Bucket, node: node{life: ids.New("life"), brains: c.Brains},
		health: health{log: cmp.Or(c.Log, slog.New(slog.DiscardHandler))}, blobWrites: make(chan struct{}, 2),
		triggers: c.Triggers, quota: c.Quota, spare: disk.OpenSpare(c.Dir),
	}
	s.bucketHealth.log = s.health.log.With("part", "bucket")
	prepare := func() error {
		if err := s.detectCopy(ctx); err != nil {
			return err
		}
		if c.Prepare == nil {
			return nil
		}
		return c.Prepare(s)
	}
	if c.Database != "" {
		err = s.openPostgres(ctx, c, prepare)
	} else if s.engine, err = openSQLite(ctx, c.Dir, &s.scrubber, s.spare); err == nil {
		s.dialect = sqliteDialect
		err = prepare()
	}
	if err != nil && s.engine != nil {
		err = errors.Join(err, s.Close())
	}
	return s, err
}

// Close waits for the writes under way, and gives up the database and the
// data directory.
func (s *Store) Close() error {
	err := errors.Join(s.Leave(0), s.engine.close())
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}
