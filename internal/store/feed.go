package store

import (
	"slices"
	"sync"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// maxBacklog is how many bytes a subscriber may fall behind before it has to
// read the log instead.
const maxBacklog = 1 << 20

// A Feed announces changes as they are committed. It only cuts latency: it never waits for a
// listener, and everything except previews can also be read from the database.
type Feed struct {
	mu          sync.RWMutex
	subscribers map[string][]*Subscription
	listeners   []func(Notice)
	relay       *relay // nil unless other nodes can share the database
}

// A Notice says that there is something to do.
type Notice struct {
	Wake    string `json:",omitempty"` // the id of a session that has input
	Doomed  bool   `json:",omitempty"` // a sandbox must be stopped or destroyed
	Sweep   bool   `json:",omitempty"` // a node has gone, or notifications were lost
	Revoked string `json:",omitempty"` // the id of a key or a preview
	Deliver bool   `json:"-"`          // a webhook is queued
	Dream   bool   `json:"-"`          // a dream has a step to take

	SaveWanted bool `json:",omitempty"` // a request waits for a sandbox's files

	Remote bool `json:"-"` // it comes from another node
}

// Listen calls fn with every notice from now on. fn must not block.
func (f *Feed) Listen(fn func(Notice)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners = append(f.listeners, fn)
}

func (f *Feed) send(n relayMessage) {
	if f.relay != nil {
		f.relay.send(n)
	}
}

// broadcast gives a notice to every node. [Feed.notify] gives it to this node only.
func (f *Feed) broadcast(n Notice) {
	f.notify(n)
	f.send(relayMessage{Notice: n})
}

func (f *Feed) notify(n Notice) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, fn := range f.listeners {
		fn(n)
	}
}

// An Update is one change to a session, as its subscribers see it.
type Update struct {
	Entries []session.Entry
	Preview *wire.Preview
	Seq     int64 // the log has reached this position; the entries are not included
	Gap     bool  // updates were dropped here; the log has their entries
	Deleted bool
}

func (u Update) size() int {
	const overhead = 128
	size := overhead
	if u.Preview != nil {
		size += len(u.Preview.Text)
	}
	for _, e := range u.Entries {
		size += overhead + len(e.Body) + len(e.Private)
	}
	return size
}

// Preview offers a preview to a session's subscribers.
func (f *Feed) Preview(sessionID string, p wire.Preview) { f.publish(sessionID, Update{Preview: &p}) }

// publish gives an update to the subscribers on every node. [Feed.deliver] gives it only to
// those on this node.
func (f *Feed) publish(sessionID string, u Update) {
	f.deliver(sessionID, u)
	n := relayMessage{Topic: sessionID, Preview: u.Preview, Deleted: u.Deleted}
	if len(u.Entries) > 0 {
		n.Seq = u.Entries[len(u.Entries)-1].Seq
	}
	f.send(n)
}

// topics returns the ids that have subscribers, and for each whether any wants previews.
func (f *Feed) topics() map[string]bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	topics := map[string]bool{}
	for id, list := range f.subscribers {
		topics[id] = slices.ContainsFunc(list, func(s *Subscription) bool { return s.previews })
	}
	return topics
}

func (f *Feed) deliver(sessionID string, u Update) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, s := range f.subscribers[sessionID] {
		s.push(u)
	}
}

// A Subscription collects one session's updates, in order.
type Subscription struct {
	Ready chan struct{} // signalled when there may be something to take

	previews bool
	mu       sync.Mutex
	backlog  []Update
	size     int
}

// Subscribe starts collecting a session's updates, until cancel is called.
func (f *Feed) Subscribe(sessionID string, previews bool) (s *Subscription, cancel func()) {
	s = &Subscription{Ready: make(chan struct{}, 1), previews: previews}
	if previews {
		f.send(relayMessage{Topic: sessionID, Watch: true})
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.subscribers == nil {
		f.subscribers = map[string][]*Subscription{}
	}
	f.subscribers[sessionID] = append(f.subscribers[sessionID], s)

	return s, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.subscribers[sessionID] = slices.DeleteFunc(f.subscribers[sessionID], func(o *Subscription) bool { return o == s })
		if len(f.subscribers[sessionID]) == 0 {
			delete(f.subscribers, sessionID)
		}
	}
}

func (s *Subscription) push(u Update) {
	if u.Preview != nil && !s.previews {
		return
	}
	s.mu.Lock()
	s.size += u.size()
	if s.size <= maxBacklog || u.Deleted {
		s.backlog = append(s.backlog, u)
	} else {
		s.backlog = []Update{{Gap: true}}
		s.size = 0
	}
	s.mu.Unlock()
	select {
	case s.Ready <- struct{}{}:
	default:
	}
}

// Take returns the updates that have collected since the last call.
func (s *Subscription) Take() []Update {
	s.mu.Lock()
	defer s.mu.Unlock()
	updates := s.backlog
	s.backlog = nil
	s.size = 0
	return updates
}
