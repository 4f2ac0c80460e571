package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A node is this server as the database knows it. Its id lasts across restarts, and its life
// identifies one process. On SQLite there is one node, with an empty id and no row, so a
// lease or draft of an earlier process can be taken at once.
type node struct {
	id, life string
	brains   bool
}

// nodeRetention is how long a node can be away and still learn of its strays; see [Stray].
const nodeRetention = 30 * 24 * time.Hour

// Query fragments whose $1 is this node's id. A node judges the others as of its own last
// heartbeat, so a node that has been cut off declares no other dead.
const (
	aliveNodes = `FROM nodes n, nodes me WHERE me.id = $1 AND n.alive_until > me.seen_at`
	alive      = `(SELECT n.id ` + aliveNodes + `)`
	lives      = `(SELECT n.life ` + aliveNodes + `)`
	hosts      = `(SELECT n.id ` + aliveNodes + ` AND n.brains)`

	// A node that has stopped may stay alive for a while, to keep its sandboxes.
	running = `alive_until > {now} AND life <> 'stopped'`
)

// nodeID returns the node id of a data directory, and creates one if there is none. The
// caller must own the directory.
func nodeID(dir string) (string, error) {
	path := filepath.Join(dir, "node")
	text, err := os.ReadFile(path)
	if id := strings.TrimSpace(string(text)); id != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	id := "node_" + strings.ToLower(rand.Text())
	if err := os.WriteFile(path, []byte(id+"\n"), 0o600); err != nil {
		return "", fmt.Errorf("naming this node: %w", err)
	}
	return id, nil
}

// Node returns this node's id, which is empty unless others can share the database.
func (s *Store) Node() string { return s.node.id }

// Peers returns how many other nodes are running. No node can join during [Config.Prepare].
func (s *Store) Peers() int64 {
	if s.member == nil {
		return 0
	}
	return s.member.relay.peers.Load()
}

// Leave hands this node's sessions to the other nodes. Sessions with a sandbox here wait up
// to grace for this node to return. The node's brains must have stopped.
func (s *Store) Leave(grace time.Duration) error {
	if s.member == nil || s.member.left.Swap(true) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaseTerm)
	defer cancel()
	err := s.Write(ctx, "", func(tx *Tx) error {
		tx.onCommit = append(tx.onCommit, func() { s.send(relayMessage{Notice: Notice{Sweep: true}}) })
		return tx.exec(`UPDATE nodes SET life = 'stopped', alive_until = CASE WHEN $3 THEN {now} + $4 ELSE 0 END WHERE id = $1 AND life = $2`,
			s.node.id, s.node.life, grace > 0, grace.Microseconds())
	})
	if errors.Is(err, ErrUnavailable) {
		return nil // the node's leases expire anyway
	}
	return err
}

// dismissOthers is for a change after which no other node may continue. A node that was only
// frozen then finds that it has been replaced.
const dismissOthers = `UPDATE nodes SET life = 'stopped' WHERE id <> $1`

// DismissOthers marks every other node as stopped. Call it only in [Config.Prepare], when
// there are no peers.
func (tx *Tx) DismissOthers() error { return tx.exec(dismissOthers, tx.store.node.id) }

func (s *Store) forgetNodes(ctx context.Context) error {
	gone, err := s.View(ctx, "").column(`SELECT id FROM nodes WHERE seen_at < {now} - $1`, nodeRetention.Microseconds())
	for _, id := range gone {
		err = errors.Join(err, s.exec(ctx, `DELETE FROM strays WHERE node = $1`, id), s.exec(ctx, `DELETE FROM nodes WHERE id = $1`, id))
	}
	return err
}

// Ready is [Store.Ping], and also fails while this node's heartbeat is overdue or it has left.
func (s *Store) Ready(ctx context.Context) error {
	if s.member != nil && (s.member.left.Load() || !s.member.covers(time.Now())) {
		return &Outage{"this node is not renewing its leases", errors.New("it is stopping, or its heartbeat is overdue")}
	}
	return s.Ping(ctx)
}
