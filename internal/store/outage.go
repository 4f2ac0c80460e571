package store

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// ErrUnavailable matches every [Outage].
var ErrUnavailable = errors.New("storage is unavailable")

// An Outage is a fault of the storage and not of the request, so a retry may work.
type Outage struct {
	Cause string // fit for any client: it names no host, path or user
	err   error
}

// The causes of outages.
const (
	diskFull    = "the database's disk is full"
	diskFailing = "the database's disk cannot be written; it may be full, read-only or failing"
	unreachable = "the database cannot be reached"
	overloaded  = "the database is too busy"
	readOnly    = "the database is read-only"
	replaced    = "another Wakeful server has taken this one's place"
)

func (o *Outage) Error() string { return o.Cause + ": " + o.err.Error() }

// Is matches [ErrUnavailable]. The driver's error stays hidden, since a caller
// would take its io.EOF or its deadline for one of its own.
func (*Outage) Is(target error) bool { return target == ErrUnavailable }

// Logged reports that the store logs an outage itself, so that its callers need not.
func (*Outage) Logged() bool { return true }

// health remembers an outage until a write succeeds. It logs the outage at most once a
// minute, so that the callers who meet it need not.
type health struct {
	log *slog.Logger

	mu       sync.Mutex
	failing  bool
	logged   bool // the current outage has been logged
	loggedAt time.Time

	// Every ping from steadySince to pingedAt has succeeded, and none was late.
	steadySince, pingedAt time.Time
}

// latePing is the gap between pings that shows that this node was frozen or cut off. The usual one is 2 s.
const latePing = 6 * time.Second

func (h *health) pinged() {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now().Round(0) // the monotonic clock stands still while a machine sleeps
	if h.steadySince.IsZero() || now.Sub(h.pingedAt) > latePing {
		h.steadySince = now
	}
	h.pingedAt = now
}

// steadyFor returns how long this node has been running with its database in reach.
func (h *health) steadyFor() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.steadySince.IsZero() || time.Since(h.pingedAt) > latePing {
		return 0
	}
	return max(time.Since(h.steadySince), 0)
}

// note returns err, and records it if it is an outage.
func (h *health) note(err error) error {
	if !errors.Is(err, ErrUnavailable) {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failing = true
	h.steadySince = time.Time{}
	if time.Since(h.loggedAt) >= time.Minute {
		h.logged = true
		h.loggedAt = time.Now()
		h.log.Error("storage is unavailable; work resumes when it is back", "error", err)
	}
	return err
}

func (h *health) isFailing() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failing
}

func (h *health) recovered() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.logged {
		h.log.Info("storage is back")
		h.loggedAt = time.Time{} // log the next outage at once
	}
	h.failing = false
	h.logged = false
}

// Ping reports whether the database answers and, if it has had an outage,
// whether it takes writes again.
func (s *Store) Ping(ctx context.Context) error {
	if !s.health.isFailing() {
		var one int
		err := s.View(ctx, "").row(`SELECT 1`).scan(&one)
		if err == nil {
			s.health.pinged()
		}
		return err
	}
	// A full disk still serves reads, and writes that need no room.
	err := s.Write(ctx, "", func(tx *Tx) error {
		const key = "probe"
		if err := tx.advisoryLock(s.dialect.lock, "receipt", key); err != nil {
			return err
		}
		if err := tx.PutReceipt(key, Receipt{SubjectID: key, Reply: []byte(strings.Repeat(".", 64<<10))}); err != nil {
			return err
		}
		return tx.dropReceipts(key)
	})
	if err == nil {
		s.health.recovered()
	}
	return err
}

// Patiently retries fn during an outage, until ctx ends. It is for work that is safe to
// repeat, and whose failure would harm a turn.
func Patiently(ctx context.Context, fn func() error) error {
	for {
		err := fn()
		if !errors.Is(err, ErrUnavailable) || !pause(ctx, 500*time.Millisecond) {
			return err
		}
	}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// writeRetrying is [Store.Write], retried during an outage as by [Patiently].
func (s *Store) writeRetrying(ctx context.Context, tenant string, fn func(*Tx) error) error {
	return Patiently(ctx, func() error { return s.Write(ctx, tenant, fn) })
}
