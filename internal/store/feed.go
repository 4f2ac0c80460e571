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

// A Feed tells of changes as they are committed. It only makes things fast:
// it never waits for a listener, and all but previews can be read in the rows.
type Feed struct {
	mu          sync.RWMutex
	subscribers map[string][]*Subscription
	listeners   []func(Notice)
	relay       *relay // nil unless other nodes can share the database
}

// A Notice says that there is something to do.
type Notice struct {
	Wake    string `json:",omitempty"` // the id of a session that has input
	Doomed  bool   `json:",omitempty"` // a sandbox has a fate to meet
	Sweep   bool   `json:",omitempty"` // a node has gone, or news was lost
	Revoked string `json:",omitempty"` // the id of a key
	Deliver bool   `json:"-"`          // a webhook is queued

	SaveWanted bool `json:",omitempty"` // a request waits for a sandbox's files

	Remote bool `json:"-"` // it comes from another node
}

// Listen has fn called with every notice from now on. It must not block.
func (f *Feed) Listen(fn func(Notice)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners = append(f.listeners, fn)
}

func (f *Feed) tell(n news) {
	if f.relay != nil {
		f.relay.tell(n)
	}
}

// call gives a notice to every node, and notify to this one.
func (f *Feed) call(n Notice) {
	f.notify(n)
	f.tell(news{Notice: n})
}

func (f *Feed) notify(n Notice) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, fn := range f.listeners {
		fn(n)
	}
}

// An Update is one piece of news about a session.
type Update struct {
	Entries []session.Entry
	Preview *wire.Preview
	Seq     int64 // the log has reached this position, by entries that are not here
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

// publish gives an update to the subscribers on every node, and deliver to those on this one.
func (f *Feed) publish(sessionID string, u Update) {
	f.deliver(sessionID, u)
	n := news{Topic: sessionID, Preview: u.Preview, Deleted: u.Deleted}
	if len(u.Entries) > 0 {
		n.Seq = u.Entries[len(u.Entries)-1].Seq
	}
	f.tell(n)
}

// topics returns what is subscribed to, and whether anyone wants its previews.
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
		f.tell(news{Topic: sessionID, Watch: true})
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
