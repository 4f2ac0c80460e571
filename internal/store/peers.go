package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"net"
	"net/netip"
	"slices"
)

// ErrNodeAway means that a sandbox's node is restarting, and the others are waiting for it.
var ErrNodeAway = errors.New("the node that has the sandbox is restarting")

// ErrNoHost means that no running node could start a sandbox.
var ErrNoHost = errors.New("no node that runs sandboxes is up")

// A Peer says how other nodes open streams to a node's sandboxes.
type Peer struct {
	ID      string
	Address string // empty if the node has no sandboxes
	Key     string // the public key with which its present process proves who it is

	Temporary bool
}

// Announce records how this node is reached. It ignores the peer's ID.
func (s *Store) Announce(ctx context.Context, me Peer) error {
	return s.exec(ctx, `UPDATE nodes SET peer_address = $3, peer_key = $4, is_temporary = $5 WHERE id = $1 AND life = $2`,
		s.node.id, s.node.life, me.Address, me.Key, me.Temporary)
}

// IsPeerKey reports whether a public key is that of a running node.
func (s *Store) IsPeerKey(ctx context.Context, key string) (bool, error) {
	found, err := s.View(ctx, "").column(`SELECT id FROM nodes WHERE peer_key = $1 AND peer_key <> '' AND `+running, key)
	return len(found) > 0, err
}

// LocalAddr returns the address from which this node reaches PostgreSQL. That is usually one
// which the other nodes can reach too. Over a Unix socket it is the loopback.
func (s *Store) LocalAddr() netip.Addr {
	if addr := s.member.localAddr.Load(); addr != nil {
		return addr.AddrPort().Addr().Unmap()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

func (m *membership) noteLocalAddr(conn net.Conn) {
	if addr, ok := conn.LocalAddr().(*net.TCPAddr); ok {
		m.localAddr.Store(addr)
	}
}

// HostOf returns the node on which to open a stream to a session's sandbox. That is the node
// which has the sandbox, or else the session's home, so that the next turn need not move the
// sandbox. The result's ID is [Store.Node] if it is this node.
func (s *Store) HostOf(ctx context.Context, sessionID, sandboxID string) (Peer, error) {
	if s.member == nil {
		return Peer{}, nil
	}
	v := s.View(ctx, "")
	var wanted string
	err := v.row(`SELECT coalesce((SELECT node FROM sandboxes WHERE id = $3 AND node IN `+hosts+`), `+home+`) FROM sessions WHERE id = $2`,
		s.node.id, sessionID, sandboxID).scan(&wanted)
	if err != nil {
		return Peer{}, err
	}
	var peers []Peer
	err = v.each(`SELECT id, peer_address, peer_key, is_temporary FROM nodes WHERE brains AND `+running, nil, func(rows *sql.Rows) error {
		var p Peer
		err := rows.Scan(&p.ID, &p.Address, &p.Key, &p.Temporary)
		peers = append(peers, p)
		return err
	})
	if err != nil {
		return Peer{}, err
	}
	if i := slices.IndexFunc(peers, func(p Peer) bool { return p.ID == wanted }); i >= 0 {
		return peers[i], nil
	}
	if wanted != s.node.id {
		return Peer{}, ErrNodeAway
	}
	return pickHost(peers, sandboxID)
}

// pickHost spreads sandboxes over the nodes by rendezvous hashing, so that all nodes pick alike.
func pickHost(peers []Peer, sandboxID string) (Peer, error) {
	peers = slices.DeleteFunc(peers, func(p Peer) bool { return p.Temporary || p.Address == "" })
	if len(peers) == 0 {
		return Peer{}, ErrNoHost
	}
	weight := func(p Peer) string {
		sum := sha256.Sum256([]byte(p.ID + sandboxID))
		return string(sum[:])
	}
	return slices.MaxFunc(peers, func(a, b Peer) int { return cmp.Compare(weight(a), weight(b)) }), nil
}
