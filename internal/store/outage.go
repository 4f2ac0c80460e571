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

// An Outage is a fault of the storage and not of what was asked of it, so the
// same may work later.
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

// Logged reports that the store itself tells the log of an outage, so that its callers need not.
func (*Outage) Logged() bool { return true }

// health remembers an outage until a write is seen to work. It tells the log
// once a minute at most, so that those who meet the outage need not.
type health struct {
	log *slog.Logger

	mu      sync.Mutex
	failing bool
	told    bool // of the present outage
	toldAt  time.Time
}

// note returns err, having taken notice if it is an outage.
func (h *health) note(err error) error {
	if !errors.Is(err, ErrUnavailable) {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failing = true
	if time.Since(h.toldAt) >= time.Minute {
		h.told = true
		h.toldAt = time.Now()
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
	if h.told {
		h.log.Info("storage is back")
		h.toldAt = time.Time{} // that must not stay the last word
	}
	h.failing = false
	h.told = false
}

// Ping reports whether the database answers and, if it has had an outage,
// whether it takes writes again.
func (s *Store) Ping(ctx context.Context) error {
	if !s.health.isFailing() {
		var one int
		return s.View(ctx, "").row(`SELECT 1`).scan(&one)
	}
	// A full disk still serves reads, and writes that need no room.
	err := s.Write(ctx, "", func(tx *Tx) error {
		const key = "probe"
		if err := tx.hold(s.dialect.lock, "receipt", key); err != nil {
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

// Patiently repeats fn while it meets an outage and ctx lasts. It is for work
// that is safe to repeat, and whose failure would cost a turn something.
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

// insist is [Store.Write], done [Patiently].
func (s *Store) insist(ctx context.Context, tenant string, fn func(*Tx) error) error {
	return Patiently(ctx, func() error { return s.Write(ctx, tenant, fn) })
}
