package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/wire"
)

const (
	// pollEvery bounds how long a lost notification delays a stream.
	pollEvery = 2 * time.Second

	maxPayload     = 7800 // PostgreSQL takes under 8,000 bytes, with the header
	maxPreviewText = 1000 // which JSON can make six times as long
	maxUnsent      = 4 << 20
)

// A relayMessage is what one node sends to the others. Everything except previews can also
// be read from the database.
type relayMessage struct {
	Notice
	Topic   string        `json:",omitempty"` // what is subscribed to
	Seq     int64         `json:",omitempty"`
	Deleted bool          `json:",omitempty"`
	Preview *wire.Preview `json:",omitempty"`
	Watch   bool          `json:",omitempty"` // the sender wants the topic's previews
}

// A relay carries a feed between nodes. It notifies after commits and in batches, because a
// NOTIFY within a transaction would serialize all commits.
type relay struct {
	store   *Store
	channel string
	db      *sql.DB // one connection, so that the pool's queue delays nothing
	peers   atomic.Int64

	ready       chan struct{}
	stop        context.CancelFunc
	workers     sync.WaitGroup
	lastPayload map[string]int64 // the number of the last payload from each process, by its life

	mu      sync.Mutex
	unsent  []string // payloads, less their headers
	sent    int64    // how many payloads came before those, including dropped ones
	watched map[string]time.Time
}

func (r *relay) start() {
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	r.workers.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-r.ready:
			case <-ctx.Done():
			}
			r.flush()
		}
	})
	r.workers.Go(func() {
		for pause(ctx, pollEvery) {
			r.poll(ctx)
		}
	})
	r.send(relayMessage{}) // the others send nothing while they think that they are alone
}

func (r *relay) close() error {
	if r.stop != nil {
		r.stop()
		r.workers.Wait()
		r.flush()
	}
	return r.db.Close()
}

// setPeers records the number of peers at a heartbeat.
func (r *relay) setPeers(peers int64) {
	if r.peers.Swap(peers) > peers {
		r.store.notify(Notice{Sweep: true})
	}
}

func (r *relay) send(n relayMessage) {
	if r.peers.Load() == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if n.Preview == nil {
		r.queue(n)
	} else if _, wanted := r.watched[n.Topic]; wanted {
		for i, part := range splitText(n.Preview.Text, maxPreviewText) {
			preview := *n.Preview
			if i > 0 {
				preview.Skipped = 0
			}
			preview.Text = part
			r.queue(relayMessage{Topic: n.Topic, Preview: &preview})
		}
	}
}

// splitText returns at least one part, and cuts no character.
func splitText(text string, limit int) (parts []string) {
	for len(text) > limit {
		end := limit
		for end > limit-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		parts = append(parts, text[:end])
		text = text[end:]
	}
	return append(parts, text)
}

// queue needs r.mu held.
func (r *relay) queue(n relayMessage) {
	line := "\n" + string(wire.JSON(n))
	last := len(r.unsent) - 1
	switch {
	case len(line) > maxPayload: // only an id that names nothing is so long
	case last >= 0 && len(r.unsent[last])+len(line) <= maxPayload:
		r.unsent[last] += line
	case len(r.unsent)*maxPayload > maxUnsent:
		r.sent += int64(len(r.unsent))
		r.unsent = []string{line}
	default:
		r.unsent = append(r.unsent, line)
	}
	select {
	case r.ready <- struct{}{}:
	default:
	}
}

// flush sends the queued payloads. It never retries, because the other nodes see the gap in
// the numbers.
func (r *relay) flush() {
	r.mu.Lock()
	payloads := r.unsent
	r.unsent = nil
	for i := range payloads {
		r.sent++
		payloads[i] = fmt.Sprint(r.store.node.life, " ", r.sent, payloads[i])
	}
	r.mu.Unlock()
	if len(payloads) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), pollEvery)
		defer cancel()
		_, _ = r.db.ExecContext(ctx, `SELECT pg_notify($1, payload) FROM unnest($2::text[]) payload`, r.channel, payloads)
	}
}

// receive handles a payload from another node. Calls do not overlap.
func (r *relay) receive(payload string) {
	header, lines, _ := strings.Cut(payload, "\n")
	var life string
	var number int64
	if _, err := fmt.Sscan(header, &life, &number); err != nil || life == r.store.node.life {
		return
	}
	r.peers.CompareAndSwap(0, 1)
	if len(r.lastPayload) > 10_000 {
		clear(r.lastPayload)
	}
	if r.lastPayload[life]+1 != number {
		r.resync()
	}
	r.lastPayload[life] = number
	for line := range strings.Lines(lines) {
		var n relayMessage
		err := json.Unmarshal([]byte(line), &n)
		switch {
		case err != nil:
		case n.Watch:
			r.mu.Lock()
			r.watched[n.Topic] = time.Now()
			r.mu.Unlock()
		case n.Topic != "":
			r.store.deliver(n.Topic, Update{Seq: n.Seq, Preview: n.Preview, Deleted: n.Deleted})
		case n.Notice != Notice{}:
			n.Remote = true
			r.store.notify(n.Notice)
		}
	}
}

// resync tells subscribers and listeners to read the database, after notifications were
// lost.
func (r *relay) resync() {
	for topic := range r.store.topics() {
		r.store.deliver(topic, Update{Gap: true})
	}
	r.store.notify(Notice{Sweep: true})
}

// poll tells this node's subscribers the position of their sessions' logs, and tells the
// other nodes which previews this node still wants.
func (r *relay) poll(ctx context.Context) {
	r.mu.Lock()
	maps.DeleteFunc(r.watched, func(_ string, at time.Time) bool { return time.Since(at) > 5*pollEvery })
	r.mu.Unlock()

	topics := r.store.topics()
	maps.DeleteFunc(topics, func(id string, _ bool) bool { return !strings.HasPrefix(id, "sesn_") || !namePattern.MatchString(id) })
	for id, previews := range topics {
		if previews {
			r.send(relayMessage{Topic: id, Watch: true})
		}
	}
	if len(topics) == 0 {
		return
	}
	err := r.store.View(ctx, "").each(`SELECT id, seq FROM sessions WHERE id = ANY($1)`, []any{slices.Collect(maps.Keys(topics))}, func(rows *sql.Rows) error {
		var id string
		var u Update
		err := rows.Scan(&id, &u.Seq)
		delete(topics, id)
		r.store.deliver(id, u)
		return err
	})
	for id := range topics {
		if err == nil {
			r.store.deliver(id, Update{Deleted: true})
		}
	}
}
